/* What is found out about a fused op before it is measured. */
#ifndef TOLCAL_FUSED_PREPARE_H
#define TOLCAL_FUSED_PREPARE_H

#include "calibrate/fused/ops.h"

/* Sets c->epsilon, if the op is a norm. Kernels differ in it, and none is wrong. */
bool find_epsilon(const backend *b, test_case *c);

/* The cases are of one kernel, by rising size. Judges the kernel, and fills in what measuring it
 * takes. A case that is optional, and whose size the op declines, is left with no trials. */
bool prepare_fused(const backend *b, test_case *const *cases, int64_t count);

#endif
