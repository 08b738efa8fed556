/* Naming the cause of one op's errors. That a looser assumption passes proves nothing: most bugs
 * fit inside a 16-bit accumulator's tolerance. So a cause must also predict errors as large as
 * those seen, and they must bear its signature. */
#include "lib/check/diagnose.h"

#include <stdlib.h>

#include "lib/check/allowances.h"
#include "lib/check/faults.h"
#include "lib/check/replay.h"
#include "lib/library.h"

typedef struct {
    const subject *subject;
    const output_terms *terms;
    pairs pairs;
    replay replay;
} failure_evidence;

typedef struct {
    uint64_t cause;
    const char *text;
    tolcal_spec change; /* sets the fields that are not 0 */
    /* Whether it could apply, and the outputs bear its signature. */
    bool (*fits)(const failure_evidence *e, const tolcal_spec *change);
    /* The errors' RMS may be this many times below the predicted one. A curve is that of the worst
     * kernel of its kind, which is about twice a usual one; where there is a signature to go by, so
     * wide a range of kernels as 2 to 32 partial sums can be let in. Fast math has only documented
     * bounds, which are far above its usual errors. */
    double shortfall;
} assumption;

static void merge(tolcal_spec *spec, const tolcal_spec *change)
{
    if (change->order)
        spec->order = change->order;
    if (change->reference)
        spec->reference = change->reference;
    if (change->reference_order)
        spec->reference_order = change->reference_order;
    if (change->unit)
        spec->unit = change->unit;
    if (change->dtype)
        spec->dtype = change->dtype;
    if (change->acc)
        spec->acc = change->acc;
    if (change->partial)
        spec->partial = change->partial;
    if (change->split_k)
        spec->split_k = change->split_k;
    spec->worst_case |= change->worst_case;
}

/* The spec as if its caller had given those words, with the defaults that depend on them redone. */
static tolcal_spec changed(tolcal_spec spec, const tolcal_spec *change)
{
    if (spec.reference != TOLCAL_PEER)
        spec.reference_order = TOLCAL_ORDER_DEFAULT;
    if (change->dtype)
        spec.dtype_b = TOLCAL_DTYPE_DEFAULT;
    if (change->dtype && spec.unit == TOLCAL_FMA)
        spec.unit = TOLCAL_UNIT_DEFAULT;
    if (change->acc)
        spec.partial = TOLCAL_DTYPE_DEFAULT;
    if (change->acc && is_tensor(spec.unit))
        spec.unit = TOLCAL_FMA;
    merge(&spec, change);
    return spec;
}

/* Scans the outputs as if the caller had given those words. False if they make no sense. */
static bool scan_under(const failure_evidence *e, const tolcal_spec *change, bool may_stall,
                       comparison *c, scan *again)
{
    const subject *const s = e->subject;
    const allowances *const own = s->comparison.context;
    const tolcal_spec spec = changed(s->spec, change);
    allowances a = {.terms = own->terms, .same_sign = own->same_sign};
    char unused[TOLCAL_MESSAGE_SIZE];
    if (tolcal_model_init(&a.model, &spec, tolcal_fallback(), unused))
        return false;
    if (!may_stall)
        a.model.terms = TERMS_ALIGNED;
    *c = s->comparison;
    c->stop_at_failure = true;
    tolcal_compare_with(&a, c);
    tolcal_scan(c, again);
    c->context = NULL;
    return true;
}

/* Whether the check passes under the change, with errors at least 1 / shortfall of those to expect.
 * A shortfall of 0 is for a cause that is proven: it need only pass, as the caller would run it. */
static bool passes_under(const failure_evidence *e, const tolcal_spec *change, double shortfall)
{
    comparison c;
    scan again;
    /* A stall's allowance would explain anything. */
    if (!scan_under(e, change, !change->acc || shortfall == 0, &c, &again))
        return false;
    if (again.failures || shortfall == 0)
        return again.failures == 0;
    return (change->worst_case || e->subject->spec.worst_case || is_clean(&again, &c)) &&
           again.squares * shortfall * shortfall >= again.noise.least_variance;
}

