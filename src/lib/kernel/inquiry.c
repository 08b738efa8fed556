/* tolcal_check_runs(): asking for nudged runs until every output's verdict is clear. */
#include <stdlib.h>

#include "core/spec.h"
#include "lib/judge/spread.h"
#include "lib/kernel/kernel_report.h"
#include "lib/kernel/nudge.h"
#include "lib/kernel/reach.h"
#include "lib/library.h"

/* The runs are looked at after 7, 11 and 15. Most verdicts are clear at the first look. */
#define RUNS_BETWEEN_LOOKS 4
#define LOOKS 3

static tolcal_status ask_for_run(inquiry *q, tolcal_dtype rounded_to)
{
    const size_t count = q->runs.output_count;
    memset(q->arrays, 0, 3 * count * sizeof *q->arrays);
    tolcal_nudged_run run = {q->nudging, q->arrays, q->arrays + count, q->arrays + 2 * count,
                             "",         rounded_to};
    const tolcal_status status = q->runs.evaluate(q->runs.context, &run);
    run.text[sizeof run.text - 1] = '\0';
    memcpy(q->message, run.text, sizeof q->message);
    return status;
}

static tolcal_status view_like(inquiry *q, size_t i, const tolcal_array *array, const view *like,
                               view *v)
{
    char shapes[2][SHAPE_TEXT_SIZE];
    if (tolcal_view(array, "an output", v, q->message))
        return TOLCAL_INVALID;
    if (!tolcal_same_shape(v, like))
        return invalid(q->message, "output %zu has shape %s, but the reference gives %s", i,
                       tolcal_shape_text(like->array.rank, like->array.shape, shapes[0]),
                       tolcal_shape_text(v->array.rank, v->array.shape, shapes[1]));
    return TOLCAL_OK;
}

static tolcal_status view_run(inquiry *q, size_t i, run_views *run)
{
    const size_t count = q->runs.output_count;
    const tolcal_array *const plain = &q->arrays[2 * count + i];
    const view *const given = &q->outputs[i].record.shape;
    *run = (run_views){0};
    if (tolcal_view(&q->arrays[i], "an output", &run->actual, q->message) ||
        view_like(q, i, &q->arrays[count + i], &run->actual, &run->exact) ||
        (plain->data && view_like(q, i, plain, &run->actual, &run->plain)))
        return TOLCAL_INVALID;
    const tolcal_dtype dtype = run->actual.array.dtype;
    const bool has_floats =
        is_float(run->exact.array.dtype) || (plain->data && is_float(run->plain.array.dtype));
    if (!is_float(dtype) && has_floats)
        return invalid(q->message, "output %zu is %s, but the reference gives floats", i,
                       dtype_name(dtype));
    if (q->nudging.run && (!tolcal_same_shape(&run->actual, given) || dtype != given->array.dtype))
        return invalid(q->message, "output %zu changes its shape or its type", i);
    return TOLCAL_OK;
}

static void close_as(examined_output *o, tolcal_verdict verdict, verdict_reason reason)
{
    /* With no nudged runs, a pass is an exact match. */
    const double resolution = verdict == TOLCAL_RIGHT ? 0 : NAN;
    o->outcome = (outcome){
        .verdict = verdict, .reason = reason, .resolution = resolution, .runs = o->record.runs};
    o->is_open = false;
}

static tolcal_status start_examining(inquiry *q, size_t i)
{
    const tolcal_runs *const runs = &q->runs;
    examined_output *const o = &q->outputs[i];
    run_views run;
    view allowances = {0};
    if (view_run(q, i, &run) ||
        (runs->allowances && view_like(q, i, &runs->allowances[i], &run.actual, &allowances)))
        return TOLCAL_INVALID;
    /* The first check gives half of its chance to the elements. */
    const double elements = (double)runs->output_count * (double)max_i64(run.actual.count, 1);
    const double deviations = tolcal_student(MOST_RERUNS, q->false_alarm / 2 / elements);
    if (tolcal_start_record(&o->record, &run, &allowances, deviations, q->options.equal_nan))
        return TOLCAL_NO_MEMORY;
    const tolcal_dtype dtype = run.actual.array.dtype;
    if (o->record.mismatch.count || (!is_float(dtype) && runs->passed))
        close_as(o, TOLCAL_WRONG, REASON_MISMATCH);
    else if (!is_float(dtype) || !run.actual.count)
        close_as(o, TOLCAL_RIGHT, REASON_NONE);
    else
        o->standard = tolcal_standard(runs, dtype);
    return TOLCAL_OK;
}

static bool any_is_open(const inquiry *q)
{
    for (size_t i = 0; i < q->runs.output_count; i++)
        if (q->outputs[i].is_open)
            return true;
    return false;
}

