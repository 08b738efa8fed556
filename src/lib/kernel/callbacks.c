/* tolcal_check_kernel(): a front end that answers the judge's requests from C functions or a graph.
 */
#include <stdlib.h>

#include "core/spec.h"
#include "lib/graph/evaluate.h"
#include "lib/kernel/buffers.h"
#include "lib/kernel/kernel_report.h"
#include "lib/library.h"

typedef struct {
    tolcal_kernel kernel;
    tolcal_spec words;
    tolcal_options options;
    buffers inputs, wide_inputs;
    buffers laid_out; /* the inputs of a variant with other strides */
    buffers *current; /* one of those two */
    buffers actual, exact, plain;
    int calls; /* of the kernel */

    tolcal_report *first;      /* the graph's check on the given inputs */
    tolcal_report *last_check; /* and any later one */
    /* What tolcal_runs points to. */
    const char **names;
    bool *passed;
    tolcal_array *allowances;
    double *resolutions;
    tolcal_input_use *uses;
    char message[TOLCAL_MESSAGE_SIZE];
} kernel_test;

/* A function may write to its inputs, so each call gets them afresh. */
static void fill_inputs(kernel_test *t, const tolcal_nudged_run *run, int pattern)
{
    tolcal_fill_guards(t->current, pattern);
    for (size_t i = 0; i < t->kernel.input_count; i++)
        tolcal_copy_input(t->current, i, &run->inputs[i]);
}

static tolcal_status call_function(kernel_test *t, tolcal_function function, const char *role,
                                   const buffers *inputs, buffers *outputs, char *message)
{
    const tolcal_status status = function(t->kernel.context, inputs->arrays, outputs->starts);
    if (status == TOLCAL_OK || status == TOLCAL_NO_MEMORY)
        return status;
    snprintf(message, TOLCAL_MESSAGE_SIZE, "the %s returned status %d", role, (int)status);
    return TOLCAL_MISMATCH;
}

static tolcal_run graph_run_of(const kernel_test *t)
{
    tolcal_run run = {.inputs = t->current->arrays,
                      .input_count = t->current->count,
                      .outputs = t->actual.arrays,
                      .output_count = t->actual.count};
    memcpy(run.block, t->kernel.block, sizeof run.block);
    memcpy(run.grid, t->kernel.grid, sizeof run.grid);
    return run;
}

static tolcal_status run_reference(kernel_test *t, tolcal_nudged_run *run)
{
    const tolcal_kernel *const k = &t->kernel;
    const size_t size = k->output_count * sizeof *run->exact;
    const bool wants_plain = (run->wants & TOLCAL_WANTS_PLAIN) && (k->graph || k->plain);
    memcpy(run->exact, t->exact.arrays, size);
    if (wants_plain)
        memcpy(run->plain, t->plain.arrays, size);
    fill_inputs(t, run, 0);
    if (k->graph) {
        const tolcal_run of_graph = graph_run_of(t);
        const graph_values values = {t->exact.starts, wants_plain ? t->plain.starts : NULL,
                                     run->rounded_to};
        return tolcal_evaluate_graph(k->graph, &t->words, &of_graph, &values, run->text);
    }
    tolcal_widen(&t->wide_inputs, t->current);
    tolcal_poison(&t->exact, 0xff);
    const tolcal_status status =
        call_function(t, k->exact, "exact reference", &t->wide_inputs, &t->exact, run->text);
    if (status || !wants_plain)
        return status;
    tolcal_poison(&t->plain, 0xff);
    return call_function(t, k->plain, "plain reference", t->current, &t->plain, run->text);
}

static tolcal_status note_side_effects(const kernel_test *t, int pattern, tolcal_nudged_run *run)
{
    size_t input;
    size_t output;
    if (tolcal_find_overrun(t->current, pattern, &input) ||
        tolcal_find_overrun(&t->actual, pattern, &output))
        return TOLCAL_NO_MEMORY;
    if (output < t->actual.count)
        snprintf(run->overrun, sizeof run->overrun, "output %zu", output);
    else if (input < t->current->count)
        snprintf(run->overrun, sizeof run->overrun, "input %zu", input);
    for (size_t i = 0; i < t->current->count && !*run->changed; i++) {
        const view now = buffer_view(t->current, i);
        if (tolcal_digest(&now) != tolcal_digest(&(view){run->inputs[i], now.count}))
            snprintf(run->changed, sizeof run->changed, "input %zu", i);
    }
    return TOLCAL_OK;
}

