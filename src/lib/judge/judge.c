/* tolcal_check_reruns(): a report on each output of a computation. */
#include <stdlib.h>

#include "core/output.h"
#include "core/spec.h"
#include "lib/check/report.h"
#include "lib/check/verdict.h"
#include "lib/judge/causes.h"
#include "lib/library.h"

typedef struct {
    subject subject; /* first, so that its hooks can find the rest */
    experiment *experiment;
    size_t output;
} judged_output;

static void diagnose(const subject *s, full_report *r)
{
    const judged_output *const o = (const judged_output *)s;
    tolcal_diagnose_reruns(o->experiment, o->output, s, r);
}

/* Whoever sets or widens the allowances by hand has overruled the reruns' sizes. */
static uint64_t test_whole(const subject *s, full_report *r, double *resolution)
{
    aggregate_result aggregate;
    if (is_set_by_hand(&s->spec) || s->spec.slack > 1)
        return 0;
    r->text.failed |= !tolcal_test_aggregates(s->comparison.context, &aggregate);
    memcpy(r->finding, aggregate.finding, sizeof r->finding);
    r->margins = aggregate.margins;
    *resolution = aggregate.resolution;
    return aggregate.notes;
}

static void judge_output(experiment *e, size_t i, full_report *r)
{
    spread *const s = &e->spreads[i];
    const char *const name = e->computation->names ? e->computation->names[i] : NULL;
    judged_output o = {{.comparison = tolcal_compare_spread(s, s->reruns, e->options->equal_nan),
                        .spec = s->spec,
                        .options = e->options,
                        .diagnose = diagnose,
                        .test_whole = test_whole},
                       e,
                       i};
    tolcal_name_output(r, name);
    r->public.notes = e->notes | overruling_notes(&s->spec);
    r->tolerance = (tolcal_tolerance){.profile = e->profile, .notes = r->public.notes};
    tolcal_judge(&o.subject, r);
    r->spec = s->spec;
    r->propagated = true;
    r->reruns = s->reruns;
    r->tolerance.atol = s->widest;
    tolcal_write_report(&o.subject, e->options, r);
}

/* Makes the first report's status, text and JSON speak for all. */
static void speak_for_all(full_report *first)
{
    text_buffer json = {0};
    for (const full_report *r = (const full_report *)first->public.next; r;
         r = (const full_report *)r->public.next) {
        first->public.status = r->public.status ? r->public.status : first->public.status;
        tolcal_put(&first->text, "%s", r->text.failed ? "" : r->text.chars);
    }
    tolcal_put(&json, "{\"passed\": %s, \"outputs\": [",
               first->public.status == TOLCAL_OK ? "true" : "false");
    for (const full_report *r = first; r; r = (const full_report *)r->public.next) {
        tolcal_put(&json, "%s%s", r == first ? "" : ", ", r->json.failed ? "" : r->json.chars);
        json.failed |= r->json.failed;
    }
    tolcal_put(&json, "]}");
    free(first->json.chars);
    first->json = json;
}

tolcal_status tolcal_judge_reruns(experiment *e, full_report **first)
{
    tolcal_status status = tolcal_run_experiment(e);
    full_report *last = NULL;
    for (size_t i = 0; status == TOLCAL_OK && i < e->computation->output_count; i++) {
        last = tolcal_append_report(first, last);
        if (last)
            judge_output(e, i, last);
        else
            status = TOLCAL_NO_MEMORY;
    }
    tolcal_free_experiment(e);
    return status;
}

tolcal_status tolcal_conclude(tolcal_status status, const char *message,
                              const tolcal_options *options, full_report *first,
                              tolcal_report **report)
{
    if (status == TOLCAL_OK && first) {
        speak_for_all(first);
        return tolcal_deliver(first, report);
    }
    tolcal_report_free((tolcal_report *)first);
    full_report *const error = calloc(1, sizeof *error);
    if (error) {
        error->public.status = status;
        error->tolerance.profile = "";
        snprintf(error->tolerance.message, TOLCAL_MESSAGE_SIZE, "%s", message);
        tolcal_write_report(NULL, options, error);
    }
    return tolcal_deliver(error, report);
}

tolcal_status tolcal_check_reruns(const tolcal_spec *spec, const tolcal_computation *computation,
                                  const tolcal_options *options, tolcal_report **report)
{
    const tolcal_options own_options = COPY_OR_DEFAULT(tolcal_options, options);
    const tolcal_computation own = COPY_OR_DEFAULT(tolcal_computation, computation);
    experiment e = {.computation = &own, .options = &own_options};
    full_report *first = NULL;
    tolcal_status status = TOLCAL_OK;
    if (tolcal_adopt_spec(&e.words, spec, e.message) || tolcal_check_ranges(&e.words, e.message))
        status = TOLCAL_INVALID;
    else if (!own.evaluate || !own.outputs || !own.output_count)
        status = invalid(e.message, "a computation needs its function, and at least one output");
    else if (e.words.rule == TOLCAL_NVFUSER)
        status = invalid(e.message, "nvFuser's rule needs a graph, or an array as the reference");
    else
        status = tolcal_judge_reruns(&e, &first);
    return tolcal_conclude(status, e.message, &own_options, first, report);
}
