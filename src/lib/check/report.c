/* A report as text and as JSON, and its lifetime. */
#include "lib/check/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/bound.h"
#include "core/spec.h"
#include "lib/check/advice.h"
#include "lib/describe.h"

static const char *const scale_sources[][2] = {
    [TOLCAL_SCALE_UNUSED] = {"unused", NULL},
    [TOLCAL_SCALE_GIVEN] = {"given", "The scale was given."},
    [TOLCAL_SCALE_MEASURED] = {"measured",
                               "The terms were measured from the inputs, for each output."},
    [TOLCAL_SCALE_ESTIMATED] = {"estimated", "The scale was estimated from the expected values."},
    [TOLCAL_SCALE_ASSUMED] = {"assumed", "The scale was assumed to be 1."},
};

static const char *axis_name(int rank, int axis)
{
    if (rank == 1)
        return "output";
    return axis == rank - 1 ? "column" : (axis == rank - 2 ? "row" : "batch");
}

/* "in the last column", "in rows 0 to 31", "everywhere" */
static void put_location(text_buffer *t, const view *shape, const scan *s)
{
    const int rank = shape->array.rank;
    const size_t start = t->length;
    if (is_marginal(s)) {
        tolcal_put(t, "marginal, so their place says nothing");
        return;
    }
    for (int axis = 0; axis < rank; axis++) {
        const int64_t extent = shape->array.shape[axis];
        const int64_t span = s->highest[axis] - s->lowest[axis] + 1;
        const char *const name = axis_name(rank, axis);
        /* One output is in the last column once in so many, by chance alone. */
        const bool at_end = s->highest[axis] == extent - 1 && s->failures > 2;
        if (extent == 1 || (span > 1 && (2 * span > extent || s->failures < min_i64(span, 8))))
            continue;
        tolcal_put(t, t->length == start ? "in " : ", ");
        if (span == 1 && at_end)
            tolcal_put(t, "the last %s", name);
        else if (span == 1)
            tolcal_put(t, "one %s (%" PRId64 ")", name, s->lowest[axis]);
        else
            tolcal_put(t, "%s%s %" PRId64 " to %" PRId64 "%s", name, name[0] == 'b' ? "es" : "s",
                       s->lowest[axis], s->highest[axis], at_end ? " (the last)" : "");
    }
    if (t->length == start)
        tolcal_put(t, 2 * s->failures >= shape->count ? "everywhere" : "scattered everywhere");
}

/* Integers in full, since a double may not tell two apart. */
static void put_value(text_buffer *t, const view *v, int64_t flat, double value)
{
    const number_format *const f = format_of(v->array.dtype);
    const int64_t integer = load_integer(f, v->array.data, tolcal_offset_of(v, flat));
    if (f->kind == NUMBER_FLOAT)
        tolcal_put(t, "%.*g", f->bytes == 8 ? 17 : 9, value);
    else if (f->kind == NUMBER_UNSIGNED)
        tolcal_put(t, "%" PRIu64, (uint64_t)integer);
    else
        tolcal_put(t, "%" PRId64, integer);
}

static void put_worst(text_buffer *t, const comparison *c, const scan *s)
{
    tolcal_put(t, "  Worst by error / allowance:\n");
    for (int i = 0; i < s->worst_count; i++) {
        const ranked_element *const w = &s->worst[i];
        char index[SHAPE_TEXT_SIZE];
        tolcal_put(t, "    %s actual ",
                   tolcal_shape_text(c->actual.array.rank, w->element.index, index));
        put_value(t, &c->actual, w->flat, w->element.actual);
        tolcal_put(t, ", expected ");
        put_value(t, &c->expected, w->flat, w->element.expected);
        tolcal_put(t, ", error %.3g, allowed %.3g\n", w->element.error, w->element.allowance);
    }
}

static void put_size(text_buffer *t, const subject *s, const full_report *r)
{
    const double error = r->public.relative_error;
    if (!is_float(s->spec.out) || !(error > 0 && isfinite(error)))
        return;
    const double one_rounding = RMS_ROUNDING * unit_roundoff(format_of(s->spec.out));
    tolcal_put(t, "  The RMS error is %.2g of the output's RMS, or %.3g roundings to %s.\n", error,
               error / one_rounding, dtype_name(s->spec.out));
}

