/* Choosing the unit of a fused op's errors, from a few calls. */
#ifndef TOLCAL_FUSED_SCALE_H
#define TOLCAL_FUSED_SCALE_H

#include "calibrate/fused/ops.h"

#define PILOT_SIZES 3

/* The cases are of one kernel, at a small, a middling and a large size. Sets all but row_length. */
bool choose_output_scale(const backend *b, const test_case pilots[PILOT_SIZES],
                         output_scale *scale);

#endif
