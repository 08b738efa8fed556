/* The error of a pointwise function, before its result is rounded. */
#ifndef TOLCAL_FUNCTION_H
#define TOLCAL_FUNCTION_H

#include "core/words.h"

/* A bound that is met only at a few arguments counts as this many deviations. An error that is
 * uniform within the bound has 1 / sqrt(3) of it as its deviation, and one that is the sum of five
 * such roundings, as a function's or a chain's is at least, has 1 / sqrt(15). */
#define DEVIATIONS_IN_BOUND 4

/* For the result y at the first operand x. */
HOST_DEVICE double function_deviation(const tolcal_noise *e, double x, double y)
{
    const double per_argument = e->per_argument + e->per_argument_relative * fabs(y);
    const double deviation = e->relative * fabs(y) + e->absolute + per_argument * fabs(x);
    /* An exact 0, such as a masked exponential, is 0 in a kernel too. */
    const bool is_noisy = deviation < INFINITY && (y != 0 || e->systematic);
    return is_noisy ? deviation : 0;
}

HOST_DEVICE bool fits_f32(double x)
{
    return (double)(float)x == x;
}

/* Whether a kernel gives the very result y of op(x, other), so that a rerun adds no error to it.
 * It does where f32 holds the operands and the result, as in x / 2 or exp2(3). But a kernel may
 * divide by multiplying with a reciprocal, which must give y too; and fast math is trusted only to
 * divide by a power of two. A unary op's `other` is 0. */
HOST_DEVICE bool is_exact_result(const tolcal_noise *e, tolcal_op op, double x, double other,
                                 double y)
{
    if (!fits_f32(y) || !fits_f32(x) || !fits_f32(other))
        return false;
    if (op != TOLCAL_DIV)
        return !e->systematic;
    if (binade(other) == fabs(other))
        return true;
    return !e->systematic && (double)((float)x * (1 / (float)other)) == y;
}

#endif
