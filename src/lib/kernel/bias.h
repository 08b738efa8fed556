/* The tests for errors that last from one nudged run to the next. */
#ifndef TOLCAL_LASTING_H
#define TOLCAL_LASTING_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

typedef struct {
    finding finding;
    double resolution; /* the smallest lasting error that fails, as a fraction of every output */
} lasting_result;

/* For a kernel that `is_too_noisy`, and fails anyway, only an error that outweighs the noise
 * counts. */
lasting_result tolcal_test_lasting(const moments *m, bool is_too_noisy, look *l);

/* Finds errors on the given inputs that no nudged run has, as at a tie or on a first call. */
finding tolcal_test_given_run(const moments *m, look *l);

#endif