static void put_hints(text_buffer *t, const subject *s, const full_report *r)
{
    if (r->hint_count)
        tolcal_put(t, "  The errors are those of%s:\n",
                   r->hint_count > 1 ? " one of these, mildest first" : "");
    for (const hint *h = r->hints; h < r->hints + r->hint_count; h++) {
        tolcal_put(t, "    %s", h->text);
        if (h->has_change) {
            tolcal_put(t, " (if that is meant: ");
            tolcal_put_advice(t, &h->change, s->options->advice);
            tolcal_put(t, ")");
        }
        if (h->has_change && isfinite(h->hides))
            tolcal_put(t, "\n      That would hide an error of up to %.2g of every output.",
                       h->hides);
        tolcal_put(t, "\n");
    }
    for (const hint *h = r->hints; h < r->hints + r->hint_count; h++)
        if (h->has_change) {
            tolcal_put(t,
                       "  Assume that only if it is true of the kernel: a bug of that size could "
                       "look the same.\n");
            break;
        }
}

static void put_resolution(text_buffer *t, const full_report *r)
{
    const tolcal_report *const p = &r->public;
    if (p->resolution == 0)
        tolcal_put(t, "  Resolution 0: any error would be caught.\n");
    else if (isfinite(p->resolution))
        tolcal_put(
            t, "  Resolution %.2g: an error of that fraction of every output would be caught.\n",
            p->resolution);
    else if (p->count)
        tolcal_put(t, "  No resolution: no error in proportion to the outputs would be caught.\n");
    if (p->count > 1 && p->single_resolution > 0 && isfinite(p->single_resolution))
        tolcal_put(t,
                   "  One output alone could be off by %.2g of its value, or of a typical one.\n",
                   p->single_resolution);
    if (p->wide_outputs)
        tolcal_put(t, "  %" PRId64 " of the outputs %s allowed as much as a typical output.\n",
                   p->wide_outputs, p->wide_outputs == 1 ? "is" : "are");
}

/* A kernel that computes in fp8 has errors of this size; none that rounds has larger ones. */
static bool could_be_noise(const subject *s, const full_report *r)
{
    const double coarsest = unit_roundoff(format_of(TOLCAL_E4M3));
    return is_float(s->spec.out) && !r->scan.misplaced && r->public.relative_error < coarsest;
}

/* Says only what was tried: a kernel may round in ways that no suspect does. */
static void put_search(text_buffer *t, const subject *s, const full_report *r)
{
    if (r->is_diagnosed && !r->hint_count && !is_marginal(&r->scan))
        tolcal_put(t, "  %s\n",
                   r->is_out_of_budget
                       ? "The search for a cause ended before it had tried them all."
                       : "None of the causes that were tried fits.");
    if (r->propagated && could_be_noise(s, r) && !is_set_by_hand(&s->spec))
        tolcal_put(
            t,
            "  An error this small may be the kernel's own rounding, or a small mistake: %s\n"
            "  tells them apart.\n",
            s->options->advice == TOLCAL_AS_KEYWORDS ? "assert_kernel" : "tolcal_check_kernel()");
}

static void put_empty_sum(text_buffer *t, const subject *s)
{
    if (s->options->advice == TOLCAL_AS_KEYWORDS)
        tolcal_put(
            t, "  Two arrays do not say how they were computed, so they had to be equal. Pass the\n"
               "  reference as a function: assert_close(actual, reference, *inputs). For one op,\n"
               "  give n, pass its inputs, or name it with op.\n");
    else
        tolcal_put(
            t,
            "  n is 0, and an empty sum is exact: give n, pass the inputs, or name another op.\n");
}

static void put_explanation(text_buffer *t, const subject *s, const full_report *r)
{
    const tolcal_report *const p = &r->public;
    const bool by_hand = is_set_by_hand(&s->spec);
    if (p->status != TOLCAL_OK)
        put_size(t, s, r);
    if (*r->finding)
        tolcal_put(t, "  %s\n", r->finding);
    put_hints(t, s, r);
    if (r->scan.unjudged)
        tolcal_put(t,
                   "  %" PRId64
                   " of them cannot be judged: rounding alone could make them anything, "
                   "and an\n  infinite allowance is no pass. Test on better-conditioned inputs.\n",
                   r->scan.unjudged);
    if (p->failures == r->scan.unjudged) {
        if (p->status != TOLCAL_OK && !p->failures)
            put_search(t, s, r);
        return;
    }
    if (s->has_sums && !r->propagated && !r->varies && r->spec.n == 0 && !by_hand) {
        put_empty_sum(t, s);
        return;
    }
    if (!r->hint_count) {
        tolcal_put(t, "  The failures are ");
        put_location(t, &s->comparison.actual, &r->scan);
        tolcal_put(t, ".\n");
    }
    put_search(t, s, r);
    if (p->scale_source >= TOLCAL_SCALE_ESTIMATED && !by_hand)
        tolcal_put(
            t,
            "  The scale was a guess, and may be too small: pass the inputs, or give the scale.\n");
}

static void put_heading(text_buffer *t, const tolcal_options *options, const full_report *r)
{
    if (options->file)
        tolcal_put(t, "%s:%" PRId64 ": ", options->file, options->line);
    if (options->message && *options->message)
        tolcal_put(t, "%s: ", options->message);
    if (r->output)
        tolcal_put(t, "output %s: ", r->output);
}

