/* What the nudged runs show of each element: the mean of its errors, and their variance. */
#ifndef TOLCAL_MOMENTS_H
#define TOLCAL_MOMENTS_H

#include "lib/kernel/record.h"

/* Rounding to p bits has a variance of 4^-p times this, relative to the square of the value: a step
 * is 2^(1 - p) of the binade, whose square is 0.54 of the value's at the mean, over 12. */
#define ROUNDING_VARIANCE 0.18
#define SMALLEST_VARIANCE 1e-290 /* so that its reciprocal is finite */

/* All but `mean` and `value` are squares. */
typedef struct {
    double mean;        /* of the errors: what lasts of them, and 1 / runs of their variance */
    double noise;       /* their variance */
    double value;       /* the mean of the exact values */
    double sensitivity; /* the variance of the exact value, over the relative one of the inputs */
    double reference; /* the variance of the reference in its own types, rounded as the output is */
    double excused;   /* what lasts of the reference's own errors */
    double constants; /* and what may last of rounded constants */
    /* The variance to expect here, from the element's row, its column and its value, and not from
     * its own few errors. 0 if the element takes no part. */
    double level;
} element_moments;

typedef struct {
    const error_record *record;
    element_moments *elements;
    int64_t count;   /* of those that take part */
    double values;   /* the mean square of their values */
    double stuck;    /* see tolcal_excuse_stuck() */
    double rounding; /* the relative variance of one, to the limit's bits; the caller sets it */
} moments;

/* `nudge` is the size of the nudges, and `constants` the type that a kernel holds those in. Release
 * `elements` with free(). */
tolcal_status tolcal_take_moments(const error_record *r, double nudge, tolcal_dtype constants,
                                  moments *m);

/* Tensor cores drop the low bits of a TF32 factor, which makes every output a little too small.
 * This takes such a gain out of the means. Unless TF32 `is_stated`, it must come with its noise. */
void tolcal_remove_truncation(moments *m, bool is_stated);

/* Lets this variance last, relative to the mean square of each row's values. */
void tolcal_excuse_stuck(moments *m, double variance);

/* The median of the positive values of one field, from a sample. 0 if there are none. */
double tolcal_typical_moment(const moments *m, double (*field)(const element_moments *e));

/* The mean square of an element's errors. */
static inline double total_square(const element_moments *e, int runs)
{
    return e->mean * e->mean + e->noise * (runs - 1) / runs;
}

#endif
