/* A kernel's report, as text and as JSON. */
#include "lib/kernel/kernel_report.h"

#include <inttypes.h>
#include <stdlib.h>

/* Errors this many times those on the given inputs suggest that the nudges broke an assumption. */
#define SUSPECT_GROWTH 8

typedef struct {
    tolcal_kernel_report public;
    text_buffer text, json;
    tolcal_report *first;
} full_kernel_report;

const char *tolcal_verdict_name(tolcal_verdict verdict)
{
    static const char *const names[] = {NULL, "right", "noisy", "imprecise", "wrong"};
    return (unsigned)verdict < (unsigned)COUNT_OF(names) ? names[verdict] : NULL;
}

static bool is_from_python(const inquiry *q)
{
    return q->options.advice == TOLCAL_AS_KEYWORDS;
}

static void put_call_site(text_buffer *t, const tolcal_options *options)
{
    if (options->file)
        tolcal_put(t, "%s:%" PRId64 ": ", options->file, options->line);
    if (options->message && *options->message)
        tolcal_put(t, "%s: ", options->message);
}

static void put_where(text_buffer *t, const examined_output *o)
{
    const finding *const f = &o->outcome.finding;
    tolcal_put_place(t, &o->record.shape, &f->place);
    if (f->others)
        tolcal_put(t, " and %" PRId64 " more like it", f->others);
}

static void put_sizes(text_buffer *t, const finding *f)
{
    tolcal_put(t, "  There it is %.3g", f->size);
    if (f->values > 0)
        tolcal_put(t, ", or %.2g of the values' size", f->size / f->values);
    tolcal_put(t, ", where rounding would explain %.3g.\n", f->allowed);
}

static void put_mismatch(text_buffer *t, const examined_output *o)
{
    const first_mismatch *const m = &o->record.mismatch;
    const place first = {{PLACE_ELEMENT, 0, 1, o->record.shape.count}, m->index};
    const bool are_floats =
        o->record.format->kind == NUMBER_FLOAT && o->record.exact_format->kind == NUMBER_FLOAT;
    const char *const what = are_floats ? "NaN or infinity" : "integer";
    if (!m->count) { /* they are the plain reference's, which the first check holds to be off too */
        tolcal_put(t, "the first check failed, and no noise excuses a wrong integer\n");
        return;
    }
    tolcal_put(t, "%" PRId64 " of the values %s, and no noise excuses a wrong %s\n", m->count,
               m->count == 1 ? "differs" : "differ", what);
    tolcal_put(t, "  The first is ");
    tolcal_put_place(t, &o->record.shape, &first);
    tolcal_put(t, "%s: actual %.17g, expected %.17g.\n", m->run ? ", in a nudged run" : "",
               m->actual, m->exact);
    if (isnan(m->actual) && isnan(m->exact))
        tolcal_put(t, "  If NaN is meant to match NaN, set equal_nan.\n");
}

static void put_finding(text_buffer *t, const inquiry *q, const examined_output *o)
{
    const outcome *const found = &o->outcome;
    switch (found->reason) {
    case REASON_NONE:
        if (found->verdict == TOLCAL_RIGHT)
            tolcal_put(t, "its errors are those of the reference's own roundings\n");
        else
            tolcal_put(t, "no error lasts that rounding would not leave, but the kernel is noisier "
                          "than its reference\n");
        return;
    case REASON_MISMATCH:
        put_mismatch(t, o);
        return;
    case REASON_REFUSED:
        tolcal_put(t,
                   "noise cannot be told from a mistake, since the nudged inputs were refused\n");
        tolcal_put(t, "  %s\n", q->message);
        return;
    case REASON_LASTS:
        tolcal_put(t, "an error lasts through %d nudged runs, ", found->runs);
        break;
    case REASON_GIVEN_RUN:
        tolcal_put(t, "only the given inputs show an error, as a tie or a first call would, ");
        break;
    case REASON_STRAY:
        tolcal_put(t, "errors far beyond the noise come and go, as a race's do, ");
        break;
    case REASON_TOO_NOISY:
        tolcal_put(t, "the error changes from run to run, but is too large ");
        break;
    }
    put_where(t, o);
    tolcal_put(t, "\n");
    put_sizes(t, &found->finding);
}

