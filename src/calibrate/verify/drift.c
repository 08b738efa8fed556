/* Comparing two calibrations. The tests use only counts beyond thresholds, so they hold for any
 * shape of error and any number of trials. */
#include "calibrate/verify/drift.h"

#include <inttypes.h>

#include "calibrate/fit/fit.h"
#include "calibrate/fused/trials.h"
#include "calibrate/store/ranges.h"
#include "core/model.h"

#define SIGNIFICANCE 1e-3 /* the chance that two runs on one device show any drift at all */

/* Chernoff's bound on the chance of `hits` or more in `tries` at that rate. */
static double chance_of(double hits, double tries, double rate)
{
    const double seen = tries > 0 ? hits / tries : 0;
    if (seen <= rate)
        return 1;
    const double misses = seen < 1 ? (1 - seen) * log((1 - seen) / (1 - rate)) : 0;
    return exp(-tries * (seen * log(seen / rate) + misses));
}

/* The outputs of one matrix product share rows and columns, so they count for less. */
static double independence(const test_case *c)
{
    return layout_table[c->layout].rows ? 1.0 / layout_table[c->layout].rows : 1;
}

/* The chance that `x` would look this much larger than `y` if both had one distribution. */
static double chance_larger(const measurement *x, const measurement *y)
{
    const double share = (double)x->tally.count / (double)(x->tally.count + y->tally.count);
    double least = 1;
    for (int i = 1; i < TALLY_BINS; i++) {
        const double edge = tally_edge(&x->tally, i);
        if (edge < tally_edge(&y->tally, 1))
            continue;
        const double hits = (double)tally_count_from(&x->tally, edge) * independence(&x->c);
        const double others = (double)tally_count_from(&y->tally, edge) * independence(&x->c);
        least = fmin(least, chance_of(hits, hits + others, share));
    }
    return least * TALLY_BINS;
}

/* What the profile allows at that probability, in the measurement's unit. NaN if it has no say. */
static double room_for(const tolcal_profile *profile, const test_case *c, curve_kind kind, double p)
{
    const tolcal_spec spec = {.op = c->op,
                              .dtype = c->dtype,
                              .acc = c->acc,
                              .out = c->acc,
                              .order = c->order,
                              .unit = c->unit,
                              .n = c->n,
                              .outputs = 1,
                              .false_alarm = p,
                              .reference = TOLCAL_EXACT,
                              .profile = profile};
    const double u = unit_roundoff(format_of(c->acc));
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (tolcal_model_init(&model, &spec, NULL, unused))
        return NAN;
    const error_bound bound = tolcal_model_at(&model, c->n);
    /* A tally leaves out a function's absolute error, so a larger one has no room at all. */
    if (kind == CURVE_ULPS && loss_of(c->found.absolute_bits) > bound.fixed && !c->found.flushes)
        return -1;
    if (kind == CURVE_ULPS)
        return bound.rtol / (2 * u);
    if (!model.own[kind].count || (model.own[kind].incomplete && !is_tensor(c->unit)))
        return NAN;
    double most = 0;
    for (int i = 0; i < model.own[kind].count; i++)
        most = fmax(most, chosen_curve_at(&model.own[kind], i, (double)c->n, p).bound);
    return most;
}

/* The same for a fused op's row. If the two runs chose different units, they are matched at an
 * output of the usual size. */
static double fused_room_for(const tolcal_profile *profile, const test_case *c, double p)
{
    const tolcal_spec spec = {.op = c->op,
                              .own_op = c->own_op,
                              .dtype = c->dtype,
                              .out = c->acc,
                              .n = c->n,
                              .outputs = 1,
                              .false_alarm = p,
                              .profile = profile};
    tolcal_tolerance t;
    if (tolcal_answer(&spec, NULL, &t))
        return NAN;
    const double usual = rms_at(&c->outputs, c->n);
    return (t.atol + t.rtol * usual) /
           (usual * (1 + c->outputs.weight) * unit_roundoff(format_of(c->acc)));
}

