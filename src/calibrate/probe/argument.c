/* Judging a function's result for one argument. */
#include "calibrate/probe/argument.h"

/* A result that is flushed may be this much larger than the subnormal that was: SiLU multiplies its
 * sigmoid by x, which is above -128 while the product matters. */
#define LARGEST_MULTIPLIER 128

static double exact_at(const test_case *c, double x)
{
    return tolcal_op_table[c->op].evaluate(x, 0);
}

/* Infinite for a NaN, or an infinity that is out of place. */
static double error_of_result(const test_case *c, double result, double exact)
{
    if (isinf(result) && result == round_to(format_of(c->dtype), exact))
        return 0;
    const double error = fabs(result - exact);
    return isnan(error) ? INFINITY : error;
}

/* An error is also explained by a few roundings of the argument: exp2(x) is often exp(x ln 2),
 * whose product is rounded. But it must stay below most of the result, or of 1/4 if that is larger.
 */
#define ARGUMENT_ROUNDINGS 4
#define MOST_OF 0.75

bool is_fault(const test_case *c, double x, double result, double exact)
{
    const double error = error_of_result(c, result, exact);
    const double coarsest = coarsest_for(c);
    if (isinf(error))
        return true;
    if (error <= surely_usable(coarsest, exact))
        return false;
    const double nudge = fmin(0x1p-26, 0x1p-10 / fabs(x)); /* relative, and well within a period */
    const double sensitivity = fabs(exact_at(c, x * (1 + nudge)) - exact) / nudge; /* |x f'(x)| */
    const double explained = surely_usable(coarsest, exact) +
                             ARGUMENT_ROUNDINGS * unit_roundoff(format_of(c->dtype)) * sensitivity;
    return coarsest == 0 || !(error <= explained && error <= MOST_OF * fmax(fabs(exact), 0.25));
}

static void add_error(binade_errors *b, float x, double error, double exact)
{
    const double ulps = error > 0 ? error / step_at(format_of(TOLCAL_F32), exact) : 0;
    b->absolute = fmax(b->absolute, error);
    b->ulps = fmax(b->ulps, ulps);
    if (ulps > ORDINARY_ULPS)
        extend(&b->coarse, float_bits(x), float_bits(x));
    else
        b->ordinary_ulps = fmax(b->ordinary_ulps, ulps);
}

/* For an argument that is not finite, at a pole, or outside the domain; 0 if the result is right.
 */
static unsigned oddity_of(const test_case *c, double x, double result, double exact)
{
    if (isnan(x))
        return isnan(result) ? 0 : WRONG_FOR_NAN;
    if (isinf(x) && isnan(exact)) /* as in -inf * 0, whose limit a device may well give */
        return 0;
    if (isnan(exact))
        return isnan(result) ? 0 : WRONG_OUTSIDE_DOMAIN;
    if (result == exact ||
        (isfinite(exact) && fabs(result - exact) <= surely_usable(coarsest_for(c), exact)))
        return 0;
    return isinf(x) ? WRONG_FOR_INFINITY : WRONG_AT_POLE;
}

/* `stored` is the result in the arguments' type. Gives 0 if nothing was flushed. */
static unsigned flushing_of(const test_case *c, double x, double stored, double exact)
{
    const number_format *const f = format_of(c->dtype);
    const double smallest_normal = power_of_two(f->min_exponent);
    if (stored == round_to(f, exact))
        return 0;
    const bool is_far = !(fabs(stored - exact) <= step_at(f, exact));
    if (x != 0 && fabs(x) < smallest_normal && (is_far || stored == 0) &&
        stored == round_to(f, exact_at(c, copysign(0, x))))
        return FLUSHES_ARGUMENTS;
    if (stored == 0 && fabs(exact) < smallest_normal * fmin(fmax(fabs(x), 1), LARGEST_MULTIPLIER))
        return FLUSHES_RESULTS;
    return 0;
}

void tally_argument(const test_case *c, float x, double result, double exact, binade_errors *b,
                    function_tally *t)
{
    const bool is_pole = isinf(exact) && fabsf(x) <= 1; /* elsewhere, double has overflowed */
    if (!isfinite(x) || isnan(exact) || is_pole) {
        t->oddities |= oddity_of(c, x, result, exact);
        return;
    }
    const number_format *const f = format_of(c->dtype);
    const double stored = round_to(f, result);
    const double error = error_of_result(c, result, exact);
    const unsigned flushing = flushing_of(c, x, stored, exact);
    t->oddities |= flushing;
    if (flushing && error <= coarsest_error(c->dtype)) {
        b->flushed = fmax(b->flushed, error);
    } else if (is_fault(c, x, result, exact)) {
        extend(&b->faults, float_bits(x), float_bits(x));
    } else {
        add_error(b, x, error, exact);
        if (isfinite(stored))
            add_worst(t, (float)(fabs(stored - exact) / step_at(f, exact)), float_bits(x));
    }
}
