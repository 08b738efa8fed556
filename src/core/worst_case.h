/* What a sum can do at the very worst, whatever its terms. */
#ifndef TOLCAL_WORST_CASE_H
#define TOLCAL_WORST_CASE_H

#include "core/choose.h"

/* Roundings on the longest path from a term to the result, the term's own included. */
double tolcal_depth(tolcal_order order, double n);

/* The most that a kernel of that order can be off, over the sum of its terms' magnitudes. */
double tolcal_worst_case(const tolcal_spec *spec, const core_list *cores, tolcal_order order,
                         double n);

/* The largest n at which no accumulator of such a kernel can stall. */
double tolcal_kernel_stall_size(const tolcal_spec *spec, const core_list *cores,
                                tolcal_order order);

#endif
