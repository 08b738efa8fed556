/* An allowance that fits one output's own terms. docs/method.md gives the reasons. */
#include "lib/noise/sum.h"

#include "core/worst_case.h"

/* Below this, repeats are those that any 16-bit data has, which the curves were measured with. */
#define FEWEST_REPEATS 1e-3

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
    assert(!is_pointwise(s->op) && is_float(s->acc));
    term_bounds b = {.any = tolcal_model_at(model, n),
                     .aligned = bound_for(model, TERMS_ALIGNED, n),
                     .drifting = bound_for(model, TERMS_DRIFTING, n),
                     .exact = bound_for(model, TERMS_EXACT, n),
                     .n = (double)n,
                     .stall_size = tolcal_kernel_stall_size(s, &model->cores, s->order),
                     .chain = tolcal_chain_length(s->order, (double)n)};
    b.factor = n > 0 ? b.exact.result_per_scale / sqrt(b.n) : 0;
    /* An accumulator that starts from c has bits of its own. */
    if (s->beta.value == 0 && !model->unknown_core)
        b.most_grains = power_of_two(narrowest_bits(model));

    /* The worst case takes every partial sum for the whole one. They average half of it. */
    b.repeating = tolcal_worst_case(s, &model->cores, s->order, b.n) / 2;
    if (s->reference == TOLCAL_PEER) {
        b.repeating += tolcal_worst_case(s, &model->cores, s->reference_order, b.n) / 2;
        b.stall_size =
            fmin(b.stall_size, tolcal_kernel_stall_size(s, &model->cores, s->reference_order));
        b.chain = fmin(b.chain, tolcal_chain_length(s->reference_order, b.n));
    }
    b.repeating *= s->slack;
    if (model->terms == TERMS_ALIGNED) /* the caller has ruled a stall out */
        b.stall_size = INFINITY;
    return b;
}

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

/* Copies of one value all round the same way, for as long as the accumulator stays in a binade. So
 * with m copies of each value the errors add up to about sqrt(sum of m^2) roundings, which is
 * n sqrt(repeats). Four times that is 7 deviations of a uniform rounding. Zeros add exactly. */
static double repeating_error(const term_bounds *b, const term_summary *t, double reach)
{
    if (t->repeats < FEWEST_REPEATS)
        return 0;
    const double alike = smaller(4 * sqrt(t->repeats), 1) * smaller(t->nonzero / b->chain, 1);
    return alike * b->repeating * reach;
}

output_error tolcal_output_error(const term_bounds *b, const term_summary *t, double sum, double c)
{
    if (t->grains <= b->most_grains)
        return by_one_bound(&b->exact, t, sum, c);
    const double magnitude = b->factor * t->magnitude;
    const double agreement = sum < magnitude ? sum / magnitude : 1; /* 1 if all share a sign */
    if (larger(agreement, t->climb) * b->n > b->stall_size)
        return by_one_bound(&b->any, t, sum, c);

    const error_bound *const low = &b->drifting;
    const error_bound *const high = &b->aligned;
    const double walk = high->result_per_scale * t->scale; /* how far a zero-mean sum strays */
    const double reach = larger(sum, t->climb * magnitude);
    output_error e = {.atol = atol_of(high, t->scale, c),
                      .rtol = low->rtol + agreement * (high->rtol - low->rtol),
                      .notes = high->notes};

    /* A sorted row's running sum climbs far above its result, and stays near its peak for longer
     * than an even climb does: its squares add up to three times as much, at most. */
    const double hidden = sqrt(3) * (reach - sum);
    e.atol += hidden * (low->rtol - b->exact.rtol);

    /* The zero-mean RMS covers results within two walks of 0 already. */
    const double drift = larger(sum - 2 * walk * (1 - agreement), 0);
    const double zero_mean = high->rms_per_scale * t->scale;
    e.least_rms = zero_mean + low->rms_relative * (drift + hidden);
    e.rms = e.least_rms + agreement * (high->rms_relative - low->rms_relative) * drift;

    const double repeating = repeating_error(b, t, larger(reach, 2 * walk));
    e.atol += larger(repeating - (e.rtol - b->exact.rtol) * sum, 0);
    e.rms = larger(e.rms, repeating / 2);
    e.bias = e.rms;
    return e;
}
