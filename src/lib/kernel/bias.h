/* The tests for bias: errors that last from one nudged run to the next. */
#ifndef TOLCAL_BIAS_H
#define TOLCAL_BIAS_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

typedef struct {
    finding finding;
    double resolution; /* the smallest bias that fails, as a fraction of every output */
} bias_result;

/* For a kernel that `is_too_noisy`, and fails anyway, only a bias that outweighs the noise counts.
 */
bias_result tolcal_test_bias(const moments *m, bool is_too_noisy, look *l);

/* The share of a place's squared errors that is bias, and that has no allowance. */
double tolcal_bias_share(const moments *m, const place *p);

/* Whether the element is one of the place's, given that a walk over the place meets it. */
bool tolcal_is_member(const moments *m, const place *p, int64_t i);

/* Finds errors on the given inputs that no nudged run has, as at a tie or on a first call. */
finding tolcal_test_given_run(const moments *m, look *l);

#endif
