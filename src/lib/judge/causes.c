/* Naming the cause of a computation's errors. A cast that it lacks, or TF32, is found by making
 * that cut and seeing the same errors appear. Other words must let the check pass, and predict
 * errors about as large as those seen. */
#include "lib/judge/causes.h"

#include "lib/check/faults.h"

#define MOST_SITES 64
/* Each takes whole evaluations, so only this many outputs get one: time stays linear in them. */
#define MOST_DIAGNOSES 4
#define LARGEST_CAST_ERROR 64 /* in roundings of the result; past it no cast is looked for */
#define SHORTFALL 8           /* the errors may be this many times below the predicted ones */
/* And this much further below them once each row's factor is taken out. A bug in a denominator or a
 * variance leaves nothing else, whereas rounding does. */
#define UNSHARED_SHORTFALL 8
#define MOSTLY_ALIKE 0.5 /* as a correlation */
#define ALL_BUT_SAME 0.99

/* How well a replay's errors match the kernel's: their correlation, or 0 if that could be chance or
 * their sizes differ. */
static double likeness(const spread *s, const view *replay)
{
    const number_format *const out = format_of(s->spec.out);
    double seen = 0;
    double made = 0;
    double both = 0;
    double weighed = 0;
    for (int64_t first = 0; first < replay->count; first += CHUNK) {
        double values[3][CHUNK];
        const int count = (int)min_i64(replay->count - first, CHUNK);
        tolcal_read(&s->actual, first, count, values[0]);
        tolcal_read(replay, first, count, values[1]);
        tolcal_read(&s->reference, first, count, values[2]);
        for (int i = 0; i < count; i++) {
            /* The last rounding is common to every suspect, and so is no evidence. */
            const double nearest = round_to(out, values[2][i]);
            const double x = values[0][i] - nearest;
            const double y = round_to(out, values[1][i]) - nearest;
            const double variance =
                s->squares[first + i] / s->reruns + tolcal_rounding_variance(s, nearest);
            if (!(variance > 0 && isfinite(x + y + variance)))
                continue;
            seen += x * x / variance;
            made += y * y / variance;
            both += x * y / variance;
            weighed += x != 0;
        }
    }
    const double correlation = both / sqrt(seen * made);
    const bool as_large = made > seen / 2 && made < seen * 2;
    return as_large && correlation > fmin(4 / sqrt(weighed), ALL_BUT_SAME) ? correlation : 0;
}

/* False if the computation has no such site. */
static bool try_replay(experiment *e, size_t output, tolcal_trial *trial, double *match)
{
    view replay;
    if (tolcal_try(e, trial) || !*trial->text || tolcal_tried_value(e, output, &replay))
        return false;
    *match = likeness(&e->spreads[output], &replay);
    return true;
}

static void try_casts(experiment *e, size_t output, tolcal_dtype narrow, full_report *r)
{
    char best_site[TOLCAL_MESSAGE_SIZE] = "";
    double best = 0;
    for (int site = 0; site < MOST_SITES && best < ALL_BUT_SAME; site++) {
        tolcal_trial trial = {.kind = TOLCAL_TRIAL_REPLAY, .site = site, .narrow = narrow};
        double match = 0;
        if (!try_replay(e, output, &trial, &match))
            break;
        if (match > best)
            memcpy(best_site, trial.text, sizeof best_site);
        best = fmax(best, match);
    }
    if (best <= MOSTLY_ALIKE)
        return;
    tolcal_add_hint(r, TOLCAL_CAUSE_EXTRA_ROUNDING, NULL,
                    "one extra rounding, which the reference lacks: a cast to %s of %.100s",
                    dtype_name(narrow), best_site);
    r->public.causes |= TOLCAL_CAUSE_EXTRA_ROUNDING;
}

/* A kernel may scale some factors before it cuts them, so that only a part of its errors can be
 * repeated. Truncation's are mostly a shrinking that many a bug has too, and must match closely. */
static bool bears_tf32_signature(experiment *e, size_t output)
{
    static const double least_likeness[] = {0.3, 0.85}; /* if they are rounded; truncated */
    for (int site = 0; site < COUNT_OF(least_likeness); site++) {
        tolcal_trial trial = {.kind = TOLCAL_TRIAL_REPLAY, .site = site, .narrow = TOLCAL_TF32};
        double match = 0;
        if (!try_replay(e, output, &trial, &match))
            return false;
        if (match > least_likeness[site])
            return true;
    }
    return false;
}

