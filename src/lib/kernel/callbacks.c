/* tolcal_check_kernel(): a kernel and its reference, as runs for tolcal_check_runs(). */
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
    buffers actual, exact, plain;
    unsigned char integer_fill;
    bool has_run; /* `actual` holds the kernel's outputs for the given inputs */
    char message[TOLCAL_MESSAGE_SIZE];
} kernel_test;

/* A function may write to its inputs, so each call gets them afresh. */
static void fill_inputs(kernel_test *t, const tolcal_nudging *how)
{
    for (size_t i = 0; i < t->kernel.input_count; i++) {
        const bool is_still = t->kernel.still && t->kernel.still[i];
        tolcal_copy_input(&t->inputs, i, &t->kernel.inputs[i],
                          is_still ? &(tolcal_nudging){0} : how);
    }
}

static tolcal_status call_function(kernel_test *t, tolcal_function function, const char *role,
                                   const buffers *inputs, buffers *outputs, char *message)
{
    tolcal_poison(outputs, t->integer_fill);
    const tolcal_status status = function(t->kernel.context, inputs->arrays, outputs->starts);
    if (status == TOLCAL_OK || status == TOLCAL_NO_MEMORY)
        return status;
    snprintf(message, TOLCAL_MESSAGE_SIZE, "the %s returned status %d", role, (int)status);
    return TOLCAL_MISMATCH;
}

static tolcal_run graph_run_of(const kernel_test *t)
{
    tolcal_run run = {.inputs = t->inputs.arrays,
                      .input_count = t->inputs.count,
                      .outputs = t->actual.arrays,
                      .output_count = t->actual.count};
    memcpy(run.block, t->kernel.block, sizeof run.block);
    memcpy(run.grid, t->kernel.grid, sizeof run.grid);
    return run;
}

static tolcal_status run_reference(kernel_test *t, const tolcal_nudging *how, char *message)
{
    const tolcal_kernel *const k = &t->kernel;
    fill_inputs(t, how);
    if (k->graph) {
        const tolcal_run run = graph_run_of(t);
        return tolcal_evaluate_graph(k->graph, &t->words, &run, t->exact.starts, t->plain.starts,
                                     message);
    }
    tolcal_widen(&t->wide_inputs, &t->inputs);
    const tolcal_status status =
        call_function(t, k->exact, "exact reference", &t->wide_inputs, &t->exact, message);
    if (status || !k->plain)
        return status;
    return call_function(t, k->plain, "plain reference", &t->inputs, &t->plain, message);
}

static tolcal_status run_kernel(kernel_test *t, const tolcal_nudging *how, char *message)
{
    if (how->run == 0 && t->has_run)
        return TOLCAL_OK;
    t->has_run = how->run == 0;
    fill_inputs(t, how);
    return call_function(t, t->kernel.run, "kernel", &t->inputs, &t->actual, message);
}

static tolcal_status answer_run(void *context, tolcal_nudged_run *run)
{
    kernel_test *const t = context;
    if (run->rounded_to)
        return TOLCAL_MISMATCH;
    const size_t size = t->actual.count * sizeof *run->actual;
    memcpy(run->actual, t->actual.arrays, size);
    memcpy(run->exact, t->exact.arrays, size);
    if (t->kernel.graph || t->kernel.plain)
        memcpy(run->plain, t->plain.arrays, size);
    const tolcal_status status = run_kernel(t, &run->nudging, run->text);
    return status ? status : run_reference(t, &run->nudging, run->text);
}

