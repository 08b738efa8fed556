/* Judging a comparison: pass or fail, what looks wrong anyway, and what a pass proves. */
#include "lib/check/verdict.h"

#include <stdlib.h>

#include "core/spec.h"
#include "lib/library.h"

/* An RMS error varies by 1.5 with where results lie in their binades; this is twice that. */
#define HIGH_RMS_FACTOR 3
#define CHANCE_DEVIATIONS 6 /* a normal sum goes further once in 5e8 */

/* The most that correct outputs' signed errors add up to, if their squares add up to that. */
static double largest_lean(const scan *s, double squares)
{
    return 2 * s->noise.bias + CHANCE_DEVIATIONS * sqrt(fmax(s->noise.variance, squares));
}

uint64_t tolcal_oddities(const scan *s, const comparison *c)
{
    uint64_t notes = s->misrounded ? TOLCAL_MISROUNDED : 0;
    if (c->actual.count < FEWEST_FOR_STATISTICS || s->squares == 0)
        return notes;
    if (rms_exceeds(s, HIGH_RMS_FACTOR))
        notes |= TOLCAL_HIGH_RMS;
    if ((s->misrounded || !c->rounding_is_checked) &&
        fabs(s->outwards) > largest_lean(s, s->squares))
        notes |= TOLCAL_BIASED;
    return notes;
}

/* An output that is allowed no error still hides one of under half a step, which is rounded away.
 * That is at least half a unit roundoff of its value. */
static double rounded_away(const comparison *c)
{
    return is_float(c->out) ? unit_roundoff(format_of(c->out)) / 2 : 0;
}

/* The squares of such errors add up to f^2 times those of the expected values, and the errors
 * themselves to f times their magnitudes. */
double tolcal_resolution_of(const scan *s, const comparison *c, bool strict)
{
    if (!strict)
        return fmax(1 / s->sharpest, rounded_away(c));
    double least = fmax(1 / s->sharpest_by_steps, rounded_away(c));
    if (c->actual.count < FEWEST_FOR_STATISTICS || s->sizes == 0)
        return least;
    least = fmin(least, HIGH_RMS_FACTOR * sqrt(s->noise.variance / s->size_squares));
    const double beyond_chance = s->sizes - CHANCE_DEVIATIONS * sqrt(s->size_squares);
    if (!c->rounding_is_checked && beyond_chance > 0)
        least = fmin(least, fmax(largest_lean(s, 0) / s->sizes, 2 * s->noise.bias / beyond_chance));
    return least;
}

/* The RMS of a sample, but for its largest value. */
static double typical_size(const view *expected)
{
    double values[CHUNK];
    const int count = tolcal_read_sample(expected, values);
    int largest = 0;
    for (int i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            values[i] = 0;
        if (fabs(values[i]) > fabs(values[largest]))
            largest = i;
    }
    if (count >= FEWEST_FOR_STATISTICS)
        values[largest] = 0;
    const view sample = tolcal_contiguous(values, TOLCAL_F64, 1, &(int64_t){count});
    return tolcal_rms_of(&sample, 0, count);
}

/* Whether the failures share a row or column, and all other outputs are as good as expected. */
static bool is_confined(const subject *s, const scan *found)
{
    comparison rest = s->comparison;
    for (int axis = 0; axis < rest.actual.array.rank; axis++)
        if (rest.actual.array.shape[axis] > 1 && found->lowest[axis] == found->highest[axis])
            rest.skipped_axes |= 1U << axis;
    if (!rest.skipped_axes)
        return false;
    scan others;
    memcpy(rest.skipped_index, found->lowest, sizeof rest.skipped_index);
    tolcal_scan(&rest, &others);
    return !rms_exceeds(&others, 2);
}

static bool is_worth_diagnosing(const subject *s, const scan *found)
{
    /* Zeros have errors as large as the values; so does, to within a hundredth, a sum that stalled
     * in its first hundredth. Past that nothing is left to go by. */
    const bool no_better_than_zeros = !(found->squares < 0.99 * found->size_squares);
    if (no_better_than_zeros || found->misplaced || found->unjudged || is_set_by_hand(&s->spec) ||
        !is_float(s->spec.out))
        return false;
    return !found->failures || is_marginal(found) || !is_confined(s, found);
}

