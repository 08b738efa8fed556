/* Verifying sums, means and dot products, at random sizes, scales and kinds of reference. */
#include <inttypes.h>

#include "calibrate/verify/verify.h"
#include "core/own_device.h"
#include "io/diag.h"

typedef struct {
    int64_t lowest, highest; /* n */
    double rate;             /* 0: judge the RMS instead */
    int64_t trials;
} tier;

#define TIERS 4
static const tier full_tiers[TIERS] = {{2, 256, 1e-6, 10000000},
                                       {256, 4096, 1e-4, 100000},
                                       {4096, 1 << 18, 1e-2, 1024},
                                       {1 << 18, 1 << 22, 0, 64}};
static const tier quick_tiers[TIERS] = {
    {2, 256, 1e-3, 16384}, {256, 2048, 1e-2, 1024}, {2048, 1 << 15, 0, 32}};

/* All that was held out, and with fresh seeds the fitted data that comes closest to the bounds. */
static const int data_used[] = {DATA_RANDN,       DATA_CENTRED, DATA_LAPLACE, DATA_SHIFT,
                                DATA_EXPONENTIAL, DATA_EXP2,    DATA_EXP3,    DATA_SQUARE_BF16};

typedef struct {
    const case_group *group;
    tolcal_spec spec; /* what the kernels have in common */
    int peer[MAX_KERNELS];
    tolcal_tolerance tolerances[MAX_KERNELS];
    finding *findings;
} judging;

/* A kernel's result as a user would see it. */
static double finished(const tolcal_spec *s, double sum)
{
    const number_format *const acc = format_of(s->acc);
    const double result =
        s->op == TOLCAL_MEAN ? round_to(acc, sum * round_to(acc, 1 / (double)s->n)) : sum;
    return s->out == s->acc ? result : round_to(format_of(s->out), result);
}

static exact_sum expected_of(const judging *j, const sample_block *block, int k, int64_t i)
{
    const tolcal_spec *const s = &j->spec;
    exact_sum x = block->exact[i];
    if (s->reference == TOLCAL_PEER)
        return (exact_sum){finished(s, block->results[j->peer[k]][i]), 0};
    if (s->op == TOLCAL_MEAN) {
        const double mean = x.high / (double)s->n;
        x = (exact_sum){mean, (fma(-mean, (double)s->n, x.high) + x.low) / (double)s->n};
    }
    return s->reference == TOLCAL_ROUNDED
               ? (exact_sum){round_to(format_of(s->out), x.high + x.low), 0}
               : x;
}

static bool judge_block(void *context, const sample_block *block)
{
    const judging *const j = context;
    const bool zero_mean = data_table[j->group->cases->data].family == DATA_ZERO_MEAN;
    double ratios[MAX_BLOCK];
    double in_rms[MAX_BLOCK];
    for (int k = 0; k < j->group->count; k++) {
        const tolcal_tolerance *const t = &j->tolerances[k];
        finding *const f = &j->findings[k];
        for (int64_t i = 0; i < block->count; i++) {
            const exact_sum expected = expected_of(j, block, k, i);
            const double error = error_of(finished(&j->spec, block->results[k][i]), expected);
            ratios[i] = error_ratio(error, t->atol + t->rtol * fabs(expected.high));
            if (f->judge_rms)
                in_rms[i] = error_ratio(
                    error, hypot(t->rms, zero_mean ? 0 : t->rms_relative * expected.high));
        }
        add_ratios(f, ratios, block->count);
        if (f->judge_rms) {
#pragma omp critical(finding)
            tally_add(&f->in_rms, in_rms, block->count);
        }
    }
    return true;
}

/* Any scale from 1e-4 to 1e4 at which neither the inputs nor the sums overflow. */
static double random_gain(verification *v, const test_case *c, tolcal_dtype out)
{
    const data_draw plain = choose_streams(c->data, c->op, c->dtype, c->n, 0, 1);
    const bool product =
        plain.source.rule == TERM_IS_A_TIMES_B || plain.source.rule == TERM_IS_A_SQUARED;
    const double room = fmin(format_of(out)->max, format_of(c->acc)->max);
    const double largest = fmin(1e4, room / largest_sum(plain.scale, c->n));
    if (format_of(c->dtype)->bytes == 1 || data_table[c->data].source) {
        /* fp8 has few values to spare, so these stay near 1, or as far below as f16 sums need.
         * Such data has no rare giants. */
        const bool in_f16 = c->acc == TOLCAL_F16 || out == TOLCAL_F16;
        const double power = fmin(binade(sqrt(largest * RAREST_TERM)), 1);
        return random_log_uniform(v, 0.7, 1.4) * power / (in_f16 ? 4 : 1);
    }
    const double for_inputs = format_of(c->dtype)->max / largest_sum(plain.scale, 1);
    const double gain = random_log_uniform(v, 1e-4, fmax(fmin(largest, for_inputs), 2e-4));
    return product ? sqrt(gain) : gain;
}

