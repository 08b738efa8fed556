/* The error of a sum, mean or dot: the kernel's, a peer's, underflow, and alpha, beta and 1 / n. */
#include "core/reduction.h"

#include "core/accumulation.h"
#include "core/spec.h"
#include "core/worst_case.h"

/* Two kernels round independently, but worst cases can coincide. */
static void add_peer(kernel_error *e, const kernel_error *peer)
{
    if (e->deterministic || peer->deterministic)
        e->zero_mean.bound += peer->zero_mean.bound;
    else
        e->zero_mean.bound = hypot(e->zero_mean.bound, peer->zero_mean.bound);
    e->zero_mean.typical = hypot(e->zero_mean.typical, peer->zero_mean.typical);
    e->zero_mean.rms = hypot(e->zero_mean.rms, peer->zero_mean.rms);
    e->same_sign.rms = hypot(e->same_sign.rms, peer->same_sign.rms);
    /* rtol multiplies the peer's result, which may be that much too small. From a half on, rtol
     * is 1 or more, and passes any result already. */
    const double shortfall = fmin(peer->same_sign.bound, 0.5);
    e->same_sign.bound = hypot(e->same_sign.bound, peer->same_sign.bound) / (1 - shortfall);
    e->notes |= peer->notes;
}

/* A device that flushes loses each subnormal input, which a dot multiplies by the other factor, and
 * each subnormal product or sum, and a result that is subnormal in the inputs' type. Losses of
 * mixed signs add up as a walk. */
static double flushing(const tolcal_spec *s, double n)
{
    const double smallest_input = power_of_two(format_of(tolcal_deciding_dtype(s))->min_exponent);
    const double smallest_sum = power_of_two(format_of(s->acc)->min_exponent);
    const double multiplier = s->op == TOLCAL_DOT ? s->scale + s->scale_b : 1;
    double count = n;
    if (s->signs == TOLCAL_MIXED_SIGNS && !s->worst_case)
        count = fmin(n, normal_bound(output_probability(s)) * sqrt(n));
    return count * (smallest_input * multiplier + 2 * smallest_sum) + smallest_input;
}

/* What underflow can cost, whatever the scale. */
static double underflow(const tolcal_spec *s, double n)
{
    const number_format *const acc = format_of(s->acc);
    const double tiny = step_at(acc, 0);
    /* Subnormals add exactly, but making a term rounds. Products may all vanish in one direction;
     * other terms' errors are uniform over a step, and independent. */
    double lost = n * tiny / 2;
    if (s->op != TOLCAL_DOT && !s->worst_case)
        lost = fmin(lost, normal_bound(output_probability(s)) * sqrt(n / 12) * tiny);
    if (s->partial != s->acc)
        lost += (double)s->split_k * step_at(format_of(s->partial), 0) / 2;
    /* A GPU's f32 atomicAdd flushes both its operand and its result. */
    if (s->acc == TOLCAL_F32 && s->order != TOLCAL_TREE) {
        const double atomics = s->order == TOLCAL_SERIAL ? n : ceil(n / TERMS_PER_ATOMIC);
        lost += 2 * atomics * power_of_two(acc->min_exponent);
    }
    return lost;
}

static error_bound accumulation_bound(const error_model *model, double n, double kernels)
{
    const tolcal_spec *const s = &model->spec;
    kernel_error e = tolcal_kernel_error(model, model->own, s->order, n);
    if (s->reference == TOLCAL_PEER) {
        const kernel_error peer = tolcal_kernel_error(model, model->peer, s->reference_order, n);
        add_peer(&e, &peer);
    }
    const arithmetic *const found = &model->cores.found;
    const double flushed = found->flushes ? flushing(s, n) : 0;
    const double narrowed = n * tolcal_narrow_underflow(found, s->dtype, s->acc);
    return (error_bound){.per_scale = e.zero_mean.bound * sqrt(n),
                         .fixed = kernels * (underflow(s, n) + flushed + narrowed),
                         .rtol = s->worst_case ? 0 : e.same_sign.bound,
                         .rms_per_scale = e.zero_mean.rms * sqrt(n),
                         .typical_per_scale = e.zero_mean.typical * sqrt(n),
                         .rms_relative = e.same_sign.rms,
                         .notes = e.notes};
}

/* A product that is off by up to `roundoff` of itself, or by `tiny` if it underflows. */
static void apply_factor(error_bound *b, double factor, double roundoff, double tiny)
{
    b->per_scale *= factor;
    b->fixed = b->fixed * factor + tiny;
    b->rms_per_scale *= factor;
    b->typical_per_scale *= factor;
    b->result_per_scale *= factor;
    b->rtol += roundoff;
    b->rms_relative = hypot(b->rms_relative, roundoff / 2);
}

/* c may cancel the sum, which hides both from rtol, or start the accumulator, which magnifies every
 * later rounding. The four roundings are of beta, of its product, and of both sides of the
 * addition. */
static double error_per_c(const error_model *model, const error_bound *b, double n, double kernels,
                          double u)
{
    const tolcal_spec *const s = &model->spec;
    const double relative = b->rtol + 4 * u;
    if (!s->worst_case)
        return relative * normal_bound(output_probability(s)); /* scale_c is only c's RMS */
    return relative + kernels * tolcal_worst_case(s, &model->cores, s->order, n);
}

error_bound tolcal_reduction_bound(const error_model *model, double n)
{
    const tolcal_spec *const s = &model->spec;
    assert(is_reduction(s->op) && n >= 0);
    const double kernels = s->reference == TOLCAL_PEER ? 2 : 1;
    /* An integer sum is scaled in the output's type. */
    const number_format *const scaled_in = format_of(is_float(s->acc) ? s->acc : s->out);
    const double u = kernels * unit_roundoff(scaled_in);
    const double tiny = kernels * step_at(scaled_in, 0) / 2;
    const double alpha = fabs(s->alpha.value);
    const double beta = fabs(s->beta.value);

    error_bound b = {0};
    if (n > 0 && is_float(s->acc) && !selects(s->op))
        b = accumulation_bound(model, n, kernels);
    b.result_per_scale = sqrt(n);
    if (n > 0 && s->op == TOLCAL_MEAN) /* kernels often multiply by a rounded 1 / n */
        apply_factor(&b, 1 / n, 2 * u, tiny);
    if (alpha == 0)
        b = (error_bound){0};
    else if (n > 0 && alpha != 1) /* alpha is rounded too */
        apply_factor(&b, alpha, 2 * u, tiny);
    if (beta != 0) {
        b.per_c = beta * error_per_c(model, &b, n, kernels, u);
        apply_factor(&b, 1, u, tiny);
    }
    return b;
}