static void put_limit(text_buffer *t, const standard *s, double least_bits)
{
    if (isinf(s->bits))
        tolcal_put(t, "the limit is the reference's own noise");
    else if (!s->admits_noisy)
        tolcal_put(t, "a quantised output is allowed none unless a precision is given");
    else
        tolcal_put(t, "the limit is %.1f", least_bits);
    if (s->admits_noisy && s->dtype)
        tolcal_put(t, ", for %s%s", s->is_given ? "precision " : "", dtype_name(s->dtype));
    if (s->is_narrow)
        tolcal_put(t, " and a reference that does not upcast");
}

static void put_figures(text_buffer *t, const examined_output *o)
{
    const outcome *const found = &o->outcome;
    tolcal_put(t,
               "  Over the whole array and %d nudged runs, an error of %.2g of its RMS lasts, and "
               "%.2g is noise.\n",
               found->runs, found->lasting, found->noise);
    tolcal_put(t, "  The errors leave %.1f good bits; ", found->bits);
    put_limit(t, &o->standard, found->least_bits);
    tolcal_put(t, ".\n");
}

static void put_verdict_resolution(text_buffer *t, const outcome *found)
{
    if (found->resolution == 0)
        tolcal_put(t, "  Resolution 0: any error would be caught.\n");
    else if (isfinite(found->resolution))
        tolcal_put(
            t, "  Resolution %.2g: %s error of that fraction of every output would be caught.\n",
            found->resolution, found->is_measured ? "a lasting" : "an");
    else if (isinf(found->resolution))
        tolcal_put(t, "  No resolution: no error in proportion to the outputs would be caught.\n");
}

/* A large error in one place may be small in the RMS of the whole array. */
static bool is_as_small_as_a_rounding(const examined_output *o)
{
    const finding *const f = &o->outcome.finding;
    return may_be_a_rounding(&o->outcome) &&
           (f->place.partition.kind == PLACE_WHOLE ||
            f->size <= exp2(2 - o->outcome.least_bits) * f->values);
}

/* Errors that the reference has in its own types excuse a kernel's, however large they are. */
static bool proves_little(const outcome *found)
{
    return found->is_measured && found->verdict <= TOLCAL_NOISY && found->resolution >= 0.5;
}

static void put_kernel_advice(text_buffer *t, const inquiry *q, const examined_output *o)
{
    const outcome *const found = &o->outcome;
    const bool only_nudged_fail =
        found->reason == REASON_REFUSED || (found->reason == REASON_MISMATCH && found->runs > 0) ||
        (found->is_measured && hypot(found->lasting, found->noise) > SUSPECT_GROWTH * found->given);
    if (found->verdict >= TOLCAL_IMPRECISE && only_nudged_fail)
        tolcal_put(
            t, "  The nudges may break what is assumed of an input. If so, hold it still: %s.\n",
            is_from_python(q) ? "still=[its position or name]" : ".still");
    else if (found->verdict == TOLCAL_IMPRECISE && found->bits >= 1 && isfinite(found->bits) &&
             found->finding.place.partition.kind <= PLACE_WHOLE)
        tolcal_put(t,
                   "  If the kernel is meant to keep so few bits, say so: %s%.0f.\n"
                   "  That would hide any error of %.2g of the RMS that does not last, such as a "
                   "race's.\n",
                   is_from_python(q) ? "precision=" : ".precision.bits = ", floor(found->bits),
                   hypot(found->lasting, found->noise) * exp2(found->bits - floor(found->bits)));
    if (q->was_refused && found->reason == REASON_LASTS)
        tolcal_put(
            t, "  Larger nudges were refused, and those of %.2g may leave a rounding as it was.\n",
            q->nudging.size);
    else if (is_as_small_as_a_rounding(o))
        tolcal_put(
            t,
            "  It is as small as a rounding. One lasts too if no nudge moves its value by a step: "
            "that of a\n  constant, a captured weight, an input held still, or a value far below "
            "its block's largest.\n  Make that an input, or round it in the reference.\n");
    if (found->is_measured && found->verdict == TOLCAL_WRONG && !o->record.has_moved)
        tolcal_put(t, "  No nudge changed this output, so all of its errors count as lasting.\n");
    if (found->is_measured && is_truth_rounded(&o->record))
        tolcal_put(t,
                   "  The reference rounds its result or takes no doubles, so the truth is no "
                   "finer than %d bits.\n",
                   o->record.exact_format->precision);
    if (proves_little(found))
        tolcal_put(t, "  warning: a lasting error of half of every output would pass, so this "
                      "pass proves little. Is the\n  reference, in its own types, far from its "
                      "result in double?\n");
}

