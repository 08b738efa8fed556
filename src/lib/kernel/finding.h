/* What the tests of one output have found. */
#ifndef TOLCAL_FINDING_H
#define TOLCAL_FINDING_H

#include "lib/kernel/places.h"

/* The worst place in one test. Sizes are RMS errors there. */
typedef struct {
    place place;    /* PLACE_NONE if the test passed */
    int64_t others; /* places of that kind that fail too */
    double size, allowed;
    double values; /* the RMS of the exact values there */
} finding;

/* One look at the runs so far. */
typedef struct {
    double chance; /* of a false alarm, for each test */
    /* Set by a test that has not failed, but would if all the runs still to come went the same way.
     */
    bool wants_more;
} look;

#endif
