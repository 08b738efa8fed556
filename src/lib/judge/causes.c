/* Naming the cause of a computation's errors. That other words let the check pass proves nothing,
 * since a small bug fits inside them too. So a cut to a narrower type is found by making that cut
 * and seeing the same errors appear. A cause that cannot be replayed must predict errors of the
 * size and the shape of those seen. Nothing here changes a verdict. */
#include "lib/judge/causes.h"

#include "lib/check/faults.h"
#include "lib/judge/signatures.h"
#include "lib/library.h"

/* The budget, in reruns. A pass is a reference and 8 reruns, and a failure may take three times
 * that. A replay evaluates every op in double, where a rerun skips what does not vary and may use
 * f32. */
#define PASS_COST (INT64_C(1) + KEPT_RERUNS)
#define REPLAY_COST 3
#define FREE_VALUES (INT64_C(1) << 26) /* so many take about a tenth of a second */
#define LARGEST_BUDGET 512

/* In unit roundoffs. Past it, and below its inverse, no cast is tried. */
#define LARGEST_CAST_ERROR 64
/* A curve is that of the worst kernel and data of its kind, so errors may be this many times below
 * the predicted ones. They may be as far below again once each row's gain is taken out: a bug in a
 * denominator or a variance leaves nothing else, whereas rounding does. */
#define SHORTFALL 8
#define MOSTLY_ALIKE 0.7 /* as a correlation: the suspect accounts for half of the squares */

typedef struct {
    experiment *experiment;
    size_t output;
    const subject *subject;
    full_report *report;
    int64_t budget;
} cause_search;

static int64_t budget_of(const experiment *e)
{
    if (e->options->cause_budget)
        return e->options->cause_budget;
    int64_t cost = e->cost;
    for (size_t i = 0; !e->cost && i < e->computation->output_count; i++)
        cost += 64 * e->spreads[i].actual.count;
    /* A driver may play 8 reruns at once, and then a few more cost as much as another pass. */
    const int passes = e->spreads[0].reruns > KEPT_RERUNS ? 2 : 1;
    const int64_t in_three_passes = (3 - passes) * PASS_COST;
    return max_i64(in_three_passes, min_i64(FREE_VALUES / max_i64(cost, 1), LARGEST_BUDGET));
}

static bool afford(cause_search *s, int64_t cost)
{
    if (s->experiment->spent + cost > s->budget) {
        s->report->is_out_of_budget = true;
        return false;
    }
    s->experiment->spent += cost;
    return true;
}

/* False if the computation has no such site, or the budget is spent. */
static bool try_replay(cause_search *s, tolcal_trial *trial, double *likeness)
{
    experiment *const e = s->experiment;
    view replay;
    trial->kind = TOLCAL_TRIAL_REPLAY;
    if (!afford(s, REPLAY_COST))
        return false;
    /* A computation keeps what it found under the last words that it was given. */
    if (e->has_tried_other_words)
        tolcal_try(e, &(tolcal_trial){.kind = TOLCAL_TRIAL_REFERENCE});
    e->has_tried_other_words = false;
    if (tolcal_try(e, trial) || !*trial->text || tolcal_tried_value(e, s->output, &replay)) {
        e->spent -= REPLAY_COST;
        return false;
    }
    *likeness = tolcal_likeness(&e->spreads[s->output], &replay);
    return true;
}

/* ---- Other words ---- */

static tolcal_spec with_change(tolcal_spec words, const tolcal_spec *change)
{
    if (change->order)
        words.order = change->order;
    if (change->unit)
        words.unit = change->unit;
    if (change->dtype)
        words.dtype = change->dtype;
    if (change->acc)
        words.acc = change->acc;
    if (change->partial) {
        words.partial = change->partial;
        words.split_k = change->split_k;
    }
    return words;
}

