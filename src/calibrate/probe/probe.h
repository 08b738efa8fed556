/* Finding out what a black box does, from its results on chosen inputs. docs/method.md has the
 * experiments. */
#ifndef TOLCAL_PROBE_H
#define TOLCAL_PROBE_H

#include "calibrate/probe/batch.h"

#define FEWEST_PROBED_TERMS 4

typedef struct {
    arithmetic found;  /* IEEE's, if there is a fault */
    const char *fault; /* why no correct arithmetic gives such results, or NULL */
    double chain;      /* about how many additions lie on the longest path to the result */
} probe_result;

/* Each takes one kernel at one size, and returns false if the back end fails. */
bool probe_reduction(const backend *b, const test_case *c, probe_result *result);
bool probe_binary(const backend *b, const test_case *c, probe_result *result);

/* probe_reduction() at a size that the kernel may decline, which then reads as an IEEE tree. */
bool probe_unplanned(const backend *b, const test_case *c, probe_result *result);

/* Refuses a function whose results depend on where in the array an argument lies, or that is
 * nonsense on half of the usual arguments. */
bool probe_function(const backend *b, const test_case *c);

/* Whether two runs of a sum or a product on the same random inputs give the same bits. */
bool probe_repeats(const backend *b, const test_case *c, bool *repeats);

#endif