static const char *output_name(const inquiry *q, size_t i)
{
    return q->runs.names ? q->runs.names[i] : NULL;
}

static void put_output_text(text_buffer *t, const inquiry *q, size_t i)
{
    const examined_output *const o = &q->outputs[i];
    put_call_site(t, &q->options);
    if (output_name(q, i))
        tolcal_put(t, "output %s: ", output_name(q, i));
    else if (q->runs.output_count > 1)
        tolcal_put(t, "output %zu: ", i);
    tolcal_put(t, "%s: ", tolcal_verdict_name(o->outcome.verdict));
    put_finding(t, q, o);
    if (o->outcome.is_measured)
        put_figures(t, o);
    put_verdict_resolution(t, &o->outcome);
    put_kernel_advice(t, q, o);
}

static void put_output_json(text_buffer *t, const inquiry *q, size_t i)
{
    const examined_output *const o = &q->outputs[i];
    const outcome *const found = &o->outcome;
    tolcal_put(t, "%s{", i ? ", " : "");
    tolcal_put_json_string(t, "verdict", tolcal_verdict_name(found->verdict));
    if (output_name(q, i))
        tolcal_put_json_string(t, "output", output_name(q, i));
    if (found->is_measured) {
        tolcal_put_json_number(t, "lasting", found->lasting);
        tolcal_put_json_number(t, "noise", found->noise);
        tolcal_put_json_number(t, "stuck", sqrt(o->standard.stuck));
        tolcal_put_json_number(t, "bits", found->bits);
        tolcal_put_json_number(t, "limit", found->least_bits);
        tolcal_put_json_number(t, "headroom", found->headroom);
    }
    tolcal_put_json_number(t, "resolution", found->resolution);
    if (found->finding.place.partition.kind) {
        tolcal_put(t, ", \"where\": \"");
        put_where(t, o);
        tolcal_put(t, "\"");
        tolcal_put_json_number(t, "error", found->finding.size);
        tolcal_put_json_number(t, "allowance", found->finding.allowed);
        const bool is_narrow = o->standard.dtype && format_of(o->standard.dtype)->bytes == 2;
        tolcal_put(t, ", \"like_a_16_bit_rounding\": %s",
                   is_narrow && is_as_small_as_a_rounding(o) ? "true" : "false");
    }
    tolcal_put(t, "}");
}

static void take_worst_figures(const inquiry *q, tolcal_kernel_report *p)
{
    *p = (tolcal_kernel_report){.verdict = TOLCAL_RIGHT, .runs = q->made};
    p->lasting = p->noise = p->bits = p->resolution = NAN; /* which fmin() and fmax() pass over */
    for (size_t i = 0; i < q->runs.output_count; i++) {
        const outcome *const found = &q->outputs[i].outcome;
        if (found->verdict > p->verdict)
            p->verdict = found->verdict;
        p->resolution = fmax(p->resolution, found->resolution);
        p->notes |= proves_little(found) ? TOLCAL_TOO_WIDE : 0;
        if (!found->is_measured)
            continue;
        p->lasting = fmax(p->lasting, found->lasting);
        p->noise = fmax(p->noise, found->noise);
        p->bits = fmin(p->bits, found->bits);
    }
    p->status = p->verdict <= TOLCAL_NOISY ? TOLCAL_OK : TOLCAL_MISMATCH;
}

