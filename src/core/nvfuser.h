/* nvFuser's tolerance table and its look-up, on a profile's measurements. */
#ifndef TOLCAL_NVFUSER_H
#define TOLCAL_NVFUSER_H

#include "core/bound.h"
#include "core/choose.h"

#define NVFUSER_ROWS 20

static inline int64_t nvfuser_size(int row)
{
    return INT64_C(4) << row;
}

/* The largest error over a million sums of randn + randn, in the spec's type and order. */
double tolcal_nvfuser_error(const tolcal_spec *sums, const tolcal_profile *fallback, int row);

/* Replaces the bound's atol and rtol. */
void tolcal_nvfuser_rule(const error_model *model, int64_t n, error_bound *bound);

#endif