/* Returns TOLCAL_MISMATCH if the inputs were refused, or took the reference outside its domain. */
static tolcal_status add_nudged_run(inquiry *q)
{
    q->nudging.run = ++q->made;
    tolcal_status status = ask_for_run(q, 0);
    for (size_t i = 0; status == TOLCAL_OK && i < q->runs.output_count; i++) {
        examined_output *const o = &q->outputs[i];
        run_views run;
        if (!o->is_open)
            continue;
        status = view_run(q, i, &run) ? TOLCAL_MISMATCH : tolcal_record_run(&o->record, &run);
        if (status == TOLCAL_OK && o->record.has_left_domain) {
            snprintf(q->message, sizeof q->message, "the reference gives NaN for them");
            status = TOLCAL_MISMATCH;
        }
    }
    return status;
}

static void start_again(inquiry *q)
{
    q->made = 0;
    for (size_t i = 0; i < q->runs.output_count; i++)
        if (q->outputs[i].is_open)
            tolcal_forget_runs(&q->outputs[i].record);
}

static tolcal_status look_at_output(inquiry *q, examined_output *o, bool is_last)
{
    /* No value moves by less than its step. */
    const tolcal_dtype in = tolcal_narrowest_input(&q->runs);
    const double moved = fmax(q->nudging.size, in ? 2 * unit_roundoff(format_of(in)) : 0);
    look l = {.chance = q->false_alarm / LOOKS / (double)q->runs.output_count};
    const tolcal_status status = tolcal_look_at(&o->record, &o->standard, moved, &l, &o->outcome);
    o->is_open = l.wants_more && !is_last;
    return status;
}

/* The 16-bit type whose roundings could be what lasts in this output, or 0. */
static tolcal_dtype stuck_type(const examined_output *o)
{
    const tolcal_dtype dtype = o->standard.dtype;
    const bool is_narrow = dtype && is_float(dtype) && format_of(dtype)->bytes == 2;
    return is_narrow && may_be_a_rounding(&o->outcome) ? dtype : 0;
}

/* Returns TOLCAL_MISMATCH if the reference cannot be rounded so. */
static tolcal_status add_rounded_run(inquiry *q, tolcal_dtype dtype)
{
    const size_t count = q->runs.output_count;
    tolcal_status status = ask_for_run(q, dtype);
    for (size_t i = 0; status == TOLCAL_OK && i < count; i++) {
        examined_output *const o = &q->outputs[i];
        view exact;
        view rounded;
        if (o->standard.dtype != dtype)
            continue;
        if (view_like(q, i, &q->arrays[count + i], &o->record.shape, &exact) ||
            view_like(q, i, &q->arrays[2 * count + i], &o->record.shape, &rounded))
            return TOLCAL_MISMATCH;
        status = tolcal_add_rounded_run(&o->stuck, dtype, &exact, &rounded);
    }
    return status;
}

/* This is done once, and only when a verdict would turn on it. */
static tolcal_status measure_stuck_roundings(inquiry *q, tolcal_dtype dtype)
{
    tolcal_status status = TOLCAL_OK;
    q->has_measured_stuck = true;
    for (q->nudging.run = 1; status == TOLCAL_OK && q->nudging.run <= STUCK_RUNS; q->nudging.run++)
        status = add_rounded_run(q, dtype);
    for (size_t i = 0; status == TOLCAL_OK && i < q->runs.output_count; i++)
        q->outputs[i].standard.stuck = tolcal_stuck_variance(&q->outputs[i].stuck);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

static tolcal_status look_at_outputs(inquiry *q)
{
    const int most = q->runs.most_runs ? q->runs.most_runs : MOST_NUDGED_RUNS;
    const bool is_look =
        q->made >= TOLCAL_FEWEST_RUNS && (q->made - TOLCAL_FEWEST_RUNS) % RUNS_BETWEEN_LOOKS == 0;
    const bool is_last = q->made + RUNS_BETWEEN_LOOKS > (int)min_i64(most, MOST_NUDGED_RUNS);
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < q->runs.output_count; i++) {
        examined_output *const o = &q->outputs[i];
        if (o->is_open && o->record.mismatch.count)
            close_as(o, TOLCAL_WRONG, REASON_MISMATCH);
        if (!o->is_open || !is_look)
            continue;
        status = look_at_output(q, o, is_last);
        if (status || !stuck_type(o) || q->has_measured_stuck)
            continue;
        status = measure_stuck_roundings(q, stuck_type(o));
        if (status == TOLCAL_OK && o->standard.stuck > 0)
            status = look_at_output(q, o, is_last);
    }
    return status;
}

