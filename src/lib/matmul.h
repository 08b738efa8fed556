/* Products of two matrices in double, and the sizes of their terms. */
#ifndef TOLCAL_MATMUL_H
#define TOLCAL_MATMUL_H

#include "lib/graph/values.h"

/* c = a @ b, for views of rank 2 and a contiguous c. False if memory ran out. */
bool tolcal_multiply(const view *a, const view *b, double *c);

/* The same modulo 2^64. */
bool tolcal_multiply_whole(const view *a, const view *b, int64_t *c);

typedef struct {
    double magnitude, square;
} moments;

/* A factor for each row of a, and then one for each column of b. The product of a row's and a
 * column's estimates the means of that output's terms, even where channels differ in scale.
 *
 * If a channel dominates, that estimate hangs on one element of each line, which may be near 0. So
 * the factors come a second time, for the other channels alone; else those are 0. NULL if memory
 * ran out. */
moments *tolcal_term_factors(const view *a, const view *b);

#endif
