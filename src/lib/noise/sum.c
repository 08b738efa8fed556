/* The error of one sum, given a summary of its terms. docs/method.md gives the reasons. */
#include "lib/noise/sum.h"

#include "core/worst_case.h"
#include "lib/noise/function.h"

static error_bound bound_for(error_model *model, term_kind kind, int64_t n)
{
    const term_kind declared = model->terms;
    model->terms = kind;
    const error_bound b = tolcal_model_at(model, n);
    model->terms = declared;
    return b;
}

/* The fewest bits that any factor or partial sum is held in. -1 if no sum is exact. */
static int narrowest_bits(const error_model *model)
{
    const tolcal_spec *const s = &model->spec;
    int64_t bits = min_i64(format_of(s->acc)->precision, format_of(s->partial)->precision);
    if (format_of(s->dtype)->padded || format_of(s->dtype_b)->padded)
        bits = min_i64(bits, format_of(TOLCAL_TF32)->precision);
    for (int i = 0; i < model->cores.count; i++)
        bits = min_i64(
            bits, model->cores.cores[i]->is_never_exact ? -1 : model->cores.cores[i]->result_bits);
    return (int)bits;
}

term_bounds tolcal_term_bounds(error_model *model, int64_t n)
{
    const tolcal_spec *const s = &model->spec;
    assert(is_reduction(s->op) && is_float(s->acc));
    const double terms = (double)n;
    term_bounds b = {.any = tolcal_model_at(model, n),
                     .aligned = bound_for(model, TERMS_ALIGNED, n),
                     .drifting = bound_for(model, TERMS_DRIFTING, n),
                     .exact = bound_for(model, TERMS_EXACT, n),
                     .limits = {.n = terms, .chain = tolcal_chain_length(s->order, terms)}};
    sum_limits *const limits = &b.limits;
    limits->factor = n > 0 ? b.exact.result_per_scale / sqrt(terms) : 0;
    /* An accumulator that starts from c has bits of its own. */
    if (s->beta.value == 0 && !model->unknown_core)
        limits->most_grains = power_of_two(narrowest_bits(model));

    /* The worst case takes every partial sum for the whole one. They average half of it. */
    limits->repeating = tolcal_worst_case(s, &model->cores, s->order, terms) / 2;
    double stall_size = tolcal_kernel_stall_size(s, &model->cores, s->order);
    if (s->reference == TOLCAL_PEER) {
        const tolcal_order order = s->reference_order;
        limits->repeating += tolcal_worst_case(s, &model->cores, order, terms) / 2;
        stall_size = fmin(stall_size, tolcal_kernel_stall_size(s, &model->cores, order));
        limits->chain = fmin(limits->chain, tolcal_chain_length(order, terms));
    }
    limits->repeating *= s->slack;
    b.term_loss = s->slack * loss_of(model->cores.found.term_bits);
    /* A caller who declares the terms aligned has ruled a stall out. */
    limits->stall_agreement = model->terms == TERMS_ALIGNED ? INFINITY : stall_size / terms;
    return b;
}

/* ---- What the terms do to a sum ---- */

typedef struct {
    bool is_exact, stalls;
    double agreement; /* |sum| / magnitude: 1 if all share a sign */
    double walk;      /* how far a zero-mean sum of such terms strays */
    double reach;     /* how far the running sum goes */
    double hidden;    /* a result whose roundings are like those of a climb that y does not show */
    double repeated;  /* the result to which the error of terms that all round alike is relative */
} sum_traits;

/* Terms whose sizes have a relative spread d have a mean size of 1 - d^2 / 2 of their RMS. They all
 * round alike if d is under half the accumulator's step, which is about limits->repeating of their
 * size. A sum of them in double resolves no less than 1e-13. */
static inline bool are_within_a_step(const sum_limits *limits, const term_summary *t)
{
    const double least = larger(limits->repeating * limits->repeating, 1e-13);
    return t->magnitude >= limits->n * t->scale * (1 - least);
}

/* Terms that spread smoothly over several steps agree in their first bits by chance, and their
 * roundings cancel. For a normal spread d that chance is 2^-ALIKE_BITS / (2 sqrt(pi) d) at most;
 * the sketch's own error can make that half as much again. */
static double repeats_by_chance(const sum_limits *limits, const term_summary *t)
{
    if (are_within_a_step(limits, t))
        return 0;
    const double spread = sqrt(2 * (1 - t->magnitude / (limits->n * t->scale)));
    return power_of_two(-ALIKE_BITS) / (2 * spread);
}

