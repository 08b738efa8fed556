/* How a rerun rounds: one value, a running sum, and attention's weights. */
#ifndef TOLCAL_ROUNDING_H
#define TOLCAL_ROUNDING_H

#include "core/words.h"

/* A kernel keeps a value that is all but representable, such as a softmax's exp(0). Reruns that
 * round equal values alike do so too; the others stand for kernels that scale such a value first.
 * f32's own noise of a few ulps is 2^-11 of a step of f16, and less of any other narrow type's. */
#define ALL_BUT_EXACT 1e-3 /* of a step */

/* Noise of up to this much of a step adds at most 12 / 64^2, or 0.3%, to the variance of a rounding
 * after it. */
#define DWARFED_NOISE (1.0 / 64)

/* A value with up to four bits too many has one of only nine sizes of error, which is known. */
#define FEW_BITS_GRID 16

/* The error of rounding x to a grid of that spacing, which is shifted by `phase` steps, from -1/2
 * to 1/2. So it is as large as a real one, but is another in each rerun. The real error stands for
 * a value with only a few bits too many, such as a sum of two narrow ones, with the sign of the
 * phase; for one that underflows; and for one that is off the grid by less than `kept_within`
 * steps. A value on the grid therefore has no error. */
HOST_DEVICE double rounding_error(double x, double spacing, double phase, double kept_within)
{
    const double steps = x / spacing;
    const double real = rint(steps) - steps;
    const double shifted = rint(steps + phase) - (steps + phase);
    const bool has_few_bits = rint(FEW_BITS_GRID * steps) == FEW_BITS_GRID * steps;
    const double chosen = has_few_bits ? copysign(1, phase) * real : shifted;
    const double unless_kept = fabs(real) < kept_within ? real : chosen;
    const double error = spacing * (fabs(steps) < 0.5 ? real : unless_kept);
    return fabs(x) < INFINITY ? error : 0;
}

/* What a value that is too large for the format becomes. */
HOST_DEVICE double overflowed(const number_format *f, double x)
{
    return copysign(f->has_infinity ? INFINITY : f->max, x);
}

/* The error of adding a term to a running sum, which stays in all the sums after it. One
 * accumulator's errors cover any other order's, whose partial sums may be as large as the `highest`
 * running sum so far. Where equal values round `alike`, the phase is the same for every term, and
 * it is the term that is rounded, to the sum's grid. */
HOST_DEVICE double addition_error(const number_format *acc, double term, double highest,
                                  double phase, bool alike)
{
    const double spacing = step_at(acc, larger(highest, fabs(term)));
    if (acc->bytes == 8) /* the reference's own additions err as much again */
        return 2 * spacing * phase;
    return alike ? rounding_error(term, spacing, phase, 0) : spacing * phase;
}

/* Attention rounds its weights to the values' type, either before it normalises them or after. A
 * rerun rounds the normalised weights times this, and divides the product by it. So equal weights
 * all round the same way, as in the second kind of kernel, and none underflows much sooner than in
 * the first. `total` is the sum of a row's exponentials, of which the largest is 1. */
HOST_DEVICE double attention_weight_scale(double total)
{
    return binade(total);
}

#endif