/* ---- Signatures ---- */

static bool is_looser_order(const failure_evidence *e, const tolcal_spec *change)
{
    const suspect loop = {.acc = e->subject->spec.acc};
    const suspect lanes = {.acc = loop.acc, .lanes = 32};
    return e->subject->has_sums && change->order > e->subject->spec.order &&
           tolcal_errors_between(&e->replay, lanes, change->order == TOLCAL_SERIAL ? loop : lanes);
}

/* Not if it has more bits than f32, unless those come from reading an f32's nine digits. */
static bool could_be_f32(double x)
{
    const double nearest = round_to(format_of(TOLCAL_F32), x);
    return fabs(x - nearest) <= 5e-9 * fabs(x);
}

static bool reference_looks_inexact(const failure_evidence *e, const tolcal_spec *change)
{
    const tolcal_spec *const now = &e->subject->spec;
    const bool longer_loop = e->subject->has_sums && change->reference_order > now->reference_order;
    if (change->reference <= now->reference && !longer_loop)
        return false;
    for (int i = 0; i < e->pairs.count && now->acc != TOLCAL_F64; i++)
        if (!could_be_f32(e->pairs.expected[i]))
            return false;
    return true;
}

static bool could_use_unit(const failure_evidence *e, const tolcal_spec *change)
{
    const tolcal_spec *const now = &e->subject->spec;
    return change->unit != now->unit &&
           (change->unit == TOLCAL_TENSOR ? now->op == TOLCAL_DOT : is_pointwise(now->op));
}

/* With the inputs, repeated values are allowed for already. Without them, they show as outputs that
 * repeat. */
static bool outputs_repeat(const failure_evidence *e, const tolcal_spec *change)
{
    int same = 0;
    (void)change;
    for (int i = 1; i < e->pairs.count; i++)
        same += e->pairs.expected[i] == e->pairs.expected[i - 1];
    return e->subject->has_sums && !e->subject->spec.worst_case && !e->terms->a.lines &&
           2 * same >= e->pairs.count;
}

/* With the inputs, a replay has decided. */
static bool could_be_tf32(const failure_evidence *e, const tolcal_spec *change)
{
    (void)change;
    return e->subject->spec.op == TOLCAL_DOT && e->subject->spec.dtype == TOLCAL_F32 &&
           e->replay.count == 0;
}

static bool looks_narrow(const failure_evidence *e, const tolcal_spec *change)
{
    const tolcal_spec *const s = &e->subject->spec;
    const tolcal_dtype narrow = change->acc ? change->acc : change->partial;
    if (!e->subject->has_sums ||
        format_of(narrow)->precision >= format_of(change->acc ? s->acc : s->partial)->precision)
        return false;
    const suspect best = change->acc ? (suspect){.acc = narrow, .lanes = 256}
                                     : (suspect){.partial = narrow, .split_k = 32};
    const suspect worst =
        change->acc ? (suspect){.acc = narrow} : (suspect){.partial = narrow, .split_k = 2};
    if (!tolcal_errors_between(&e->replay, best, worst))
        return false;
    /* A factor that is no power of two fills the low bits again. If they are zeros all the same,
     * something has cancelled after the sum, as in a one-pass variance. */
    const double factor = s->alpha.value / (s->op == TOLCAL_MEAN ? (double)s->n : 1);
    if (fabs(factor) == binade(factor))
        return tolcal_end_in_zeros(e->subject, &e->pairs, 1);
    return tolcal_end_in_zeros(e->subject, &e->pairs, factor) &&
           !tolcal_end_in_zeros(e->subject, &e->pairs, 1);
}