static bool is_as_predicted(const spread *s, const aggregate_result *aggregate)
{
    return aggregate->level * SHORTFALL >= 1 &&
           aggregate->level_without_gains * SHORTFALL >= aggregate->level &&
           !tolcal_errors_follow_values(s);
}

/* Adds the hint if the check passes under the change; and unless a replay has proven the cause,
 * only if the errors are those that it predicts. */
static bool try_words(cause_search *s, uint64_t cause, const tolcal_spec *change, bool is_proven,
                      const char *text)
{
    experiment *const e = s->experiment;
    if (!is_proven && !afford(s, PASS_COST))
        return false;
    experiment other = {.computation = e->computation,
                        .options = e->options,
                        .words = with_change(e->words, change)};
    aggregate_result aggregate;
    spread *const own = tolcal_run_experiment(&other) ? NULL : &other.spreads[s->output];
    const bool fits = own && tolcal_is_quiet(own, own->reruns, e->options->equal_nan, &aggregate) &&
                      (is_proven || is_as_predicted(own, &aggregate));
    if (fits) {
        scan found;
        const comparison c = tolcal_compare_spread(own, own->reruns, e->options->equal_nan);
        tolcal_scan(&c, &found);
        tolcal_add_hint(s->report, cause, change, "%s", text);
        s->report->hints[s->report->hint_count - 1].hides =
            fmin(tolcal_resolution_of(&found, &c, false),
                 is_strict(e->options) ? aggregate.resolution : INFINITY);
    }
    tolcal_free_experiment(&other);
    e->has_tried_other_words = true;
    return fits;
}

/* A cause that a replay has shown is named even if no words allow for it. */
static void name_proven(cause_search *s, uint64_t cause, const tolcal_spec *change,
                        const char *text)
{
    if (change && try_words(s, cause, change, true, text))
        return;
    tolcal_add_hint(s->report, cause, NULL, "%s", text);
    s->report->public.causes |= cause;
}

/* ---- 16-bit values on the way ---- */

/* The likeliest first. cuBLAS splits a long product in a few parts, and a kernel's own loop takes a
 * tile of 16 to 128 terms at a time. */
static const tolcal_trial narrow_sums[] = {
    {.split_k = 2},
    {.split_k = 4},
    {.split_k = 4, .rounds_total = true},
    {.block = 32},
    {.block = 64},
    {.block = 16},
    {.split_k = 8},
    {.split_k = 8, .rounds_total = true},
    {.block = 128},
    {.split_k = 3},
    {.split_k = 16},
    {.split_k = 16, .rounds_total = true},
    {.block = 1},
};

typedef struct {
    tolcal_trial trial;
    double likeness;
} best_replay;

static bool try_suspect(cause_search *s, tolcal_trial trial, best_replay *best)
{
    double likeness = 0;
    if (best->likeness >= ALL_BUT_SAME || !try_replay(s, &trial, &likeness))
        return false;
    if (likeness > best->likeness)
        *best = (best_replay){trial, likeness};
    return true;
}

static tolcal_spec narrow_accumulator(const cause_search *s, tolcal_dtype narrow)
{
    const bool leaves_cores = is_tensor(s->experiment->spreads[s->output].spec.unit);
    return (tolcal_spec){.acc = narrow, .unit = leaves_cores ? TOLCAL_FMA : TOLCAL_UNIT_DEFAULT};
}

static void name_suspect(cause_search *s, const tolcal_trial *trial)
{
    const tolcal_dtype narrow = trial->narrow;
    char text[HINT_SIZE];
    if (trial->block) {
        const tolcal_spec change = narrow_accumulator(s, narrow);
        snprintf(text, sizeof text, "an accumulator in %s", dtype_name(narrow));
        name_proven(s, TOLCAL_CAUSE_ACCUMULATOR, &change, text);
    } else if (trial->split_k) {
        snprintf(text, sizeof text, "partial sums in %s", dtype_name(narrow));
        name_proven(s, TOLCAL_CAUSE_PARTIALS,
                    &(tolcal_spec){.partial = narrow, .split_k = trial->split_k}, text);
    } else {
        snprintf(text, sizeof text,
                 "one extra rounding, which the reference lacks: a cast to %s of %.120s",
                 dtype_name(narrow), trial->text);
        name_proven(s, TOLCAL_CAUSE_EXTRA_ROUNDING, NULL, text);
    }
}