HOST_DEVICE sum_traits traits_of(const sum_limits *limits, const term_summary *t, double sum)
{
    const double magnitude = limits->factor * t->magnitude;
    sum_traits traits = {.is_exact = t->grains <= limits->most_grains,
                         .agreement = sum < magnitude ? sum / magnitude : 1,
                         .walk = limits->factor * sqrt(limits->n) * t->scale,
                         .reach = larger(sum, t->climb * magnitude)};
    traits.stalls = larger(traits.agreement, t->climb) > limits->stall_agreement;

    /* A sorted row's running sum climbs far above its result, and stays near its peak for longer
     * than an even climb does: its squares add up to three times as much, at most. */
    traits.hidden = sqrt(3) * (traits.reach - sum);

    /* Copies of one value all round the same way, for as long as the accumulator stays in a binade.
     * So with m copies of each value, net of its opposite, the errors add up to about
     * sqrt(sum of m^2) roundings, which is n sqrt(repeats). Four times that is 7 deviations of a
     * uniform rounding. Zeros add exactly. Where the signs of two factors go together, which their
     * own repeats cannot show, the agreement does. */
    double repeats = larger(t->repeats, t->unsigned_repeats * traits.agreement * traits.agreement);
    if (repeats >= FEWEST_REPEATS)
        repeats -= repeats_by_chance(limits, t);
    if (repeats >= FEWEST_REPEATS) {
        const double alike = smaller(4 * sqrt(repeats), 1) * smaller(t->nonzero / limits->chain, 1);
        traits.repeated = alike * larger(traits.reach, 2 * traits.walk);
    }
    return traits;
}

/* ---- As an allowance ---- */

static output_error by_one_bound(const error_bound *b, const term_summary *t, double sum, double c)
{
    const double rms = b->rms_per_scale * t->scale + b->rms_relative * sum;
    return (output_error){.atol = atol_of(b, t->scale, c),
                          .rtol = b->rtol,
                          .rms = rms,
                          .least_rms = rms,
                          .bias = rms,
                          .notes = b->notes};
}

output_error tolcal_output_error(const term_bounds *b, const term_summary *t, double sum, double c)
{
    const sum_traits traits = traits_of(&b->limits, t, sum);
    if (traits.is_exact)
        return by_one_bound(&b->exact, t, sum, c);
    if (traits.stalls)
        return by_one_bound(&b->any, t, sum, c);

    const error_bound *const low = &b->drifting;
    const error_bound *const high = &b->aligned;
    output_error e = {.atol = atol_of(high, t->scale, c),
                      .rtol = low->rtol + traits.agreement * (high->rtol - low->rtol),
                      .notes = high->notes};
    e.atol += traits.hidden * (low->rtol - b->exact.rtol);

    /* The zero-mean RMS covers results within two walks of 0 already. */
    const double drift = larger(sum - 2 * traits.walk * (1 - traits.agreement), 0);
    const double zero_mean = high->rms_per_scale * t->scale;
    e.least_rms = zero_mean + low->rms_relative * (drift + traits.hidden);
    e.rms = e.least_rms + traits.agreement * (high->rms_relative - low->rms_relative) * drift;

    double repeating = b->limits.repeating * traits.repeated;
    /* Copies of a cut factor err alike too, and those errors stay when the terms cancel. Each pair
     * of values has a deviation of 0.3 of the most, so 2 sqrt(repeats) of that is 7 deviations. */
    if (b->term_loss > 0 && traits.repeated > 0) {
        const double alike = smaller(2 * sqrt(larger(t->repeats, 0)), 1);
        repeating = larger(repeating, b->term_loss * alike * b->limits.factor * t->magnitude);
    }
    e.atol += larger(repeating - (e.rtol - b->exact.rtol) * sum, 0);
    e.rms = larger(e.rms, repeating / 2);
    e.bias = e.rms;
    return e;
}

/* ---- As noise ---- */

typedef struct {
    double deviation, bias;
} sum_noise;

static sum_noise noise_of_sum(const tolcal_noise *e, const sum_limits *limits,
                              const term_summary *t, double y)
{
    const double sum = fabs(y);
    const sum_traits traits = traits_of(limits, t, sum);
    if (traits.is_exact || !(t->scale > 0) || !isfinite(y))
        return (sum_noise){0};
    const double usual =
        e->per_scale * t->scale + (e->relative + traits.agreement * e->aligned) * sum;
    const double cut = (e->bias + traits.agreement * e->aligned_bias) * sum;

    /* The usual noise covers a climb of the size that chance gives, so the larger counts. */
    const double climbing = e->relative * sum + (e->relative + e->bias) * traits.hidden;
    double deviation = larger(usual, climbing);

    /* Outputs with the same values among their terms err the same way, and others do not. So the
     * error of repeats counts both as a deviation and as a bias. The curves were measured with the
     * repeats of 16-bit data, which come to about half of the usual deviation: they add no bias. */
    const double repeated = larger(traits.repeated, are_within_a_step(limits, t) ? sum : 0);
    const double repeating = e->repeating * repeated - cut;
    const double excess = larger(repeating - deviation / 2, 0);
    deviation = larger(deviation, repeating) + e->absolute;
    if (traits.stalls)
        deviation += e->stalled * traits.reach;
    return (sum_noise){deviation, copysign(cut + excess, y)};
}

void tolcal_sum_noise(const tolcal_noise *e, double n, bool is_mean, int count,
                      const term_summary *terms, const double *y, double *deviations,
                      double *biases)
{
    const sum_limits limits = {n,
                               is_mean ? 1 / n : 1,
                               e->stall_agreement,
                               e->most_grains,
                               e->chain,
                               DEVIATIONS_IN_BOUND * e->repeating};
    const tolcal_noise sizes = *e; /* which no store below can change */
    for (int i = 0; i < count; i++) {
        const sum_noise own = noise_of_sum(&sizes, &limits, &terms[i], y[i]);
        deviations[i] = own.deviation;
        biases[i] = own.bias;
    }
}
