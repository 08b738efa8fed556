/* Products of two matrices, which are views of rank 2, of any type and strides. */
#ifndef TOLCAL_MATMUL_H
#define TOLCAL_MATMUL_H

#include "lib/view.h"

/* What is multiplied. In the last two, values that are not finite count as 0. */
typedef enum { FACTORS_AS_GIVEN, FACTOR_MAGNITUDES, FACTOR_SQUARES } factor_form;

/* c = a @ b in double, for a contiguous c. False if memory ran out. */
bool tolcal_multiply(const view *a, const view *b, factor_form form, double *c);

/* The same at twice the speed, to no more than f32's precision and range. */
bool tolcal_multiply_roughly(const view *a, const view *b, double *c);

static inline view transposed_matrix(view m)
{
    tolcal_move_last(&m, 1);
    return m;
}

#endif