typedef enum { ROOM_UNKNOWN, ROOM_ENOUGH, ROOM_EXCEEDED } room_verdict;

/* A binade has room if its relative or its absolute error does, and it has no new fault. */
static room_verdict judge_function_room(const tolcal_profile *profile, const measurement *m)
{
    tolcal_spec spec = {.op = m->c.op, .dtype = m->c.dtype, .out = m->c.acc, .profile = profile};
    tolcal_tolerance t;
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (tolcal_model_init(&model, &spec, NULL, unused) ||
        !(model.function.is_measured || model.own[0].count))
        return ROOM_UNKNOWN;
    for (uint32_t i = 0; i < BINADES; i++) {
        const binade_errors *const b = &m->function->binades[i];
        const double ends[] = {float_from_bits(i << FRACTION_BITS),
                               float_from_bits(((i + 1) << FRACTION_BITS) - 1)};
        spec.low = fmin(ends[0], ends[1]);
        spec.high = fmax(ends[0], ends[1]);
        if (!is_finite_binade((int)i) || tolcal_answer(&spec, NULL, &t))
            continue;
        const double slack = 1 + 1e-5; /* for the digits that a table keeps */
        const bool fits = b->ulps * 0x1p-23 <= slack * t.rtol || b->absolute <= slack * t.atol;
        if (b->faults.is_any || !fits || b->flushed > slack * t.atol)
            return ROOM_EXCEEDED;
    }
    return ROOM_ENOUGH;
}

static bool has_curve_for(const tolcal_profile *profile, const test_case *c)
{
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const own = curve_in(profile, i);
        if (!strcmp(own->op, case_op_name(c)) && dtype_of_curve(own) == c->dtype &&
            kind_of_curve(own) != CURVE_REFUSED)
            return true;
    }
    return false;
}

static room_verdict judge_room(const tolcal_profile *profile, const measurement *m,
                               double threshold)
{
    static const double rates[] = {1e-3, 1e-5, 1e-7, 1e-12};
    curve_kind kind;
    if (!curve_kind_of(m, &kind))
        return ROOM_UNKNOWN;
    if (kind == CURVE_REFUSED)
        return has_curve_for(profile, &m->c) ? ROOM_EXCEEDED : ROOM_UNKNOWN;
    if (kind == CURVE_RANGE)
        return judge_function_room(profile, m);
    for (int i = 0; i < COUNT_OF(rates); i++) {
        const double room = kind == CURVE_FUSED ? fused_room_for(profile, &m->c, rates[i])
                                                : room_for(profile, &m->c, kind, rates[i]);
        if (isnan(room))
            return ROOM_UNKNOWN;
        const double beyond = (double)tally_count_from(&m->tally, nextafter(room, INFINITY));
        const double weight = independence(&m->c);
        if (kind == CURVE_ULPS
                ? m->tally.max > room * (1 + 1e-5)
                : chance_of(beyond * weight, (double)m->tally.count * weight, rates[i]) *
                          COUNT_OF(rates) <
                      threshold)
            return ROOM_EXCEEDED;
    }
    return ROOM_ENOUGH;
}

static int without_kernel(const test_case *x, const test_case *y)
{
    test_case named_alike = *y;
    memcpy(named_alike.kernel, x->kernel, sizeof named_alike.kernel);
    return compare_cases(x, &named_alike);
}

/* The same kernel if a has it, else a's worst for that case. */
static const measurement *counterpart(const measurement_list *a, const measurement *m)
{
    const measurement *found = NULL;
    bool same_kernel = false;
    for (const measurement *other = a->items; other < a->items + a->count; other++) {
        if (other->c.n != m->c.n || other->c.data != m->c.data || !other->tally.count ||
            without_kernel(&other->c, &m->c))
            continue;
        const bool same = !strcmp(other->c.kernel, m->c.kernel);
        if (!found || same > same_kernel ||
            (same == same_kernel && tally_rms(&other->tally) > tally_rms(&found->tally))) {
            found = other;
            same_kernel = same;
        }
    }
    return found;
}