static tolcal_status hand_over(full_kernel_report *r, tolcal_kernel_report **report)
{
    const bool is_whole = r && !r->text.failed && !r->json.failed;
    const tolcal_status status = is_whole ? r->public.status : TOLCAL_NO_MEMORY;
    if (report)
        *report = NULL;
    if (!report || status == TOLCAL_NO_MEMORY) {
        tolcal_kernel_report_free((tolcal_kernel_report *)r);
        return status;
    }
    r->public.text = r->text.chars;
    r->public.json = r->json.chars;
    *report = &r->public;
    return status;
}

tolcal_status tolcal_report_inquiry(const inquiry *q, tolcal_kernel_report **report)
{
    full_kernel_report *const r = calloc(1, sizeof *r);
    if (!r)
        return hand_over(r, report);
    take_worst_figures(q, &r->public);
    for (int verdict = TOLCAL_WRONG; verdict >= TOLCAL_RIGHT; verdict--) /* the worst first */
        for (size_t i = 0; i < q->runs.output_count; i++)
            if ((int)q->outputs[i].outcome.verdict == verdict)
                put_output_text(&r->text, q, i);
    if (q->made && q->runs.still && *q->runs.still)
        tolcal_put(&r->text, "  Held still: %s.\n", q->runs.still);
    if (!q->runs.passed && r->public.status == TOLCAL_OK)
        tolcal_put(
            &r->text,
            "  The reference was not traced: it was run in double, and in its own types. So this "
            "pass does not\n  promise that the noise is as small as it could be, nor see past a "
            "cast inside the reference.\n");

    tolcal_put(&r->json, "{\"passed\": %s", r->public.status == TOLCAL_OK ? "true" : "false");
    tolcal_put_json_string(&r->json, "verdict", tolcal_verdict_name(r->public.verdict));
    tolcal_put_json_count(&r->json, "runs", q->made);
    tolcal_put_json_number(&r->json, "nudge", q->made ? q->nudging.size : 0);
    tolcal_put_json_number(&r->json, "false_alarm", q->false_alarm);
    tolcal_put(&r->json, ", \"notes\": [%s]", r->public.notes ? "\"too-wide\"" : "");
    tolcal_put(&r->json, ", \"outputs\": [");
    for (size_t i = 0; i < q->runs.output_count; i++)
        put_output_json(&r->json, q, i);
    tolcal_put(&r->json, "]}");
    return hand_over(r, report);
}

tolcal_status tolcal_report_kernel_error(tolcal_status status, const char *message,
                                         const tolcal_options *options,
                                         tolcal_kernel_report **report)
{
    full_kernel_report *const r = calloc(1, sizeof *r);
    if (r) {
        r->public.status = status;
        r->public.lasting = r->public.noise = r->public.bits = r->public.resolution = NAN;
        put_call_site(&r->text, options);
        tolcal_put(&r->text, "%s\n", message);
        tolcal_put(&r->json, "{\"passed\": false");
        tolcal_put_json_string(&r->json, "error", message);
        tolcal_put(&r->json, "}");
    }
    return hand_over(r, report);
}

void tolcal_attach_first_check(tolcal_kernel_report *report, tolcal_report *first)
{
    full_kernel_report *const r = (full_kernel_report *)report;
    r->public.first = r->first = first;
}

void tolcal_kernel_report_free(tolcal_kernel_report *report)
{
    full_kernel_report *const r = (full_kernel_report *)report;
    if (!r)
        return;
    tolcal_report_free(r->first);
    free(r->text.chars);
    free(r->json.chars);
    free(r);
}
