/* Kernels that miss their reference for a known reason, written without sight of the diagnosis.
 * Some miss it by too little to fail a check. */
#ifndef TOLCAL_CAUSE_CASES_H
#define TOLCAL_CAUSE_CASES_H

#include "tolcal.h"

typedef enum {
    KNOWN_ORDER,
    KNOWN_REFERENCE,
    KNOWN_APPROX,
    KNOWN_TF32,
    KNOWN_PARTIALS,
    KNOWN_ACCUMULATOR,
    KNOWN_TRUNCATION,
    KNOWN_EXTRA_ROUNDING,
    KNOWN_GAIN,
    KNOWN_BUG
} known_cause;

typedef struct {
    char name[120];
    known_cause cause;
    tolcal_spec spec; /* what the test's author declares; never the true cause */
    tolcal_array actual, expected;
    tolcal_array a; /* data is NULL for a pointwise op */
    tolcal_array b; /* data is NULL unless the op is a dot */
} cause_case;

extern const int cause_case_count;

/* number, from 0 to cause_case_count - 1, is also the seed. The memory is from scratch(). */
void make_cause_case(int number, cause_case *c);

#endif
