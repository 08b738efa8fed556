/* The error of one sum, given a summary of its terms: as an allowance for the check of one op, and
 * as noise for a rerun. */
#ifndef TOLCAL_SUM_H
#define TOLCAL_SUM_H

#include "core/model.h"

/* Below this, repeats are fewer than any 16-bit data has, which the curves were measured with. */
#define FEWEST_REPEATS 1e-3

/* Values that agree in this many fraction bits count as repeats. They round alike in an f32 sum of
 * 2^10 or more of them; in a shorter one, errors cannot add up to much more than the curves allow.
 */
#define ALIKE_BITS 14

/* The terms of one output, before any alpha or 1 / n. */
typedef struct {
    double scale;     /* their RMS */
    double magnitude; /* the sum of their magnitudes */
    double climb; /* the share of that which their running sum spans, if more than chance gives */
    /* The chance that two which are not 0 round alike, as copies of a value do, less the chance
     * that their roundings cancel, as those of x and -x do. */
    double repeats;
    double unsigned_repeats; /* the chance of either */
    double nonzero;          /* how many are not 0, or more */
    double grains; /* a bound on the magnitude, counted in a power of two that divides them all */
} term_summary;

/* The RMS of n terms. If their squares have left double's range, their mean size stands in. */
static inline double scale_from_sums(double magnitudes, double squares, double n)
{
    if (!(n > 0))
        return 0;
    return larger(squares < INFINITY ? sqrt(squares / n) : 0, magnitudes / n);
}

/* What a kernel's way of adding n terms makes of their patterns. */
typedef struct {
    double n, factor;       /* the result is the sum times that */
    double stall_agreement; /* the |sum| / magnitude past which the accumulator can stall */
    double most_grains;     /* that add up exactly */
    double chain;           /* the additions into one accumulator */
    double repeating;       /* the relative error if every term rounds alike */
} sum_limits;

/* All that the allowances of outputs with n terms are made from. */
typedef struct {
    error_bound any, aligned, drifting, exact; /* by term_kind; `any` is the spec's own */
    sum_limits limits;
    double term_loss; /* the most that a device which cuts its factors takes off a term */
} term_bounds;

/* What one output is allowed, and what to expect of it before it is rounded to its type. */
typedef struct {
    double atol, rtol;
    double rms;       /* with any bias that such terms can give */
    double least_rms; /* with none */
    double bias;
    uint64_t notes;
} output_error;

/* The model is left as it was. */
term_bounds tolcal_term_bounds(error_model *model, int64_t n);

/* `sum` is the size of the expected value without beta * c, and `c` that of the added element. */
output_error tolcal_output_error(const term_bounds *b, const term_summary *t, double sum, double c);

/* For `count` results y of n terms each: their sums, or their means. A dot of n products has n
 * terms.
 *
 * A rerun adds noise of that deviation to each output. It then takes off each one's bias, times one
 * number for them all that is uniform from 0 to 2: a kernel may cut less than its unit does. */
void tolcal_sum_noise(const tolcal_noise *e, double n, bool is_mean, int count,
                      const term_summary *terms, const double *y, double *deviations,
                      double *biases);

#endif
