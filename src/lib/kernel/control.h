/* Measuring the roundings that nudges cannot draw afresh, on the reference itself. */
#ifndef TOLCAL_CONTROL_H
#define TOLCAL_CONTROL_H

#include "lib/kernel/examined.h"

/* Variances, relative to the mean square of an output's values. */
typedef struct {
    double bias;   /* that surely lasts */
    double errors; /* all of it */
    double gain;   /* this alone is no variance: the factor on the whole array, less 1 */
    float *rows;   /* each row's bias, with its chance; release it with free() */
} control_errors;

/* Rounds the reference's steps to `dtype` in so many runs with the present nudges, and sets
 * found[i] for each open output. Returns TOLCAL_MISMATCH if the front end has no such control. */
tolcal_status tolcal_measure_control(inquiry *q, tolcal_control control, tolcal_dtype dtype,
                                     int runs, control_errors *found);

#endif
