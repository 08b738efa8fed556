/* An allowance that fits one output's own terms, for a caller who has looked at them. */
#ifndef TOLCAL_SUM_H
#define TOLCAL_SUM_H

#include "core/model.h"

/* The terms of one output, before any alpha or 1 / n. */
typedef struct {
    double scale;     /* their RMS */
    double magnitude; /* the sum of their magnitudes */
    double climb;   /* the share of that which their running sum spans, if more than chance gives */
    double repeats; /* the chance that two which are not 0 round alike, as copies of a value do */
    double nonzero; /* how many are not 0, or more */
    double grains;  /* a bound on the magnitude, counted in a power of two that divides them all */
} term_summary;

/* All that the allowances of outputs with n terms are made from. */
typedef struct {
    error_bound any, aligned, drifting, exact; /* by term_kind; `any` is the spec's own */
    double n, factor;                          /* the result is the sum times that */
    double stall_size;                         /* in terms that share a sign */
    double most_grains;                        /* that add up exactly */
    double repeating;                          /* the relative error if every term rounds alike */
    double chain;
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

#endif
