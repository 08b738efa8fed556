/* Tests of an output's errors together: the whole array's, each row's and each column's. */
#ifndef TOLCAL_AGGREGATE_TESTS_H
#define TOLCAL_AGGREGATE_TESTS_H

#include "lib/judge/spread.h"

/* A level is the RMS of errors, each counted in its own deviations. */
typedef struct {
    uint64_t notes;             /* TOLCAL_HIGH_RMS and TOLCAL_BIASED */
    double level;               /* the whole array's, over that of a rerun */
    double level_without_gains; /* the same with each row's factor taken out, if rows are long */
    double excess;              /* the whole array's level over its limit */
    double resolution; /* the smallest fraction of every output that would be over a limit */
    needed_margins margins;
    char finding[HINT_SIZE];
} aggregate_result;

/* False if memory ran out. */
bool tolcal_test_aggregates(const spread *s, aggregate_result *result);

#endif
