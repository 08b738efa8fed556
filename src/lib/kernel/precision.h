/* What one output's noise is held to. */
#ifndef TOLCAL_PRECISION_H
#define TOLCAL_PRECISION_H

#include "core/words.h"

typedef struct {
    double bits;            /* of the caller's precision, or else of the narrowest type */
    double own_bits;        /* the same, if the inputs' types are left out */
    tolcal_dtype dtype;     /* that `bits` come from; 0 if they were given as a number */
    tolcal_dtype constants; /* f32, or f64 if everything is */
    bool is_given;          /* by the caller */
    /* The reference computes in the output's 16-bit type, and so has said where a kernel may round.
     */
    bool is_narrow;
    bool admits_noisy;
    bool is_references; /* only the reference's own noise is allowed */

    /* The mean of 4^-bits over the inputs, each counted as far as it moves the output. */
    double input_rounding;
    /* The weights: how far their nudges move the output, and how far one rounding of each may. Both
     * are variances, relative to the mean square of its values. */
    double weight_moves, weight_rounding;
} noise_limit;

/* A variance is these multiples of an element's squared value and of its sensitivity. */
typedef struct {
    double per_value, per_sensitivity;
} noise_rates;

tolcal_status tolcal_check_precision(const tolcal_precision *p, char *message);

double tolcal_bits_explained_by(tolcal_dtype dtype);

/* The narrowest of the inputs' types that says how a kernel computes, or 0. */
tolcal_dtype tolcal_narrowest_input(const tolcal_runs *runs);

noise_limit tolcal_noise_limit(const tolcal_runs *runs, tolcal_dtype out);

/* For a kernel that rounds everything to so many bits. */
noise_rates tolcal_rates_at(double bits);

/* For an output of `count` elements. `sensitivity` is their mean one, over the mean square of their
 * values, and `nudge` the size of the nudges that showed it. */
noise_rates tolcal_rates_of(const noise_limit *limit, int64_t count, double sensitivity,
                            double nudge);

/* The relative RMS error that so many bits explain, where no terms cancel. */
double tolcal_usual_error(double bits);

static inline double variance_at(const noise_rates *rates, double value_square, double sensitivity)
{
    return rates->per_value * value_square + rates->per_sensitivity * sensitivity;
}

#endif
