/* What a kernel's error can be, as a function of the sizes of its inputs. */
#ifndef TOLCAL_BOUND_H
#define TOLCAL_BOUND_H

#include "core/words.h"

/* An output is allowed atol_of() + rtol * |expected|. */
typedef struct {
    double per_scale, per_c, fixed, rtol;
    /* Expected errors, before any rounding to the output's type. */
    double rms_per_scale, typical_per_scale, rms_relative;
    double result_per_scale; /* the RMS result on zero-mean data */
    int output_roundings;    /* 0 to 2, the reference's included */
    uint64_t notes;
} error_bound;

/* `scale` is the terms' RMS, and `scale_c` that of the added matrix. */
static inline double atol_of(const error_bound *bound, double scale, double scale_c)
{
    return bound->per_scale * scale + bound->per_c * scale_c + bound->fixed;
}

/* Both a kernel and its peer may be off, in opposite ways; and rtol multiplies the one that may be
 * too small. From a half on, rtol passes any result already. */
static inline void allow_for_peer(error_bound *b)
{
    b->fixed *= 2;
    b->rtol *= 2 / (1 - fmin(b->rtol, 0.5));
    b->rms_relative *= sqrt(2);
}

/* One rounding is uniform over a step, so its RMS is step / sqrt(12). Over a binade [1, 2) the step
 * is 2u, and for values spread evenly in their logarithm the mean of 1 / x^2 is 3 / (8 ln 2). So
 * the RMS relative error is u sqrt(4 / 12 * 3 / (8 ln 2)). */
#define RMS_ROUNDING 0.425

#endif
