/* What the experiments on sums and products share: placing terms, and reading roundings. */
#ifndef TOLCAL_PROBE_TERMS_H
#define TOLCAL_PROBE_TERMS_H

#include "calibrate/probe/probe.h"

typedef struct {
    probe_batch batch;
    double big;       /* the power of two that other terms are measured against */
    arithmetic found; /* so far */
} prober;

/* Whether the type can make that term, with no factor that the device would flush. */
bool can_place(const prober *p, double term);

/* Makes term k of a row, if it can be. A dot's two factors share the exponent. */
bool place_term(prober *p, int64_t row, int64_t k, double term);

/* Whether a result has its last bit, which is worth `last`, among terms of size `size`. */
bool has_kept(double result, double exact, double last, double size);

/* The most bits, up to `most`, for which the experiment holds; 0 if it fails even for `fewest`. */
int most_bits_kept(prober *p, bool (*holds)(prober *p, int bits), int fewest, int most);

/* The rules, as bits by rounding_rule, that would round `exact` by `error` on a grid of `step`. */
unsigned rules_that_fit(double exact, double error, double step);

/* The first of those that is left, or ROUNDS_OTHER. */
int first_rule(unsigned rules);

/* The experiments, in the order in which they depend on each other. Each fills its fields of
 * p->found, and returns a fault or NULL. */
void probe_flushing(prober *p);
const char *probe_accumulator(prober *p);
void probe_rounding(prober *p);
const char *probe_factors(prober *p);

/* Returns the length of the longest chain. */
double probe_order(prober *p);

#endif
