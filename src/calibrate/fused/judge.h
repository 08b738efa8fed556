/* Judging a fused op as a kernel, so that a broken one gets no table. */
#ifndef TOLCAL_FUSED_JUDGE_H
#define TOLCAL_FUSED_JUDGE_H

#include "calibrate/fused/ops.h"

/* Refuses the kernel if an error of it lasts when its inputs are nudged, at the case's size. */
bool judge_fused(const fused_op *op);

#endif