/* Mildest first. */
static const assumption assumptions[] = {
    {TOLCAL_CAUSE_REFERENCE,
     "a reference rounded to the output's type",
     {.reference = TOLCAL_ROUNDED},
     reference_looks_inexact,
     1e9},
    {TOLCAL_CAUSE_REFERENCE,
     "an inexact reference, made by another kernel",
     {.reference = TOLCAL_PEER},
     reference_looks_inexact,
     3},
    {TOLCAL_CAUSE_REFERENCE,
     "an inexact reference, made by a plain loop",
     {.reference = TOLCAL_PEER, .reference_order = TOLCAL_SERIAL},
     reference_looks_inexact,
     4},
    {TOLCAL_CAUSE_ORDER,
     "a parallel order of addition",
     {.order = TOLCAL_PARALLEL},
     is_looser_order,
     3},
    {TOLCAL_CAUSE_ORDER,
     "a serial order of addition",
     {.order = TOLCAL_SERIAL},
     is_looser_order,
     3},
    {TOLCAL_CAUSE_TENSOR, "tensor cores", {.unit = TOLCAL_TENSOR}, could_use_unit, 4},
    {TOLCAL_CAUSE_APPROX, "fast-math functions", {.unit = TOLCAL_APPROX}, could_use_unit, 16},
    {TOLCAL_CAUSE_STRUCTURE,
     "errors that add up, as those of repeated values do",
     {.worst_case = true},
     outputs_repeat,
     1},
    {TOLCAL_CAUSE_TF32, "inputs cut to TF32", {.dtype = TOLCAL_TF32}, could_be_tf32, 3},
    {TOLCAL_CAUSE_PARTIALS,
     "partial sums in f16",
     {.partial = TOLCAL_F16, .split_k = 4},
     looks_narrow,
     10},
    {TOLCAL_CAUSE_PARTIALS,
     "partial sums in bf16",
     {.partial = TOLCAL_BF16, .split_k = 4},
     looks_narrow,
     10},
    {TOLCAL_CAUSE_ACCUMULATOR, "an f16 accumulator", {.acc = TOLCAL_F16}, looks_narrow, 6},
    {TOLCAL_CAUSE_ACCUMULATOR, "a bf16 accumulator", {.acc = TOLCAL_BF16}, looks_narrow, 6},
};

static void try_assumptions(const failure_evidence *e, full_report *r)
{
    bool fits[COUNT_OF(assumptions)];
    for (int i = 0; i < COUNT_OF(assumptions); i++) {
        const assumption *const a = &assumptions[i];
        fits[i] = a->fits(e, &a->change);
        if (fits[i] && !(r->public.causes & a->cause) && passes_under(e, &a->change, a->shortfall))
            tolcal_add_hint(r, a->cause, &a->change, "%s", a->text);
    }
    for (int j = 1; j < COUNT_OF(assumptions) && !r->hint_count; j++)
        for (int i = 0; i < j && !r->hint_count; i++) {
            const assumption *const a = &assumptions[i];
            const assumption *const b = &assumptions[j];
            tolcal_spec both = a->change;
            merge(&both, &b->change);
            if (fits[i] && fits[j] && a->cause != b->cause &&
                passes_under(e, &both, fmin(a->shortfall, b->shortfall)))
                tolcal_add_hint(r, a->cause | b->cause, &both, "%s, with %s", a->text, b->text);
        }
}

/* ---- Suspects that can be replayed ---- */

static void convict(const failure_evidence *e, suspect kernel, uint64_t cause, tolcal_spec change,
                    const char *text, full_report *r)
{
    if (r->hint_count)
        return;
    suspect unfused = kernel;
    unfused.rounds_products = kernel.acc != 0 && e->subject->spec.op == TOLCAL_DOT;
    bool (*const made)(const replay *, suspect) =
        change.reference ? tolcal_made_expected : tolcal_made_actual;
    if ((made(&e->replay, kernel) || (unfused.rounds_products && made(&e->replay, unfused))) &&
        passes_under(e, &change, 0))
        tolcal_add_hint(r, cause, &change, "%s", text);
}