static void list_kernels(const verification *v, test_case c, bool tensor, case_list *cases)
{
    const curve_kind kind = data_table[c.data].family == DATA_ZERO_MEAN ? CURVE_ATOL : CURVE_RTOL;
    for (int unit = TOLCAL_FMA; unit < tolcal_units.count; unit++)
        for (int order = TOLCAL_TREE; order <= TOLCAL_SERIAL; order++) {
            c.unit = (tolcal_unit)unit;
            c.order = (tolcal_order)order;
            if (is_tensor(c.unit) == tensor)
                add_covered_kernels(v, &c, kind, cases);
        }
}

static bool start_finding(verification *v, judging *j, int k, const tier *t)
{
    const test_case *const c = &j->group->cases[k];
    tolcal_spec spec = j->spec;
    finding *const f = APPEND(&v->findings);
    j->peer[k] = (k + 1) % j->group->count;
    spec.order = c->order;
    spec.unit = c->unit;
    if (spec.reference == TOLCAL_PEER)
        spec.reference_order = j->group->cases[j->peer[k]].order;
    if (tolcal_answer(&spec, v->fallback, &j->tolerances[k]))
        return fail("%s", j->tolerances[k].message);
    f->rate = spec.false_alarm;
    /* The RMS to expect is that of rounding alone, which flushing may outweigh. */
    const double smallest = power_of_two(format_of(c->dtype)->min_exponent);
    const bool is_flushed = c->found.flushes && (double)c->n * smallest > j->tolerances[k].rms;
    f->judge_rms = t->rate == 0 && !is_flushed && !(j->tolerances[k].notes & TOLCAL_WORST_CASE);
    snprintf(f->what, sizeof f->what,
             "%s %s>%s>%s %s%s n=%" PRId64 " %s scale=%.2g reference=%s%s%s", op_name(spec.op),
             dtype_name(c->dtype), dtype_name(c->acc), dtype_name(spec.out),
             is_tensor(c->unit) ? unit_name(c->unit) : c->kernel,
             c->layout == LAYOUT_COLUMNS ? " columns" : "", c->n, data_table[c->data].word.name,
             j->group->draw.scale, tolcal_word_name(&tolcal_references, (int)spec.reference),
             spec.signs ? " signs=mixed" : "",
             j->tolerances[k].notes & TOLCAL_WORST_CASE ? " (worst case)" : "");
    return true;
}

static bool run_group(verification *v, const case_group *group, tolcal_dtype out, const tier *t)
{
    const test_case *const c = group->cases;
    const bool dot = c->op == TOLCAL_DOT;
    const int64_t kinds =
        group->count > 1 && !is_tensor(c->unit) ? 4 : 3; /* exact twice as often */
    judging j = {
        .group = group,
        .spec = {.op = !dot && random_below(v, 4) == 0 ? TOLCAL_MEAN : c->op,
                 .dtype = c->dtype,
                 .acc = c->acc,
                 .out = out,
                 .n = c->n,
                 .outputs = 1,
                 .scale = dot ? group->draw.scale_a : group->draw.scale,
                 .scale_b = dot ? group->draw.scale_b : 1,
                 .reference = (tolcal_reference)max_i64(random_below(v, kinds), TOLCAL_EXACT),
                 .false_alarm = t->rate > 0 ? t->rate : 1e-6,
                 .profile = v->profile}};
    if (data_table[c->data].family == DATA_ZERO_MEAN && random_below(v, 2))
        j.spec.signs = TOLCAL_MIXED_SIGNS;
    for (int k = 0; k < group->count; k++)
        if (!start_finding(v, &j, k, t))
            return false;
    j.findings = &v->findings.items[v->findings.count - group->count];
    return sample(&v->sampler, group, 0, t->trials, judge_block, &j);
}

