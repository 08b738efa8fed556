/* The limit on a kernel's noise. */
#ifndef TOLCAL_LIMIT_H
#define TOLCAL_LIMIT_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

typedef struct {
    finding finding;
    double bias_share; /* of the squared errors in that place */
    bool are_strays;   /* a few elements fail, and the rest would pass without them */
    double headroom;   /* the smallest limit over its errors */
    /* The whole array's errors, and its limit, as the precision that would just allow them. */
    double bits, least_bits;
} limit_result;

/* Tests the errors against what `rates` explain, or the reference's own noise if that is more. */
limit_result tolcal_test_limit(const moments *m, noise_rates rates, double chance);

#endif