static tolcal_status examine_open_outputs(inquiry *q)
{
    tolcal_status status = TOLCAL_OK;
    while (status == TOLCAL_OK && any_is_open(q)) {
        status = add_nudged_run(q);
        if (tolcal_change_nudges(q, status)) {
            start_again(q);
            status = TOLCAL_OK;
        } else if (status == TOLCAL_OK) {
            status = look_at_outputs(q);
        }
    }
    for (size_t i = 0; status == TOLCAL_MISMATCH && i < q->runs.output_count; i++)
        if (q->outputs[i].is_open)
            close_as(&q->outputs[i], TOLCAL_WRONG, REASON_REFUSED);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* Small integers are mostly powers of two, and roundings of those that stay will last. Moving them
 * may as well spoil a mask or a scale, so these runs can clear an output but never condemn one. */
static tolcal_status examine_with_powers_of_two(inquiry *q)
{
    for (size_t i = 0; i < q->runs.output_count; i++) {
        examined_output *const o = &q->outputs[i];
        o->is_open = may_be_a_rounding(&o->outcome);
        o->before = o->outcome;
    }
    if (!any_is_open(q))
        return TOLCAL_OK;
    q->nudging.powers_of_two = true;
    start_again(q);
    const tolcal_status status = examine_open_outputs(q);
    for (size_t i = 0; i < q->runs.output_count; i++)
        if (q->outputs[i].outcome.verdict > TOLCAL_NOISY &&
            may_be_a_rounding(&q->outputs[i].before))
            q->outputs[i].outcome = q->outputs[i].before;
    return status;
}

static tolcal_status examine_nudged_runs(inquiry *q)
{
    if (!any_is_open(q))
        return TOLCAL_OK;
    q->nudging.size = q->runs.nudge > 0 ? q->runs.nudge : tolcal_usual_nudge(q);
    q->nudging.wide_size = tolcal_wide_nudge(q);
    const tolcal_status status = examine_open_outputs(q);
    if (status || !tolcal_leaves_many_still(q))
        return status;
    return examine_with_powers_of_two(q);
}

static tolcal_status inquire(inquiry *q)
{
    const size_t count = q->runs.output_count;
    q->outputs = calloc(count, sizeof *q->outputs);
    q->arrays = calloc(count, 3 * sizeof *q->arrays);
    if (!q->outputs || !q->arrays)
        return TOLCAL_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        q->outputs[i].is_open = !q->runs.passed || !q->runs.passed[i];
        const double resolution = q->runs.resolutions ? q->runs.resolutions[i] : NAN;
        q->outputs[i].outcome = (outcome){.verdict = TOLCAL_RIGHT, .resolution = resolution};
    }
    tolcal_status status = any_is_open(q) ? ask_for_run(q, 0) : TOLCAL_OK;
    if (status == TOLCAL_MISMATCH)
        return TOLCAL_INVALID;
    for (size_t i = 0; status == TOLCAL_OK && i < count; i++)
        if (q->outputs[i].is_open)
            status = start_examining(q, i);
    return status ? status : examine_nudged_runs(q);
}

static tolcal_status check_runs_request(const tolcal_runs *runs, char *message)
{
    if (!runs->evaluate || !runs->output_count)
        return invalid(message, "nudged runs need their function, and at least one output");
    if (runs->input_count && !runs->inputs)
        return invalid(message, "inputs is NULL");
    for (size_t i = 0; i < runs->input_count; i++)
        if (runs->inputs[i].dtype && !dtype_name(runs->inputs[i].dtype))
            return invalid(message, "input %zu has dtype %d, which names no type", i,
                           (int)runs->inputs[i].dtype);
    if (!(runs->nudge >= 0 && runs->nudge <= LARGEST_NUDGE))
        return invalid(message, "nudge is %g; it must be from 0 to %g", runs->nudge, LARGEST_NUDGE);
    if (runs->most_runs && runs->most_runs < TOLCAL_FEWEST_RUNS)
        return invalid(message, "a verdict needs %d nudged runs", TOLCAL_FEWEST_RUNS);
    return tolcal_check_precision(&runs->precision, message);
}

tolcal_status tolcal_check_runs_sized(const tolcal_spec *spec, size_t spec_size,
                                      const tolcal_runs *runs, size_t runs_size,
                                      const tolcal_options *options, size_t options_size,
                                      tolcal_kernel_report **report)
{
    inquiry q = {0};
    tolcal_spec words;
    tolcal_status status = TOLCAL_INVALID;
    if (!tolcal_adopt(&q.options, sizeof q.options, options, options_size, "options", q.message) &&
        !tolcal_adopt_spec(&words, spec, spec_size, q.message) &&
        !tolcal_check_ranges(&words, q.message) &&
        !tolcal_adopt(&q.runs, sizeof q.runs, runs, runs_size, "runs", q.message) &&
        !check_runs_request(&q.runs, q.message)) {
        q.false_alarm = words.false_alarm > 0 ? words.false_alarm : DEFAULT_FALSE_ALARM;
        status = inquire(&q);
    }
    if (status == TOLCAL_OK)
        status = tolcal_report_inquiry(&q, report);
    else
        status = tolcal_report_kernel_error(status, q.message, &q.options, report);
    for (size_t i = 0; q.outputs && i < q.runs.output_count; i++) {
        tolcal_free_record(&q.outputs[i].record);
        tolcal_free_stuck_sums(&q.outputs[i].stuck);
    }
    free(q.outputs);
    free(q.arrays);
    return status;
}