static bool run_case(verification *v, test_case c, bool tensor, const tier *t)
{
    const bool narrow_out = format_of(c.dtype)->bytes == 2 && random_below(v, 2);
    const tolcal_dtype out = narrow_out ? c.dtype : c.acc;
    const double gain = random_gain(v, &c, out);
    case_list cases = {0};
    bool ok = true;
    list_kernels(v, c, tensor, &cases);
    for (int64_t i = 0; ok && i < cases.count;) {
        const case_group group = group_at(&v->sampler, cases.items + i, cases.count - i, gain);
        ok = run_group(v, &group, out, t);
        i += group.count;
    }
    free(cases.items);
    return ok;
}

static bool run_tiers(verification *v, test_case c, bool tensor)
{
    const tier *const tiers = v->quick ? quick_tiers : full_tiers;
    const bool narrow = format_of(c.acc)->bytes == 2;
    const int count = (v->quick ? TIERS - 1 : TIERS) - (narrow || tensor);
    /* Tensor cores are slow to model, and a framework's inputs must be sent to it. So each of their
     * cases takes one tier at random. */
    const bool slow = tensor || is_framework(v->sampler.backend);
    const int64_t chosen = slow || format_of(c.dtype)->bytes == 2 ? random_below(v, count) : -1;
    for (int i = 0; i < count; i++) {
        tier t = tiers[i];
        if (chosen >= 0 && i != chosen)
            continue;
        if (slow && t.rate > 0 && t.rate < 1e-5)
            t = (tier){t.lowest, t.highest, 1e-5, t.trials / 10};
        if (narrow) /* longer sums overflow f16 at any useful scale */
            t.highest = min_i64(t.highest, 1 << 14);
        c.n = random_size(v, t.lowest, t.highest);
        if (c.op == TOLCAL_SUM && is_framework(v->sampler.backend) && random_below(v, 2) &&
            framework_has(COLUMN_SUM, c.dtype))
            c.layout = LAYOUT_COLUMNS;
        if (!run_case(v, c, tensor, &t))
            return false;
    }
    return true;
}

static bool has_core(const verification *v, tolcal_dtype dtype, tolcal_dtype acc)
{
    const tolcal_spec own = {
        .op = TOLCAL_DOT, .acc = acc, .unit = TOLCAL_TENSOR, .profile = v->profile};
    if (tolcal_device_has_unit(&own, dtype))
        return true;
    for (int unit = 0; unit < tolcal_units.count; unit++)
        if (tolcal_tensor_core((tolcal_unit)unit, dtype, acc))
            return true;
    return false;
}

/* Each accumulator that a plan would pair with the type: the default one, and its own; and on
 * tensor cores f16. A case that the profile has no curve for comes to nothing. */
static bool run_types(verification *v, test_case c)
{
    bool ok = true;
    for (int acc = 1; ok && acc < tolcal_dtypes.count; acc++) {
        c.acc = (tolcal_dtype)acc;
        if (tolcal_dtype_table[c.dtype].accumulates &&
            (c.acc == c.dtype || c.acc == default_acc(c.dtype)))
            ok = run_tiers(v, c, false);
        if (ok && c.op == TOLCAL_DOT && has_core(v, c.dtype, c.acc))
            ok = run_tiers(v, c, true);
    }
    return ok;
}

bool verify_rows(verification *v)
{
    static const tolcal_op ops[] = {TOLCAL_SUM, TOLCAL_DOT};
    const int total = COUNT_OF(ops) * tolcal_dtypes.count * COUNT_OF(data_used);
    for (int i = 0; i < total; i++) {
        const test_case c = {.op = ops[i % COUNT_OF(ops)],
                             .dtype = (tolcal_dtype)(i / COUNT_OF(ops) % tolcal_dtypes.count),
                             .data = data_used[i / COUNT_OF(ops) / tolcal_dtypes.count]};
        show_progress("verifying sums and dot products", (double)i / total);
        if (c.dtype && is_float(c.dtype) && (!v->only || v->only == c.op) && !run_types(v, c))
            return false;
    }
    show_progress("", 1);
    /* A serial f32 sum this long has stalled, and is half wrong. */
    const test_case stalled = {.op = TOLCAL_SUM,
                               .dtype = TOLCAL_F32,
                               .acc = TOLCAL_F32,
                               .data = DATA_UNIFORM,
                               .n = 1 << 26};
    return v->quick || (v->only && v->only != TOLCAL_SUM) ||
           run_case(v, stalled, false, &(tier){0, 0, 0, TRIAL_ALIGNMENT});
}