static void put_propagation(text_buffer *t, const full_report *r)
{
    const tolcal_spec *const s = &r->spec;
    tolcal_put(t, "  Each output has its own allowance, up to %.3g, ", r->tolerance.atol);
    if (r->reruns)
        tolcal_put(t, "from %d noisy reruns, for\n", r->reruns);
    else
        tolcal_put(t, "from the worst case of every op, for\n");
    tolcal_put(t, "    out %s, acc %s, sums in %s order, unit %s%s,\n", dtype_name(s->out),
               dtype_name(s->acc), order_name(s->order), unit_name(s->unit),
               s->dtype == TOLCAL_TF32 ? ", products in tf32" : "");
    tolcal_put(t, "    reference %s, false-alarm %g, profile %s.\n",
               tolcal_word_name(&tolcal_references, (int)s->reference), s->false_alarm,
               r->tolerance.profile);
}

static void put_text(text_buffer *t, const subject *s, const full_report *r)
{
    const tolcal_report *const p = &r->public;
    const char *const plural = p->count == 1 ? "" : "s";
    if (p->failures)
        tolcal_put(t, "FAILED: %" PRId64 " of %" PRId64 " outputs are out of tolerance\n",
                   p->failures, p->count);
    else if (p->status != TOLCAL_OK)
        tolcal_put(t,
                   "FAILED: all %" PRId64
                   " outputs are within tolerance, but together their errors are too large\n",
                   p->count);
    else if (isinf(p->headroom))
        tolcal_put(t, "passed: %" PRId64 " output%s, with no error to speak of\n", p->count,
                   plural);
    else
        tolcal_put(t, "passed: %" PRId64 " output%s, with %.3gx headroom\n", p->count, plural,
                   p->headroom);
    put_explanation(t, s, r);
    if (p->failures)
        put_worst(t, &s->comparison, &r->scan);
    tolcal_put(t, "  Largest error %.3g, largest in ulps %.3g; RMS %.3g, mean outwards %.2g.\n",
               p->max_error, p->max_ulps, p->rms_error, p->mean_error);
    put_resolution(t, r);
    if (p->actual_nans || p->expected_nans || p->actual_infinities || p->expected_infinities)
        tolcal_put(t,
                   "  NaN: %" PRId64 " actual, %" PRId64 " expected. Infinite: %" PRId64
                   " actual, %" PRId64 " expected.\n",
                   p->actual_nans, p->expected_nans, p->actual_infinities, p->expected_infinities);
    if (r->propagated) {
        put_propagation(t, r);
    } else {
        tolcal_put(t, "  Tolerance%s: atol %.4g, rtol %.4g, for\n    ",
                   r->varies ? " of the widest output" : "", r->tolerance.atol, r->tolerance.rtol);
        tolcal_put_assumptions(t, &r->spec, &r->tolerance, "    ");
    }
    if (scale_sources[p->scale_source][1])
        tolcal_put(t, "  %s\n", scale_sources[p->scale_source][1]);
    tolcal_put_notes(t, p->notes, "  ");
}

static void put_json_value(text_buffer *t, const char *name, const view *v, int64_t flat,
                           double value)
{
    if (is_float(v->array.dtype)) {
        tolcal_put_json_number(t, name, value);
        return;
    }
    tolcal_put_key(t, name);
    put_value(t, v, flat, value);
}

static void put_json_lists(text_buffer *t, const subject *s, const full_report *r)
{
    tolcal_put_key(t, "worst");
    tolcal_put(t, "[");
    for (int i = 0; i < r->scan.worst_count; i++) {
        const ranked_element *const w = &r->scan.worst[i];
        tolcal_put(t, "%s{\"index\": [", i ? ", " : "");
        for (int axis = 0; axis < s->comparison.actual.array.rank; axis++)
            tolcal_put_json_count(t, NULL, w->element.index[axis]);
        tolcal_put(t, "]");
        put_json_value(t, "actual", &s->comparison.actual, w->flat, w->element.actual);
        put_json_value(t, "expected", &s->comparison.expected, w->flat, w->element.expected);
        tolcal_put_json_number(t, "error", w->element.error);
        tolcal_put_json_number(t, "allowance", w->element.allowance);
        tolcal_put(t, "}");
    }
    tolcal_put(t, "], \"causes\": [");
    for (int i = 0; i < r->hint_count; i++)
        tolcal_put_cause_names(t, r->hints[i].cause);
    tolcal_put(t, "], \"would_pass_with\": ["); /* always as flags, since programs read this */
    for (int i = 0; i < r->hint_count; i++)
        if (r->hints[i].has_change) {
            tolcal_put_key(t, NULL);
            tolcal_put(t, "\"");
            tolcal_put_advice(t, &r->hints[i].change, TOLCAL_AS_FLAGS);
            tolcal_put(t, "\"");
        }
    tolcal_put(t, "]");
    if (r->public.failures) {
        tolcal_put(t, ", \"where\": \"");
        put_location(t, &s->comparison.actual, &r->scan);
        tolcal_put(t, "\"");
    }
}

