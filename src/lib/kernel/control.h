/* Measuring the roundings that nudges cannot draw afresh, on the reference itself. */
#ifndef TOLCAL_STUCK_H
#define TOLCAL_STUCK_H

#include "lib/view.h"

#define STUCK_RUNS 3

/* Starts as zeros. */
typedef struct {
    int64_t count, width;
    const number_format *format;
    double *sums, *squares; /* of each element's errors */
    double values;          /* the sum of the exact values' squares */
} stuck_sums;

/* `rounded` is the reference with each op's result rounded to the kernel's type. */
tolcal_status tolcal_add_rounded_run(stuck_sums *s, tolcal_dtype dtype, const view *exact,
                                     const view *rounded);

/* After STUCK_RUNS runs, the variance that surely lasts, over the mean square of the values. */
double tolcal_stuck_variance(const stuck_sums *s);

void tolcal_free_stuck_sums(stuck_sums *s);

#endif
