/* Judging a function's result for one argument. */
#ifndef TOLCAL_ARGUMENT_H
#define TOLCAL_ARGUMENT_H

#include "calibrate/store/ranges.h"

/* A result within this of the exact one needs no closer look. Small results may have the absolute
 * error of those near 1, since many formulas subtract from such a value. */
static inline double surely_usable(double coarsest, double exact)
{
    return coarsest * larger(fabs(exact), 1);
}

/* The `coarsest` of an op: 0 for one that is exact, such as floor. */
static inline double coarsest_for(const test_case *c)
{
    return tolcal_op_table[c->op].ulps > 0 ? coarsest_error(c->dtype) : 0;
}

/* Whether the result is nonsense, for a finite argument whose exact result is a number. */
bool is_fault(const test_case *c, double x, double result, double exact);

/* Adds the result to its argument's binade `b`, or to t's oddities, and to t's worst error. */
void tally_argument(const test_case *c, float x, double result, double exact, binade_errors *b,
                    function_tally *t);

#endif