static void put_json(text_buffer *t, const subject *s, const full_report *r)
{
    const tolcal_report *const p = &r->public;
    tolcal_put_json_count(t, "count", p->count);
    tolcal_put_json_count(t, "failures", p->failures);
    tolcal_put_json_count(t, "actual_nans", p->actual_nans);
    tolcal_put_json_count(t, "actual_infinities", p->actual_infinities);
    tolcal_put_json_count(t, "expected_nans", p->expected_nans);
    tolcal_put_json_count(t, "expected_infinities", p->expected_infinities);
    tolcal_put_json_number(t, "max_error", p->max_error);
    tolcal_put_json_number(t, "max_ulps", p->max_ulps);
    tolcal_put_json_number(t, "rms_error", p->rms_error);
    tolcal_put_json_number(t, "mean_error", p->mean_error);
    tolcal_put_json_number(t, "headroom", p->headroom);
    tolcal_put_json_number(t, "resolution", p->resolution);
    tolcal_put_json_number(t, "single_resolution", p->single_resolution);
    tolcal_put_json_number(t, "relative_error", p->relative_error);
    tolcal_put_json_count(t, "wide_outputs", p->wide_outputs);
    if (r->reruns) {
        tolcal_put_json_number(t, "needed_rms_margin", r->margins.rms);
        tolcal_put_json_number(t, "needed_bias_margin", r->margins.mean_bias);
        tolcal_put_json_number(t, "needed_floor_without_row_gains", r->margins.without_row_gains);
    }
    tolcal_put_json_string(t, "scale_source", scale_sources[p->scale_source][0]);
    put_json_lists(t, s, r);
    tolcal_put_tolerance_json(t, &r->spec, &r->tolerance, p->notes);
}

void tolcal_write_report(const subject *s, const tolcal_options *options, full_report *r)
{
    text_buffer *const json = &r->json;
    put_heading(&r->text, options, r);
    tolcal_put(json, "{\"passed\": %s", r->public.status == TOLCAL_OK ? "true" : "false");
    if (options->file) {
        tolcal_put_json_string(json, "file", options->file);
        tolcal_put_json_count(json, "line", options->line);
    }
    if (options->message)
        tolcal_put_json_string(json, "message", options->message);
    if (r->output)
        tolcal_put_json_string(json, "output", r->output);
    if (s) {
        put_text(&r->text, s, r);
        put_json(json, s, r);
    } else {
        tolcal_put(&r->text, "%s\n", r->tolerance.message);
        tolcal_put_json_string(json, "error", r->tolerance.message);
    }
    tolcal_put(json, "}");
}

full_report *tolcal_append_report(full_report **first, full_report *last)
{
    full_report *const r = calloc(1, sizeof *r);
    if (r && last)
        last->public.next = &r->public;
    else if (r)
        *first = r;
    return r;
}

void tolcal_name_output(full_report *r, const char *name)
{
    r->output = name ? malloc(strlen(name) + 1) : NULL;
    if (r->output)
        memcpy(r->output, name, strlen(name) + 1);
    r->text.failed |= name && !r->output;
}

tolcal_status tolcal_deliver(full_report *first, tolcal_report **report)
{
    tolcal_status status = first ? first->public.status : TOLCAL_NO_MEMORY;
    for (full_report *r = first; r; r = (full_report *)r->public.next) {
        r->public.text = r->text.chars;
        r->public.json = r->json.chars;
        r->public.spec = &r->spec;
        r->public.tolerance = &r->tolerance;
        r->public.output = r->output;
        status = r->text.failed || r->json.failed ? TOLCAL_NO_MEMORY : status;
    }
    if (report)
        *report = status == TOLCAL_NO_MEMORY ? NULL : &first->public;
    if (!report || status == TOLCAL_NO_MEMORY)
        tolcal_report_free((tolcal_report *)first);
    return status;
}

const tolcal_element *tolcal_report_worst(const tolcal_report *report, int i)
{
    const full_report *const r = (const full_report *)report;
    return r && i >= 0 && i < r->scan.worst_count ? &r->scan.worst[i].element : NULL;
}

void tolcal_report_free(tolcal_report *report)
{
    for (full_report *r = (full_report *)report, *next; r; r = next) {
        next = (full_report *)r->public.next;
        free(r->output);
        free(r->arrays);
        free(r->text.chars);
        free(r->json.chars);
        free(r);
    }
}
