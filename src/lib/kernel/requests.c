/* Asking the front end for a run, and reading its answer. */
#include "lib/kernel/requests.h"

#include "lib/kernel/nudge.h"

static tolcal_status nudge_inputs(const front_end *f, const request *r, input_set *nudged)
{
    tolcal_status status = tolcal_borrow_inputs(f->inputs, nudged);
    for (size_t i = 0; status == TOLCAL_OK && r->nudging.run && i < nudged->count; i++) {
        const tolcal_dtype dtype = nudged->arrays[i].dtype;
        if (role_of_input(&f->runs, i) == TOLCAL_STILL || !can_be_nudged(dtype) ||
            (r->only && dtype != r->only))
            continue;
        status = tolcal_own_input(nudged, i);
        if (nudged->memory[i])
            status = tolcal_nudge(&nudged->arrays[i], nudged->memory[i], &r->nudging);
    }
    return status;
}

static void keep_first_text(char kept[TOLCAL_MESSAGE_SIZE], const char said[TOLCAL_MESSAGE_SIZE])
{
    if (!*kept)
        snprintf(kept, TOLCAL_MESSAGE_SIZE, "%.*s", TOLCAL_MESSAGE_SIZE - 1, said);
}

tolcal_status tolcal_ask(front_end *f, const request *r)
{
    const size_t count = f->runs.output_count;
    input_set nudged;
    tolcal_status status = nudge_inputs(f, r, &nudged);
    tolcal_nudged_run run = {.nudging = r->nudging,
                             .actual = f->answers,
                             .exact = f->answers + count,
                             .plain = f->answers + 2 * count,
                             .rounded_to = r->rounded_to,
                             .control = r->control,
                             .wants = r->wants,
                             .inputs = nudged.arrays,
                             .layouts = nudged.is_laid_out ? nudged.layouts : NULL,
                             .has_same_inputs = r->has_same_inputs,
                             .weights = r->weights,
                             .variant = f->variant,
                             .progress = f->progress,
                             .false_alarm = f->false_alarm};
    memset(f->answers, 0, 3 * count * sizeof *f->answers);
    if (status == TOLCAL_OK)
        status = f->runs.evaluate(f->runs.context, &run);
    tolcal_free_inputs(&nudged);
    f->has_stopped |= status && status != TOLCAL_MISMATCH;
    if (status) {
        *f->message = '\0';
        keep_first_text(f->message, run.text);
    }
    keep_first_text(f->overrun, run.overrun);
    keep_first_text(f->changed, run.changed);
    if (run.cannot_check)
        f->runs.passed = NULL;
    f->weight_count = run.weight_count;
    return status;
}

static bool is_answered(const tolcal_array *array)
{
    return array->data || array->rank; /* an empty array may have no address */
}

static tolcal_status view_like(front_end *f, size_t i, const tolcal_array *array, const view *like,
                               view *v)
{
    char shapes[2][SHAPE_TEXT_SIZE];
    if (tolcal_view(array, "an output", v, f->message))
        return TOLCAL_INVALID;
    if (like && !tolcal_same_shape(v, like))
        return invalid(f->message, "output %zu has shape %s, but the reference gives %s", i,
                       tolcal_shape_text(like->array.rank, like->array.shape, shapes[0]),
                       tolcal_shape_text(v->array.rank, v->array.shape, shapes[1]));
    return TOLCAL_OK;
}

tolcal_status tolcal_view_answer(front_end *f, size_t i, const view *like, run_views *run)
{
    const size_t count = f->runs.output_count;
    const tolcal_array *const exact = &f->answers[count + i];
    const tolcal_array *const plain = &f->answers[2 * count + i];
    const bool has_run = is_answered(&f->answers[i]);
    const tolcal_array *const stand_in = is_answered(plain) ? plain : exact;
    *run = (run_views){0};
    if (view_like(f, i, has_run ? &f->answers[i] : stand_in, NULL, &run->actual) ||
        view_like(f, i, exact, &run->actual, &run->exact) ||
        (is_answered(plain) && view_like(f, i, plain, &run->actual, &run->plain)))
        return TOLCAL_INVALID;
    const tolcal_dtype dtype = run->actual.array.dtype;
    const bool has_floats =
        is_float(run->exact.array.dtype) || (plain->data && is_float(run->plain.array.dtype));
    if (!is_float(dtype) && has_floats)
        return invalid(f->message, "output %zu is %s, but the reference gives floats", i,
                       dtype_name(dtype));
    if (like && (!tolcal_same_shape(&run->actual, like) || (has_run && dtype != like->array.dtype)))
        return invalid(f->message, "output %zu changes its shape or its type", i);
    return TOLCAL_OK;
}

tolcal_status tolcal_view_allowances(front_end *f, size_t i, const view *like, view *allowances)
{
    *allowances = (view){0};
    if (!f->runs.passed || !f->runs.allowances || !f->runs.allowances[i].data)
        return TOLCAL_OK;
    return view_like(f, i, &f->runs.allowances[i], like, allowances);
}
