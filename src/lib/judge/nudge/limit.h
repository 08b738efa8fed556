/* The limit on a kernel's noise. */
#ifndef TOLCAL_LIMIT_H
#define TOLCAL_LIMIT_H

#include "lib/judge/nudge/finding.h"
#include "lib/judge/nudge/moments.h"

typedef struct {
    finding finding;
    double lasting_share; /* of the squared errors in that place */
    double bits;          /* the most under which the whole array's errors are within the limit */
} limit_result;

/* Tests the errors against what a type of `bits` bits explains, or the reference's own noise if
 * that is more. With infinite bits, only the reference's counts. */
limit_result tolcal_test_limit(const moments *m, double bits, double chance);

#endif