static void try_narrow_suspects(const failure_evidence *e, tolcal_dtype half, tolcal_order serial,
                                full_report *r)
{
    static const int splits[] = {2, 3, 4, 5, 6, 7, 8, 12, 16, 32};
    const char *const accumulator =
        half == TOLCAL_F16 ? "an f16 accumulator" : "a bf16 accumulator";
    const char *const partials =
        half == TOLCAL_F16 ? "partial sums in f16" : "partial sums in bf16";
    convict(e, (suspect){.acc = half}, TOLCAL_CAUSE_ACCUMULATOR,
            (tolcal_spec){.acc = half, .order = serial}, accumulator, r);
    for (int narrowly = 0; narrowly < 2; narrowly++)
        convict(e, (suspect){.acc = half, .lanes = 32, .joins_narrowly = narrowly},
                TOLCAL_CAUSE_ACCUMULATOR, (tolcal_spec){.acc = half}, accumulator, r);
    for (int i = 0; i < COUNT_OF(splits); i++)
        for (slicing_rule slicing = SLICES_EVEN; slicing < SLICINGS; slicing++)
            convict(e, (suspect){.partial = half, .split_k = splits[i], .slicing = slicing},
                    TOLCAL_CAUSE_PARTIALS, (tolcal_spec){.partial = half, .split_k = splits[i]},
                    partials, r);
}

static void try_replays(const failure_evidence *e, full_report *r)
{
    const tolcal_spec *const s = &e->subject->spec;
    const suspect loop = {.acc = s->acc};
    const tolcal_order serial = s->order == TOLCAL_SERIAL ? TOLCAL_ORDER_DEFAULT : TOLCAL_SERIAL;
    convict(e, loop, TOLCAL_CAUSE_REFERENCE,
            (tolcal_spec){.reference = TOLCAL_PEER, .reference_order = TOLCAL_SERIAL},
            "an inexact reference, made by a plain loop", r);
    if (serial)
        convict(e, loop, TOLCAL_CAUSE_ORDER, (tolcal_spec){.order = serial},
                "a serial order of addition", r);
    for (input_cut cut = INPUTS_ROUNDED; cut <= INPUTS_TRUNCATED && s->dtype == TOLCAL_F32; cut++)
        convict(e, (suspect){.tf32 = cut}, TOLCAL_CAUSE_TF32, (tolcal_spec){.dtype = TOLCAL_TF32},
                "inputs cut to TF32", r);
    try_narrow_suspects(e, TOLCAL_F16, serial, r);
    try_narrow_suspects(e, TOLCAL_BF16, serial, r);
}

static void note_what_advice_hides(const failure_evidence *e, full_report *r)
{
    for (hint *h = r->hints; h < r->hints + r->hint_count; h++) {
        comparison c;
        scan again;
        if (h->has_change && !h->change.out && scan_under(e, &h->change, true, &c, &again))
            h->hides = tolcal_resolution_of(&again, &c, false);
    }
}

/* The surest evidence comes first. */
void tolcal_diagnose_op(const subject *s, full_report *r)
{
    failure_evidence e = {.subject = s,
                          .terms = ((const allowances *)s->comparison.context)->terms};
    tolcal_sample_pairs(&s->comparison, &e.pairs);
    /* A fast function may be good to 11 bits and no more, just as if it had been rounded to f16. */
    if (!s->has_sums && s->spec.out == TOLCAL_F32)
        try_assumptions(&e, r);
    if (tolcal_blame_cast(s, &e.pairs, s->spec.op == TOLCAL_MEAN ? (double)s->spec.n : 1, r)) {
        note_what_advice_hides(&e, r);
        return;
    }
    tolcal_prepare_replay(&s->comparison, &s->spec, e.terms, &e.replay);
    if (e.replay.count && s->has_sums)
        try_replays(&e, r);
    /* Among outputs that repeat, any error looks like a gain. */
    if (!r->hint_count && (outputs_repeat(&e, NULL) || !tolcal_blame_gain(s, &e.pairs, r)))
        try_assumptions(&e, r);
    if (!r->hint_count)
        tolcal_blame_rounding(s, &e.pairs, r);
    note_what_advice_hides(&e, r);
    free(e.replay.a);
}
