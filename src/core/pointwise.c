/* The error of a pointwise op, up to but not including the rounding of its output. */
#include "core/pointwise.h"

#include "core/spec.h"

#define EXP_OVERFLOWS 88 /* ln of the largest f32 */

/* The terms that cancel in GELU are exact below -8, where erf and tanh have reached -1. */
#define CANCELS_UP_TO 8

static double largest_argument(const tolcal_spec *s)
{
    if (has_range(s))
        return fmax(fabs(s->low), fabs(s->high));
    return s->scale * normal_bound(output_probability(s));
}

static bool is_coarse(const tolcal_spec *s, const function_error *e)
{
    const double ordinary = ORDINARY_ULPS * 2 * unit_roundoff(format_of(s->dtype));
    return e->ulps * 2 * unit_roundoff(format_of(s->acc)) > ordinary || e->absolute > ordinary;
}

static void allow_fast_math(error_bound *b, const tolcal_spec *s, double ulp)
{
    const fast_math_error *const fast = &tolcal_op_table[s->op].fast;
    const double largest_x = fmin(largest_argument(s), EXP_OVERFLOWS);
    const double relative =
        fast->relative + (fast->ulps + floor(fast->ulps_per_unit * largest_x)) * ulp;
    const double flushed = power_of_two(format_of(s->acc)->min_exponent); /* as subnormals are */
    b->rtol = fmax(b->rtol, relative);
    b->rms_relative = fmax(b->rms_relative, relative / 2);
    b->fixed += fast->absolute + flushed;
}

error_bound tolcal_pointwise_bound(const error_model *model)
{
    const tolcal_spec *const s = &model->spec;
    const op_info *const op = &tolcal_op_table[s->op];
    const number_format *const acc = format_of(s->acc);
    assert(is_pointwise(s->op));
    const double ulp = 2 * unit_roundoff(acc); /* at most, relative to the result */
    double ulps = fmax(op->ulps, model->function.ulps);
    for (int i = 0; i < model->own[0].count; i++)
        ulps = fmax(ulps, model->own[0].curves[i]->knee[0]);

    /* Errors spread evenly up to the bound would have an RMS of 0.58 times it, and an ulp averages
     * 0.72 of its largest relative size; half the bound is a little above the product. */
    error_bound b = {.fixed = ulps * step_at(acc, 0) + loss_of(model->cores.found.absolute_bits),
                     .rtol = ulps * ulp,
                     .rms_relative = ulps * ulp / 2,
                     .result_per_scale = 1};
    if (op->overflows_inside) /* SiLU multiplies what is lost by x */
        b.fixed += (op->curve == CURVE_WAVY ? EXP_OVERFLOWS + 1 : 1) / acc->max;
    const double cancelling =
        has_range(s) ? fmin(largest_argument(s), CANCELS_UP_TO) : largest_argument(s);
    /* A measured absolute error includes what cancels. */
    b.fixed += fmax(model->function.absolute, op->argument_ulps * ulp * cancelling);
    if (s->unit == TOLCAL_APPROX && is_float(s->acc))
        allow_fast_math(&b, s, ulp);
    if (s->reference == TOLCAL_PEER)
        allow_for_peer(&b);
    if (is_coarse(s, &model->function))
        b.notes |= TOLCAL_COARSE;
    return b;
}