/* Judges the kernel on the given inputs, as tolcal_validate() does. */
static tolcal_status check_first(kernel_test *t, tolcal_report **first)
{
    const tolcal_nudging given = {0};
    const tolcal_status ran = run_kernel(t, &given, t->message);
    if (ran)
        return ran == TOLCAL_MISMATCH ? TOLCAL_INVALID : ran;
    fill_inputs(t, &given);
    const tolcal_run run = graph_run_of(t);
    tolcal_options options = t->options;
    options.strict = options.keep_arrays = true;
    const tolcal_status status = tolcal_validate(t->kernel.graph, &t->words, &run, &options, first);
    if (status == TOLCAL_INVALID)
        memcpy(t->message, (*first)->tolerance->message, sizeof t->message);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* The first report's status speaks for all outputs, so each one's is read from its figures. */
static bool has_passed(const tolcal_report *one)
{
    return !one->failures && !(one->notes & (TOLCAL_HIGH_RMS | TOLCAL_BIASED | TOLCAL_MISROUNDED));
}

/* What tolcal_runs points to. */
typedef struct {
    const char **names;
    bool *passed;
    tolcal_array *allowances;
    double *resolutions;
    text_buffer still;
} runs_lists;

static bool make_lists(const tolcal_kernel *k, const tolcal_report *first, runs_lists *lists)
{
    *lists = (runs_lists){0};
    for (size_t i = 0; i < k->input_count; i++) {
        if (k->still && k->still[i])
            tolcal_put(&lists->still, "%sinput %zu", lists->still.length ? ", " : "", i);
    }
    if (lists->still.failed)
        return false;
    if (!first)
        return true;
    lists->names = (const char **)calloc(k->output_count, sizeof *lists->names);
    lists->passed = calloc(k->output_count, sizeof *lists->passed);
    lists->allowances = calloc(k->output_count, sizeof *lists->allowances);
    lists->resolutions = calloc(k->output_count, sizeof *lists->resolutions);
    if (!lists->names || !lists->passed || !lists->allowances || !lists->resolutions)
        return false;
    size_t i = 0;
    for (const tolcal_report *one = first; one; one = one->next, i++) {
        const tolcal_array *const output = &k->outputs[i];
        lists->names[i] = one->output;
        lists->passed[i] = has_passed(one);
        lists->allowances[i] =
            tolcal_contiguous(one->allowances, TOLCAL_F64, output->rank, output->shape).array;
        lists->resolutions[i] = one->resolution;
    }
    return true;
}

static void free_lists(runs_lists *lists)
{
    free((void *)lists->names);
    free(lists->passed);
    free(lists->allowances);
    free(lists->resolutions);
    free(lists->still.chars);
}

/* Takes over `first`, which is NULL without a graph. */
static tolcal_status judge_kernel(kernel_test *t, tolcal_report *first,
                                  tolcal_kernel_report **report)
{
    const tolcal_kernel *const k = &t->kernel;
    runs_lists lists;
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (make_lists(k, first, &lists)) {
        const tolcal_runs runs = {.evaluate = answer_run,
                                  .context = t,
                                  .output_count = k->output_count,
                                  .names = lists.names,
                                  .inputs = k->inputs,
                                  .input_count = k->input_count,
                                  .passed = lists.passed,
                                  .allowances = lists.allowances,
                                  .resolutions = lists.resolutions,
                                  .precision = k->precision,
                                  .still = lists.still.chars,
                                  .never_upcasts = k->graph && !tolcal_upcasts(k->graph)};
        status = tolcal_check_runs(&t->words, &runs, &t->options, report);
    }
    if (report && *report && first)
        tolcal_attach_first_check(*report, first);
    else
        tolcal_report_free(first);
    free_lists(&lists);
    return status;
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

static tolcal_status prepare_test(kernel_test *t)
{
    const tolcal_kernel *const k = &t->kernel;
    if (!k->run || !k->outputs || !k->output_count || (k->input_count && !k->inputs))
        return invalid(t->message,
                       "a kernel needs its function, its inputs and at least one output");
    if (!k->graph == !k->exact || (k->graph && k->plain))
        return invalid(t->message,
                       "the reference is either a graph, or `exact` and perhaps `plain`");
    if (tolcal_check_precision(&k->precision, t->message))
        return TOLCAL_INVALID;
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
    tolcal_status status = TOLCAL_OK;
    for (int i = 0; status == TOLCAL_OK && i < COUNT_OF(wanted); i++)
        status = tolcal_make_buffers(wanted[i].made, wanted[i].like, wanted[i].count,
                                     wanted[i].kind, t->message);
    return status == TOLCAL_OK && k->graph ? require_fitting_arrays(t) : status;
}

static tolcal_status judge_with_fill(kernel_test *t, unsigned char integer_fill,
                                     tolcal_kernel_report **report)
{
    tolcal_report *first = NULL;
    t->integer_fill = integer_fill;
    t->has_run = false;
    const tolcal_status status = t->kernel.graph ? check_first(t, &first) : TOLCAL_OK;
    if (status == TOLCAL_OK)
        return judge_kernel(t, first, report);
    tolcal_report_free(first);
    return tolcal_report_kernel_error(status, t->message, &t->options, report);
}

/* Integers have no NaN, and any one fill may be just what the kernel should have written. */
static tolcal_status judge_with_each_fill(kernel_test *t, tolcal_kernel_report **report)
{
    bool has_integers = false;
    for (size_t i = 0; i < t->actual.count; i++)
        has_integers |= !is_float(t->actual.arrays[i].dtype);
    const tolcal_status status = judge_with_fill(t, 0xff, report);
    if (status || !has_integers)
        return status;
    tolcal_kernel_report_free(report ? *report : NULL);
    return judge_with_fill(t, 0, report);
}

tolcal_status tolcal_check_kernel_sized(const tolcal_spec *spec, size_t spec_size,
                                        const tolcal_kernel *kernel, size_t kernel_size,
                                        const tolcal_options *options, size_t options_size,
                                        tolcal_kernel_report **report)
{
    kernel_test t = {0};
    tolcal_status status = TOLCAL_INVALID;
    if (report)
        *report = NULL;
    if (!tolcal_adopt(&t.options, sizeof t.options, options, options_size, "options", t.message) &&
        !tolcal_adopt_spec(&t.words, spec, spec_size, t.message) &&
        !tolcal_check_ranges(&t.words, t.message) &&
        !tolcal_adopt(&t.kernel, sizeof t.kernel, kernel, kernel_size, "kernel", t.message))
        status = prepare_test(&t);
    status = status ? tolcal_report_kernel_error(status, t.message, &t.options, report)
                    : judge_with_each_fill(&t, report);
    buffers *const all[] = {&t.inputs, &t.wide_inputs, &t.actual, &t.exact, &t.plain};
    for (int i = 0; i < COUNT_OF(all); i++)
        tolcal_free_buffers(all[i]);
    return status;
}