/* Casts and narrow sums take turns, so that a small budget has the likeliest of both. */
static void try_narrow_values(cause_search *s, tolcal_dtype narrow)
{
    const bool has_sums = s->experiment->has & TOLCAL_HAS_SUM;
    best_replay best = {0};
    bool has_site = true;
    for (int i = 0; has_site || i < COUNT_OF(narrow_sums); i++) {
        has_site = has_site && try_suspect(s, (tolcal_trial){.site = i, .narrow = narrow}, &best);
        if (has_sums && i < COUNT_OF(narrow_sums)) {
            tolcal_trial trial = narrow_sums[i];
            trial.site = INT32_MAX;
            trial.narrow = narrow;
            trial.rounds_total |= trial.block > 0;
            try_suspect(s, trial, &best);
        }
    }
    if (best.likeness > MOSTLY_ALIKE)
        name_suspect(s, &best.trial);
}

/* The grid of 16-bit parts shows where they cancel, in the outputs that are a few errors from 0. */
static bool lies_on_a_grid(const cause_search *s)
{
    const comparison *const c = &s->subject->comparison;
    const double largest = 8 * s->report->public.rms_error;
    pairs small = {0};
    for (int64_t first = 0; first < c->actual.count && small.count < CHUNK; first += CHUNK) {
        double actual[CHUNK];
        double expected[CHUNK];
        const int count = (int)min_i64(c->actual.count - first, CHUNK);
        tolcal_read(&c->actual, first, count, actual);
        tolcal_read(&c->expected, first, count, expected);
        for (int i = 0; i < count && small.count < CHUNK; i++)
            if (fabs(expected[i]) < largest && isfinite(actual[i])) {
                small.actual[small.count] = actual[i];
                small.expected[small.count++] = expected[i];
            }
    }
    return tolcal_end_in_zeros(s->subject, &small, 1);
}

/* A library may split a product where no replay does. If the product is the output, its results lie
 * on the grid of the parts, which is as good as a replay. */
static void try_unknown_split(cause_search *s, tolcal_dtype narrow)
{
    char text[HINT_SIZE];
    snprintf(text, sizeof text, "partial sums in %s", dtype_name(narrow));
    for (int64_t parts = 4; parts <= 16; parts *= 4) {
        const tolcal_spec split = {.partial = narrow, .split_k = parts};
        if (!afford(s, PASS_COST) || try_words(s, TOLCAL_CAUSE_PARTIALS, &split, true, text))
            return;
    }
    const tolcal_spec change = narrow_accumulator(s, narrow);
    snprintf(text, sizeof text, "an accumulator in %s", dtype_name(narrow));
    if (afford(s, PASS_COST))
        try_words(s, TOLCAL_CAUSE_ACCUMULATOR, &change, true, text);
}

/* ---- Errors of f32's size, or of TF32's ---- */

/* A kernel may scale one factor before it cuts it, so that only the other's errors, a tenth to a
 * half of the squares, can be repeated. Truncation's are mostly a shrinking that many a bug has
 * too, and must match closely. */
static void try_tf32(cause_search *s)
{
    static const double least_likeness[] = {0.3, 0.85}; /* if they are rounded; truncated */
    for (int site = 0; site < COUNT_OF(least_likeness); site++) {
        double likeness = 0;
        if (!try_replay(s, &(tolcal_trial){.site = site, .narrow = TOLCAL_TF32}, &likeness))
            return;
        if (likeness > least_likeness[site]) {
            try_words(s, TOLCAL_CAUSE_TF32, &(tolcal_spec){.dtype = TOLCAL_TF32}, true,
                      "inputs cut to TF32");
            return;
        }
    }
}