static const struct {
    uint64_t cause, needs;
    const char *text;
    tolcal_spec change;
    double largest; /* the relative RMS error past which it is not worth a try */
} other_words[] = {
    {TOLCAL_CAUSE_TF32, TOLCAL_HAS_F32_PRODUCT, "inputs cut to TF32", {.dtype = TOLCAL_TF32}, 1e-2},
    {TOLCAL_CAUSE_ORDER,
     TOLCAL_HAS_SUM,
     "a serial order of addition",
     {.order = TOLCAL_SERIAL},
     5e-4},
    {TOLCAL_CAUSE_TENSOR, TOLCAL_HAS_NARROW_PRODUCT, "tensor cores", {.unit = TOLCAL_TENSOR}, 5e-4},
    {TOLCAL_CAUSE_APPROX,
     TOLCAL_HAS_FUNCTION,
     "fast-math functions",
     {.unit = TOLCAL_APPROX},
     5e-4},
};

static bool is_as_predicted(const joint_result *joint)
{
    return joint->level * SHORTFALL >= 1 &&
           joint->unshared_level * UNSHARED_SHORTFALL >= joint->level;
}

static bool explains(experiment *e, size_t output, const tolcal_spec *change)
{
    experiment other = {.computation = e->computation, .options = e->options, .words = e->words};
    tolcal_spec *const words = &other.words;
    if ((change->order && change->order == words->order) ||
        (change->dtype && change->dtype == words->dtype) ||
        (change->unit && e->spreads[output].spec.unit != TOLCAL_FMA))
        return false;
    const bool is_replayed = change->dtype == TOLCAL_TF32;
    if (is_replayed && !bears_tf32_signature(e, output))
        return false;
    words->order = change->order ? change->order : words->order;
    words->unit = change->unit ? change->unit : words->unit;
    words->dtype = change->dtype ? change->dtype : words->dtype;
    joint_result joint;
    spread *const s = tolcal_run_experiment(&other) ? NULL : &other.spreads[output];
    const bool fits = s && tolcal_is_quiet(s, s->reruns, e->options->equal_nan, &joint) &&
                      (is_replayed || is_as_predicted(&joint));
    tolcal_free_experiment(&other);
    return fits;
}

static void try_evaluations(experiment *e, size_t output, const subject *s, full_report *r)
{
    static const tolcal_dtype halves[] = {TOLCAL_F16, TOLCAL_BF16};
    const double error = sqrt(r->scan.squares / r->scan.size_squares);
    const bool is_half = format_of(s->spec.out)->bytes == 2;
    for (int i = 0; i < COUNT_OF(halves) && !r->hint_count; i++) {
        const double u = unit_roundoff(format_of(halves[i]));
        if ((!is_half || halves[i] == s->spec.out) && error < LARGEST_CAST_ERROR * u &&
            error > u / LARGEST_CAST_ERROR)
            try_casts(e, output, halves[i], r);
    }
    /* TF32 has f16's precision, so a replay may take one for the other. */
    bool tried = false;
    for (int i = 0; i < COUNT_OF(other_words); i++) {
        if (!(e->has & other_words[i].needs) || error > other_words[i].largest ||
            r->public.causes & ~(uint64_t)TOLCAL_CAUSE_EXTRA_ROUNDING)
            continue;
        tried = true;
        if (explains(e, output, &other_words[i].change))
            tolcal_add_hint(r, other_words[i].cause, &other_words[i].change, "%s",
                            other_words[i].text);
    }
    if (tried && output + 1 < e->computation->output_count)
        tolcal_try(e, &(tolcal_trial){.kind = TOLCAL_TRIAL_REFERENCE});
}

void tolcal_diagnose_reruns(experiment *e, size_t output, const subject *s, full_report *r)
{
    pairs sample;
    tolcal_sample_pairs(&s->comparison, &sample);
    if (!e->spreads[output].reruns || tolcal_blame_cast(s, &sample, 1, r) ||
        tolcal_blame_gain(s, &sample, r))
        return;
    r->is_undiagnosed = e->diagnoses++ >= MOST_DIAGNOSES;
    if (r->is_undiagnosed)
        return;
    try_evaluations(e, output, s, r);
    if (!r->hint_count)
        tolcal_blame_rounding(s, &sample, r);
}
