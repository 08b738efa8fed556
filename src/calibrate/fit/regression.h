/* Finding a curve's weights. Each is at least 0, and is 0 unless its bit is set in `mask`. */
#ifndef TOLCAL_REGRESSION_H
#define TOLCAL_REGRESSION_H

#include "core/curve.h"

typedef struct {
    double n, value; /* a value of 0 is ignored */
    double weight;   /* how much it matters to stay close to this point */
} target;

/* least_squares.c */
void fit_through(const target *targets, int count, unsigned mask, double weights[TERM_COUNT]);

/* The typical factor between the points and such a fit. */
double misfit_of(const target *targets, int count, unsigned mask);

/* envelope.c */
void fit_above(const target *targets, int count, unsigned mask, double weights[TERM_COUNT]);

static inline double height_over(const target *t, const double weights[TERM_COUNT])
{
    double terms[TERM_COUNT];
    tolcal_terms_at(t->n, terms);
    return tolcal_weigh(weights, terms) / t->value;
}

#endif