/* An integer output cannot hold NaN, and any one fill may be just what the kernel should have
 * written. So the first call's are all ones, and the others' all zeros. */
static tolcal_status run_kernel(kernel_test *t, tolcal_nudged_run *run)
{
    const int pattern = run->nudging.run % 2;
    fill_inputs(t, run, pattern);
    tolcal_fill_guards(&t->actual, pattern);
    tolcal_poison(&t->actual, t->calls++ ? 0 : 0xff);
    const tolcal_status status =
        call_function(t, t->kernel.run, "kernel", t->current, &t->actual, run->text);
    return status || run->nudging.run > 1 ? status : note_side_effects(t, pattern, run);
}

/* The report's status speaks for all outputs, so each one's is read from its figures. */
static bool has_passed(const tolcal_report *one)
{
    return !one->failures && !(one->notes & (TOLCAL_HIGH_RMS | TOLCAL_BIASED | TOLCAL_MISROUNDED));
}

/* Judges the kernel's last outputs as tolcal_validate() does. NaN is left to the judge. */
static tolcal_status check_by_reruns(kernel_test *t, tolcal_nudged_run *run)
{
    tolcal_report **const report = t->first ? &t->last_check : &t->first;
    tolcal_spec words = t->words;
    tolcal_options options = t->options;
    words.false_alarm = run->false_alarm;
    options.strict = options.keep_arrays = options.equal_nan = true;
    if (t->first)
        options.cause_budget = -1;
    fill_inputs(t, run, 0);
    const tolcal_run of_graph = graph_run_of(t);
    tolcal_report_free(*report);
    const tolcal_status status =
        tolcal_validate(t->kernel.graph, &words, &of_graph, &options, report);
    if (status == TOLCAL_INVALID)
        memcpy(run->text, (*report)->tolerance->message, sizeof run->text);
    if (status != TOLCAL_OK && status != TOLCAL_MISMATCH)
        return status;
    size_t i = 0;
    for (const tolcal_report *one = *report; one; one = one->next, i++) {
        const tolcal_array *const output = &t->kernel.outputs[i];
        t->names[i] = report == &t->first ? one->output : t->names[i];
        t->passed[i] = has_passed(one);
        t->allowances[i] =
            tolcal_contiguous(one->allowances, TOLCAL_F64, output->rank, output->shape).array;
        t->resolutions[i] = one->resolution;
    }
    return TOLCAL_OK;
}

static tolcal_status choose_buffers(kernel_test *t, tolcal_nudged_run *run)
{
    t->current = run->layouts ? &t->laid_out : &t->inputs;
    if (!run->layouts)
        return TOLCAL_OK;
    tolcal_free_buffers(&t->laid_out);
    t->laid_out = (buffers){0};
    return tolcal_make_buffers(&t->laid_out, run->layouts, t->kernel.input_count, BUFFERS_INPUTS,
                               run->text);
}

static tolcal_status answer_run(void *context, tolcal_nudged_run *run)
{
    kernel_test *const t = context;
    const bool has_control = t->kernel.graph && run->control == TOLCAL_ROUNDED_STEPS;
    if (run->weights.run || (run->rounded_to && !has_control))
        return TOLCAL_MISMATCH;
    tolcal_status status = choose_buffers(t, run);
    if (run->wants & (TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_CHECK))
        memcpy(run->actual, t->actual.arrays, t->actual.count * sizeof *run->actual);
    if (status == TOLCAL_OK && run->wants & TOLCAL_WANTS_KERNEL)
        status = run_kernel(t, run);
    if (status == TOLCAL_OK && run->wants & TOLCAL_WANTS_CHECK && t->kernel.graph)
        status = check_by_reruns(t, run);
    return status ? status : run_reference(t, run);
}

/* The kernel would overrun arrays that do not fit its graph. */
static tolcal_status require_fitting_arrays(kernel_test *t)
{
    const tolcal_run run = graph_run_of(t);
    view *shapes = NULL;
    tolcal_status status = tolcal_bind(t->kernel.graph, &run, &shapes, t->message);
    if (status == TOLCAL_OK)
        status = tolcal_require_outputs(t->kernel.graph, &run, shapes, t->message);
    free(shapes);
    return status;
}