static void try_f32_arithmetic(cause_search *s)
{
    static const struct {
        uint64_t cause, needs;
        const char *text;
        tolcal_spec change;
    } others[] = {
        {TOLCAL_CAUSE_ORDER,
         TOLCAL_HAS_SUM,
         "a serial order of addition",
         {.order = TOLCAL_SERIAL}},
        {TOLCAL_CAUSE_TENSOR, TOLCAL_HAS_NARROW_PRODUCT, "tensor cores", {.unit = TOLCAL_TENSOR}},
        {TOLCAL_CAUSE_APPROX, TOLCAL_HAS_FUNCTION, "fast-math functions", {.unit = TOLCAL_APPROX}},
    };
    const experiment *const e = s->experiment;
    for (int i = 0; i < COUNT_OF(others); i++) {
        const tolcal_spec *const change = &others[i].change;
        const bool is_assumed = change->order ? change->order == e->words.order
                                              : e->spreads[s->output].spec.unit != TOLCAL_FMA;
        if (e->has & others[i].needs && !is_assumed &&
            try_words(s, others[i].cause, change, false, others[i].text))
            return;
    }
}

static bool is_about_as_large(double error, tolcal_dtype dtype)
{
    const double u = unit_roundoff(format_of(dtype));
    return error < LARGEST_CAST_ERROR * u && error > u / LARGEST_CAST_ERROR;
}

static void try_evaluations(cause_search *s)
{
    const experiment *const e = s->experiment;
    const full_report *const r = s->report;
    const double error = r->public.relative_error;
    const tolcal_dtype out = s->subject->spec.out;
    if (e->has & TOLCAL_HAS_F32_PRODUCT && e->words.dtype != TOLCAL_TF32 &&
        error < LARGEST_CAST_ERROR * unit_roundoff(format_of(TOLCAL_TF32)))
        try_tf32(s);
    /* TF32 has f16's precision, so a replay may take one for the other, and both may be named. */
    const int named = r->hint_count;
    const bool is_nearer_bf16 = error > 2 * unit_roundoff(format_of(TOLCAL_F16));
    const tolcal_dtype halves[] = {is_nearer_bf16 ? TOLCAL_BF16 : TOLCAL_F16,
                                   is_nearer_bf16 ? TOLCAL_F16 : TOLCAL_BF16};
    const bool is_random = !tolcal_errors_follow_values(&e->spreads[s->output]);
    for (int i = 0; i < COUNT_OF(halves) && r->hint_count == named; i++) {
        const bool is_other_half = format_of(out)->bytes == 2 && out != halves[i];
        if (is_other_half || !is_about_as_large(error, halves[i]))
            continue;
        const bool is_on_a_grid = is_random && e->has & TOLCAL_HAS_SUM && lies_on_a_grid(s);
        const bool is_cheap = s->budget > 2 * PASS_COST;
        if (is_cheap || (is_random && !is_on_a_grid))
            try_narrow_values(s, halves[i]);
        if (is_on_a_grid && !r->hint_count)
            try_unknown_split(s, halves[i]);
    }
    /* The largest error of these is that of a fast tanh, with 11 bits. */
    if (!r->hint_count && error < unit_roundoff(format_of(TOLCAL_F16)))
        try_f32_arithmetic(s);
}

void tolcal_diagnose_reruns(experiment *e, size_t output, const subject *judged, full_report *r)
{
    cause_search s = {.experiment = e, .output = output, .subject = judged, .report = r};
    pairs sample;
    tolcal_sample_pairs(&judged->comparison, &sample);
    if (!e->spreads[output].reruns || tolcal_blame_cast(judged, &sample, 1, r) ||
        tolcal_blame_gain(judged, &sample, r))
        return;
    s.budget = budget_of(e);
    try_evaluations(&s);
}