typedef enum { SAME, WORSE, BETTER, NEW, CHANGES } change;

/* A sample may miss the worst argument, by up to the margin. Errors of half an ulp are all alike.
 */
static bool is_worse_function(const function_tally *x, const function_tally *y)
{
    for (int i = 0; i < BINADES; i++) {
        const binade_errors *const a = &x->binades[i];
        const binade_errors *const b = &y->binades[i];
        if (a->faults.is_any > b->faults.is_any || (a->ulps > UNSEEN_MARGIN * fmax(b->ulps, 0.5) &&
                                                    a->absolute > UNSEEN_MARGIN * b->absolute))
            return true;
    }
    return false;
}

static bool have_one_unit(const output_scale *x, const output_scale *y)
{
    return x->rms == y->rms && x->rms_power == y->rms_power && x->weight == y->weight;
}

static change judge_change(const measurement *before, const measurement *after, double threshold)
{
    if (before && after->c.refusal)
        return WORSE;
    if (!before || !after->tally.count || !before->function != !after->function ||
        !have_one_unit(&before->c.outputs, &after->c.outputs))
        return NEW;
    if (after->function && is_worse_function(after->function, before->function))
        return WORSE;
    if (after->function)
        return is_worse_function(before->function, after->function) ? BETTER : SAME;
    if (chance_larger(after, before) < threshold)
        return WORSE;
    return chance_larger(before, after) < threshold ? BETTER : SAME;
}

static double size_of(const measurement *m)
{
    return m->function ? m->function->max_ulps : tally_rms(&m->tally);
}

static void print_case(FILE *out, const measurement *before, const measurement *after,
                       change verdict, bool exceeded)
{
    static const char *const names[] = {"same", "worse", "better", "new"};
    char text[CASE_TEXT_SIZE];
    const bool has_ratio = verdict != NEW && !after->c.refusal;
    fprintf(out, "%-6s ", names[verdict]);
    if (has_ratio)
        fprintf(out, "%7.3gx",
                size_of(after) == size_of(before) ? 1 : size_of(after) / size_of(before));
    else
        fprintf(out, "%8s", after->c.refusal ? "refused" : "");
    fprintf(out, "  %s kernel=%s n=%" PRId64 "%s\n", describe_case(&after->c, text),
            after->c.kernel, after->c.n, exceeded ? "  NEEDS MORE ROOM" : "");
}

int64_t print_drift(FILE *out, const measurement_list *a, const tolcal_profile *profile_a,
                    const measurement_list *b, bool all)
{
    const double threshold = SIGNIFICANCE / 3 / (double)b->count;
    int64_t counts[CHANGES] = {0};
    int64_t judged = 0;
    int64_t exceeded = 0;
    for (const measurement *after = b->items; after < b->items + b->count; after++) {
        const measurement *const before = counterpart(a, after);
        const change verdict = judge_change(before, after, threshold);
        const room_verdict room = judge_room(profile_a, after, threshold);
        counts[verdict]++;
        judged += room != ROOM_UNKNOWN;
        exceeded += room == ROOM_EXCEEDED;
        if (all || verdict == WORSE || verdict == BETTER || room == ROOM_EXCEEDED)
            print_case(out, before, after, verdict, room == ROOM_EXCEEDED);
    }
    if (!judged && counts[NEW] == b->count)
        return -1;
    fprintf(out,
            "%" PRId64 " worse, %" PRId64 " better, %" PRId64 " within sampling noise, %" PRId64
            " only in B.\n",
            counts[WORSE], counts[BETTER], counts[SAME], counts[NEW]);
    fprintf(out,
            "B needs more room than A gives in %" PRId64 " of the %" PRId64
            " cases that A's curves cover.\n",
            exceeded, judged);
    return exceeded;
}