static void copy_figures(const scan *found, tolcal_report *p)
{
    const double count = (double)max_i64(p->count, 1);
    p->failures = found->failures;
    p->actual_nans = found->nans[0];
    p->expected_nans = found->nans[1];
    p->actual_infinities = found->infinities[0];
    p->expected_infinities = found->infinities[1];
    p->max_error = found->max_error;
    p->max_ulps = found->max_ulps;
    p->rms_error = sqrt(found->squares / count);
    p->mean_error = found->outwards / count;
    p->headroom = found->worst_count ? 1 / found->worst[0].ratio : INFINITY;
    p->wide_outputs = found->wide;
    p->relative_error = found->squares > 0 ? sqrt(found->squares / found->size_squares) : 0;
}

/* A 16-bit output often uses all of the half step that it is allowed, and is in no danger. */
static double headroom_beyond_rounding(const comparison *c)
{
    const number_format *const out = format_of(c->out);
    const double half_steps = is_float(c->out) ? 1 + c->inexact_reference : 0;
    double headroom = INFINITY;
    for (int64_t first = 0; first < c->actual.count; first += CHUNK) {
        double actual[CHUNK];
        const int count = (int)min_i64(c->actual.count - first, CHUNK);
        tolcal_read(&c->actual, first, count, actual);
        for (int i = 0; i < count; i++) {
            const double expected = c->kept_expected[first + i];
            const double rounding = half_steps * step_at(out, actual[i]) / 2;
            const double beyond = fabs(actual[i] - expected) - rounding;
            const double room = c->kept_allowances[first + i] - rounding;
            if (beyond > 0 && beyond < INFINITY && room < headroom * beyond)
                headroom = larger(room, 0) / beyond;
        }
    }
    return headroom;
}

void tolcal_judge(subject *s, full_report *r)
{
    const scan *const found = &r->scan;
    tolcal_report *const p = &r->public;
    p->count = s->comparison.actual.count;
    s->comparison.typical = typical_size(&s->comparison.expected);
    comparison first = s->comparison;
    if (s->options->keep_arrays) {
        r->arrays = malloc((2 * (size_t)p->count + 1) * sizeof *r->arrays);
        r->text.failed |= !r->arrays;
        p->reference = first.kept_expected = r->arrays;
        p->allowances = first.kept_allowances = r->arrays ? r->arrays + p->count : NULL;
    }
    tolcal_scan(&first, &r->scan);
    copy_figures(found, p);

    const bool tests_whole = !s->spec.worst_case && is_float(s->spec.out);
    const bool strict = tests_whole && is_strict(s->options);
    double by_whole = INFINITY;
    uint64_t odd = 0;
    if (tests_whole && !found->failures)
        odd = s->test_whole ? s->test_whole(s, r, &by_whole) : tolcal_oddities(found, &first);
    p->single_resolution = fmax(found->coarsest, 2 * rounded_away(&first));
    p->noise_headroom = first.kept_allowances ? headroom_beyond_rounding(&first) : NAN;
    p->resolution = tolcal_resolution_of(found, &first, strict && !s->test_whole);
    if (strict)
        p->resolution = fmin(p->resolution, by_whole);
    p->notes |= odd;
    if (p->count && !found->unlike_zero)
        p->notes |= TOLCAL_ZEROS_PASS;
    if (found->wide)
        p->notes |= TOLCAL_TOO_WIDE;
    p->status = found->failures || (odd && is_strict(s->options)) ? TOLCAL_MISMATCH : TOLCAL_OK;
    r->is_diagnosed = (found->failures || odd) && s->diagnose && s->options->cause_budget >= 0 &&
                      is_worth_diagnosing(s, found);
    if (r->is_diagnosed)
        s->diagnose(s, r);
}

void tolcal_add_hint(full_report *r, uint64_t cause, const tolcal_spec *change, const char *format,
                     ...)
{
    for (int i = 0; i < r->hint_count; i++)
        if (r->hints[i].cause == cause)
            return;
    if (r->hint_count == MAX_HINTS)
        return;
    hint *const h = &r->hints[r->hint_count++];
    va_list arguments;
    va_start(arguments, format);
    tolcal_format(h->text, sizeof h->text, format, arguments);
    va_end(arguments);
    h->cause = cause;
    if (change) {
        h->has_change = true;
        h->change = *change;
        h->hides = change->out ? unit_roundoff(format_of(change->out)) : NAN;
        r->public.causes |= cause;
    }
    r->public.likeliest = r->hints[0].cause;
}
