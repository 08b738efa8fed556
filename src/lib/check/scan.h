/* The one pass over an actual and an expected array. */
#ifndef TOLCAL_SCAN_H
#define TOLCAL_SCAN_H

#include "lib/view.h"

#define WORST_KEPT 5

/* What rounding should do to some outputs, summed over them. */
typedef struct {
    double variance;
    double least_variance; /* of the arithmetic alone, on the kindest data of its kind */
    double bias;           /* the most that their signed errors should add up to, beyond chance */
} noise;

static inline void add_noise(noise *total, noise more)
{
    total->variance += more.variance;
    total->least_variance += more.least_variance;
    total->bias += more.bias;
}

/* Fills in the allowances of `count` outputs from `first` on. */
typedef noise allowance_source(void *context, int64_t first, int count, const double *expected,
                               double *allowances);

typedef struct {
    view actual, expected; /* of one shape */
    allowance_source *allow;
    void *context;
    tolcal_dtype out;
    bool inexact_reference, equal_nan;
    bool stop_at_failure;
    double typical;                          /* the size of a typical output; 0 if unknown */
    double *kept_expected, *kept_allowances; /* filled in, unless they are NULL */
    /* For trying a cause out: the expected values are multiplied by 1 + gain, and each is allowed
     * extra_rtol of itself more. */
    double gain, extra_rtol;
    /* The part of rtol that is there for rounding the output. Half a step is that much of a value
     * only at the bottom of a binade, so most outputs should not need all of it. */
    double rounding_rtol;
    /* A narrow output is held to half a step from an exact reference. That catches every wrong
     * rounding, whereas right ones can lean: x * 0.999 rounds back to x. */
    bool rounding_is_checked;
    /* Outputs at these indices count as right: skipped_index[i] of each axis i in the mask. */
    uint32_t skipped_axes;
    int64_t skipped_index[TOLCAL_MAX_RANK];
} comparison;

typedef struct {
    int64_t flat;
    double ratio;
    tolcal_element element;
} ranked_element;

typedef struct {
    int64_t failures;
    int64_t misplaced;              /* those of the failures that are a NaN or an infinity */
    int64_t nans[2], infinities[2]; /* actual, expected */
    int64_t unjudged;               /* and those whose allowance is infinite */
    int64_t wide; /* outputs allowed as much as a typical one, and as themselves */
    /* Over the finite expected values: their magnitudes, their squares, and the largest over its
     * allowance, which is cut to half a step for the second. */
    double sizes, size_squares, sharpest, sharpest_by_steps;
    double coarsest;    /* the largest allowance, over its value or a typical one */
    bool unlike_zero;   /* at some output, 0 would fail */
    int64_t misrounded; /* outputs that pass, but not by half a step */
    double max_error, max_ulps;
    double squares, outwards; /* sums over finite pairs */
    noise noise;
    ranked_element worst[WORST_KEPT];
    int worst_count;
    int64_t lowest[TOLCAL_MAX_RANK], highest[TOLCAL_MAX_RANK]; /* the box that holds all failures */
} scan;

void tolcal_scan(const comparison *c, scan *s);

/* The allowance, with the part of rtol that is there for rounding cut to half steps. */
HOST_DEVICE double with_half_steps(double allowance, double rounding_rtol, double expected)
{
    return allowance - rounding_rtol * (fabs(expected) - binade(fabs(expected) + allowance));
}

/* An output or two just past their allowance, as any tail gives now and then. Where they lie says
 * nothing. This changes a report's words, and no verdict. */
static inline bool is_marginal(const scan *s)
{
    return s->failures > 0 && s->failures <= 2 && s->worst[0].ratio < 1.5;
}

/* Whether the errors' RMS, without the largest one, is over `factor` times the model's. */
static inline bool rms_exceeds(const scan *s, double factor)
{
    return s->squares - s->max_error * s->max_error > factor * factor * s->noise.variance;
}

#endif
