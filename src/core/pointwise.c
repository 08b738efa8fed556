/* The error of a pointwise op, up to but not including the rounding of its output. */
#include "core/pointwise.h"

#include "core/spec.h"

#define EXP_OVERFLOWS 88 /* ln of the largest f32 */

static void allow_fast_math(error_bound *b, const tolcal_spec *s, double ulp)
{
    const fast_math_error *const fast = &tolcal_op_table[s->op].fast;
    const double largest_x = fmin(s->scale * normal_bound(output_probability(s)), EXP_OVERFLOWS);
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
    double ulps = op->ulps;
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
    b.fixed += op->argument_ulps * ulp * s->scale * normal_bound(output_probability(s));
    if (s->unit == TOLCAL_APPROX && is_float(s->acc))
        allow_fast_math(&b, s, ulp);
    if (s->reference == TOLCAL_PEER) {
        /* Both may be off, in opposite ways; and rtol multiplies the one that may be too small. */
        b.fixed *= 2;
        b.rtol *= 2 / (1 - b.rtol);
        b.rms_relative *= sqrt(2);
    }
    return b;
}
