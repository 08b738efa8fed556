/* A fused op is a way to draw inputs of size n, a kernel and a reference. tolcal has the first and
 * the last for softmax, the norms and attention; for an own op, the user's file has all three. */
#ifndef TOLCAL_FUSED_OPS_H
#define TOLCAL_FUSED_OPS_H

#include "calibrate/store/case.h"

typedef struct {
    const backend *backend;
    const test_case *c;
    bool may_decline; /* no plan has named this size */
} fused_op;

/* The inputs of one call. `gain` multiplies those of tolcal's own ops. */
call_outcome draw_inputs(const fused_op *op, uint64_t seed, double gain, array_list *inputs);

/* Each gives one array: the kernel's in whatever type it has, and the reference's in f64. */
call_outcome run_kernel(const fused_op *op, const tolcal_array *inputs, int count,
                        array_list *result);
call_outcome run_reference(const fused_op *op, const tolcal_array *inputs, int count,
                           array_list *result);

/* The array's values, allocated. */
double *values_of(const tolcal_array *array);
int64_t count_of(const tolcal_array *array);

/* What a table of the op is for, in words that last until the program ends. */
const char *describe_inputs(const test_case *c);

#endif