static tolcal_status make_lists(kernel_test *t)
{
    const tolcal_kernel *const k = &t->kernel;
    t->names = (const char **)calloc(k->output_count, sizeof *t->names);
    t->passed = calloc(k->output_count, sizeof *t->passed);
    t->allowances = calloc(k->output_count, sizeof *t->allowances);
    t->resolutions = calloc(k->output_count, sizeof *t->resolutions);
    t->uses = calloc(k->input_count + 1, sizeof *t->uses);
    if (!t->names || !t->passed || !t->allowances || !t->resolutions || !t->uses)
        return TOLCAL_NO_MEMORY;
    for (size_t i = 0; k->still && i < k->input_count; i++)
        t->uses[i].role = k->still[i] ? TOLCAL_STILL : TOLCAL_ARGUMENT;
    return TOLCAL_OK;
}

static tolcal_status prepare_test(kernel_test *t)
{
    const tolcal_kernel *const k = &t->kernel;
    if (!k->run || !k->outputs || !k->output_count || (k->input_count && !k->inputs))
        return invalid(t->message,
                       "a kernel needs its function, its inputs and at least one output");
    if (!k->graph == !k->exact || (k->graph && k->plain))
        return invalid(t->message,
                       "the reference is either a graph, or `exact` and perhaps `plain`");
    const buffer_kind plain = k->graph ? BUFFERS_WIDE : BUFFERS_ALIKE;
    const size_t wide_inputs = k->graph ? 0 : k->input_count;
    const struct {
        buffers *made;
        const tolcal_array *like;
        size_t count;
        buffer_kind kind;
    } wanted[] = {{&t->inputs, k->inputs, k->input_count, BUFFERS_INPUTS},
                  {&t->wide_inputs, k->inputs, wide_inputs, BUFFERS_WIDE},
                  {&t->actual, k->outputs, k->output_count, BUFFERS_ALIKE},
                  {&t->exact, k->outputs, k->output_count, BUFFERS_WIDE},
                  {&t->plain, k->outputs, k->output_count, plain}};
    tolcal_status status = make_lists(t);
    for (int i = 0; status == TOLCAL_OK && i < COUNT_OF(wanted); i++)
        status = tolcal_make_buffers(wanted[i].made, wanted[i].like, wanted[i].count,
                                     wanted[i].kind, t->message);
    t->current = &t->inputs;
    return status == TOLCAL_OK && k->graph ? require_fitting_arrays(t) : status;
}

static tolcal_status judge_kernel(kernel_test *t, tolcal_kernel_report **report)
{
    const tolcal_kernel *const k = &t->kernel;
    const tolcal_runs runs = {.evaluate = answer_run,
                              .context = t,
                              .output_count = k->output_count,
                              .names = t->names,
                              .inputs = k->inputs,
                              .input_count = k->input_count,
                              .passed = k->graph ? t->passed : NULL,
                              .allowances = t->allowances,
                              .resolutions = t->resolutions,
                              .precision = k->precision,
                              .never_upcasts = k->graph && !tolcal_upcasts(k->graph),
                              .uses = t->uses,
                              .approximation = k->approximation,
                              .vary = k->vary};
    const tolcal_status status = tolcal_check_runs(&t->words, &runs, &t->options, report);
    if (report && *report && t->first && status != TOLCAL_INVALID) {
        tolcal_attach_first_check(*report, t->first);
        t->first = NULL;
    }
    return status;
}

static void free_kernel_test(kernel_test *t)
{
    buffers *const all[] = {&t->inputs, &t->wide_inputs, &t->laid_out,
                            &t->actual, &t->exact,       &t->plain};
    for (int i = 0; i < COUNT_OF(all); i++)
        tolcal_free_buffers(all[i]);
    tolcal_report_free(t->first);
    tolcal_report_free(t->last_check);
    free((void *)t->names);
    free(t->passed);
    free(t->allowances);
    free(t->resolutions);
    free(t->uses);
}

tolcal_status tolcal_check_kernel(const tolcal_spec *spec, const tolcal_kernel *kernel,
                                  const tolcal_options *options, tolcal_kernel_report **report)
{
    kernel_test t = {.kernel = COPY_OR_DEFAULT(tolcal_kernel, kernel),
                     .options = COPY_OR_DEFAULT(tolcal_options, options)};
    tolcal_status status = TOLCAL_INVALID;
    if (report)
        *report = NULL;
    if (!tolcal_adopt_spec(&t.words, spec, t.message) && !tolcal_check_ranges(&t.words, t.message))
        status = prepare_test(&t);
    status = status ? tolcal_report_kernel_error(status, t.message, &t.options, report)
                    : judge_kernel(&t, report);
    free_kernel_test(&t);
    return status;
}
