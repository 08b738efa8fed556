/* A kernel's report: its figures, its JSON and its lifetime. */
#include "lib/kernel/kernel_report.h"

#include <stdlib.h>

#include "lib/kernel/buffers.h"
#include "lib/kernel/kernel_text.h"
#include "lib/kernel/variant_table.h"

typedef struct {
    tolcal_kernel_report public;
    text_buffer text, json;
    tolcal_report *first;
    char variant[VARIANT_NAME_SIZE];
    buffers inputs;
} full_kernel_report;

static const char *const reason_names[] = {[REASON_TOO_NOISY] = "noise",
                                           [REASON_MISMATCH] = "mismatch",
                                           [REASON_BIAS] = "lasting",
                                           [REASON_GIVEN_RUN] = "given-inputs",
                                           [REASON_STRAY] = "strays",
                                           [REASON_FAR] = "far",
                                           [REASON_SWALLOWED] = "swallowed",
                                           [REASON_OVERRUN] = "overrun",
                                           [REASON_SHAPE] = "shape",
                                           [REASON_STALE] = "cached",
                                           [REASON_FIRST_CALL] = "first-call",
                                           [REASON_REFUSED] = "refused",
                                           [REASON_ONLY_NUDGED] = "only-nudged",
                                           [REASON_POOR_REFERENCE] = "poor-reference",
                                           [REASON_OTHER_FUNCTION] = "other-function",
                                           [REASON_NO_CONTROL] = "no-control",
                                           [REASON_NOISY_CONTROL] = "noisy-control",
                                           [REASON_ALL_NAN] = "all-nan"};

static void put_values_json(text_buffer *t, const outcome *found)
{
    tolcal_put(t, ", \"values\": [");
    for (int i = 0; i < found->shown_count; i++) {
        tolcal_put(t, "%s{\"index\": ", i ? ", " : "");
        tolcal_put_index(t, &found->shape, found->shown[i].index);
        tolcal_put_json_number(t, "actual", found->shown[i].actual);
        tolcal_put_json_number(t, "expected", found->shown[i].exact);
        tolcal_put(t, "}");
    }
    tolcal_put(t, "]");
}

static void put_output_json(text_buffer *t, const examined_output *o, const char *name)
{
    const outcome *const found = &o->outcome;
    tolcal_put(t, "{");
    tolcal_put_json_string(t, "verdict", tolcal_verdict_name(found->verdict));
    if (name)
        tolcal_put_json_string(t, "output", name);
    if (found->reason)
        tolcal_put_json_string(t, "reason", reason_names[found->reason]);
    tolcal_put_json_number(t, "relative_error",
                           o->given.errors > 0 ? o->given.errors / o->given.values : 0);
    if (found->is_measured) {
        tolcal_put_json_number(t, "lasting", found->bias);
        tolcal_put_json_number(t, "noise", found->noise);
        tolcal_put_json_number(t, "stuck", found->stuck);
        tolcal_put_json_number(t, "reference_error", found->reference_bias);
        tolcal_put_json_number(t, "bits", found->bits);
        tolcal_put_json_number(t, "limit", found->least_bits);
        tolcal_put_json_number(t, "headroom", found->headroom);
    }
    tolcal_put_json_number(t, "resolution", found->resolution);
    if (found->finding.place.partition.kind) {
        tolcal_put(t, ", \"where\": \"");
        tolcal_put_where(t, found);
        tolcal_put(t, "\"");
        tolcal_put_json_number(t, "error", found->finding.size);
        tolcal_put_json_number(t, "allowance", found->finding.allowed);
    }
    if (found->shown_count)
        put_values_json(t, found);
    tolcal_put(t, "}");
}

static void put_search_json(text_buffer *t, const search *s, const tolcal_kernel_report *p)
{
    const inquiry *const q = reported_inquiry(s);
    const tolcal_runs *const runs = &s->front.runs;
    tolcal_put(t, "{\"passed\": %s", p->status == TOLCAL_OK ? "true" : "false");
    tolcal_put_json_string(t, "verdict", tolcal_verdict_name(p->verdict));
    tolcal_put_json_count(t, "runs", q->made);
    tolcal_put_json_number(t, "nudge", q->made ? q->nudging.size : 0);
    tolcal_put_json_number(t, "false_alarm", s->false_alarm);
    if (*s->front.changed)
        tolcal_put_json_string(t, "changed_inputs", s->front.changed);
    if (p->variant)
        tolcal_put_json_string(t, "variant", p->variant);
    tolcal_put(t, ", \"notes\": [%s], \"outputs\": [", p->notes ? "\"too-wide\"" : "");
    for (size_t i = 0; i < q->count; i++) {
        tolcal_put(t, "%s", i ? ", " : "");
        put_output_json(t, &q->outputs[i], runs->names ? runs->names[i] : NULL);
    }
    tolcal_put(t, "]");
    if (is_varying(runs))
        tolcal_put_variant_json(t, s);
    tolcal_put(t, "}");
}

static void take_worst_figures(const inquiry *q, tolcal_kernel_report *p)
{
    *p = (tolcal_kernel_report){.verdict = tolcal_worst_outcome(q)->verdict, .runs = q->made};
    p->lasting = p->noise = p->bits = p->resolution = NAN; /* which fmin() and fmax() pass over */
    for (size_t i = 0; i < q->count; i++) {
        const outcome *const found = &q->outputs[i].outcome;
        p->resolution = fmax(p->resolution, found->resolution);
        p->notes |= proves_little(found) ? TOLCAL_TOO_WIDE : 0;
        if (!found->is_measured)
            continue;
        p->lasting = fmax(p->lasting, found->bias);
        p->noise = fmax(p->noise, found->noise);
        p->bits = fmin(p->bits, found->bits);
    }
    p->status = is_passing(p->verdict) ? TOLCAL_OK : TOLCAL_MISMATCH;
}

/* With the layouts that the kernel failed on. */
static tolcal_status take_failing_inputs(const input_set *failing, full_kernel_report *r)
{
    char message[TOLCAL_MESSAGE_SIZE];
    if (tolcal_make_buffers(&r->inputs, failing->layouts, failing->count, BUFFERS_ALIKE, message))
        return TOLCAL_NO_MEMORY;
    tolcal_fill_guards(&r->inputs, 0);
    for (size_t i = 0; i < failing->count; i++)
        tolcal_copy_input(&r->inputs, i, &failing->arrays[i]);
    r->public.inputs = r->inputs.arrays;
    r->public.input_count = failing->count;
    return TOLCAL_OK;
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

tolcal_status tolcal_report_search(const search *s, tolcal_kernel_report **report)
{
    full_kernel_report *const r = calloc(1, sizeof *r);
    if (!r)
        return hand_over(r, report);
    take_worst_figures(reported_inquiry(s), &r->public);
    if (s->failed) {
        memcpy(r->variant, s->failed->name, sizeof r->variant);
        r->public.variant = r->variant;
    }
    tolcal_put_verdict(&r->text, s);
    if (is_varying(&s->front.runs))
        tolcal_put_variant_table(&r->text, s);
    put_search_json(&r->json, s, &r->public);
    if (s->failing.count && take_failing_inputs(&s->failing, r))
        r->public.status = TOLCAL_NO_MEMORY;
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
        tolcal_put_call_site(&r->text, options);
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
    tolcal_free_buffers(&r->inputs);
    free(r->text.chars);
    free(r->json.chars);
    free(r);
}
