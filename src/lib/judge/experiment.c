/* Asking a computation for its reference and its reruns, until the verdict is clear. */
#include <stdlib.h>

#include "core/own_device.h"
#include "core/profile.h"
#include "core/spec.h"
#include "lib/check/check.h"
#include "lib/judge/reruns.h"
#include "lib/library.h"

#define LABEL_SIZE 96
/* Times the limit. For more reruns to save such an output, their variance would have to be 17 times
 * that of the first 8. Stopping changes how long a failure takes, and makes no pass. */
#define PLAINLY_WRONG 3

tolcal_status tolcal_try(experiment *e, tolcal_trial *trial)
{
    trial->spec = &e->words;
    trial->values = e->values;
    const tolcal_status status = e->computation->evaluate(e->computation->context, trial);
    trial->text[sizeof trial->text - 1] = '\0';
    if (status)
        memcpy(e->message, trial->text, sizeof e->message);
    return status == TOLCAL_MISMATCH ? TOLCAL_INVALID : status;
}

static const char *label_of(const experiment *e, const char *role, size_t i, char label[LABEL_SIZE])
{
    const char *const name = e->computation->names ? e->computation->names[i] : NULL;
    snprintf(label, LABEL_SIZE, "%s%s%.63s", role, name ? " " : "", name ? name : "");
    return label;
}

static tolcal_status require_shape(experiment *e, const char *label, const view *v,
                                   const view *wanted)
{
    char shapes[2][SHAPE_TEXT_SIZE];
    if (tolcal_same_shape(v, wanted))
        return TOLCAL_OK;
    return invalid(e->message, "%s has shape %s, but the reference gives %s", label,
                   tolcal_shape_text(v->array.rank, v->array.shape, shapes[0]),
                   tolcal_shape_text(wanted->array.rank, wanted->array.shape, shapes[1]));
}

tolcal_status tolcal_tried_value(experiment *e, size_t i, view *value)
{
    char label[LABEL_SIZE];
    const view *const actual = &e->spreads[i].actual;
    if (tolcal_view(&e->values[i], label_of(e, "the value of output", i, label), value, e->message))
        return TOLCAL_INVALID;
    return require_shape(e, label_of(e, "output", i, label), actual, value);
}

/* For the report. Each op finds its own, and the products' is the one that varies. */
static tolcal_unit unit_of(const experiment *e)
{
    const tolcal_spec *const user = &e->words;
    const bool uses_cores = e->has & TOLCAL_HAS_NARROW_PRODUCT || user->dtype == TOLCAL_TF32;
    tolcal_spec product = {.op = TOLCAL_DOT, .unit = user->unit, .profile = user->profile};
    tolcal_default_to_device(&product, uses_cores ? TOLCAL_BF16 : TOLCAL_F32);
    if (product.unit)
        return product.unit;
    return uses_cores ? TOLCAL_TENSOR : TOLCAL_FMA;
}

static tolcal_status resolve_output(experiment *e, spread *s)
{
    const tolcal_spec *const user = &e->words;
    const tolcal_dtype stored = s->actual.array.dtype;
    s->spec = (tolcal_spec){.dtype = stored == TOLCAL_F64 && e->has & TOLCAL_HAS_F64 ? TOLCAL_F64
                                                                                     : TOLCAL_F32,
                            .acc = user->acc,
                            .order = user->order,
                            .outputs = max_i64(s->actual.count, 1),
                            .false_alarm = user->false_alarm,
                            .profile = user->profile,
                            .slack = user->slack,
                            .atol = user->atol,
                            .rtol = user->rtol,
                            .worst_case = user->worst_case,
                            .split_k = user->split_k,
                            .partial = user->partial};
    if (tolcal_resolve_spec(&s->spec, e->message))
        return TOLCAL_INVALID;
    s->spec.dtype = user->dtype == TOLCAL_TF32 ? TOLCAL_TF32 : s->spec.dtype;
    s->spec.out =
        is_float(stored) && user->out ? user->out : tolcal_implied_out(user->dtype, &s->actual);
    s->spec.unit = unit_of(e);
    const tolcal_spec given = {.out = s->spec.out, .reference = user->reference};
    s->spec.reference =
        e->computation->expected ? tolcal_implied_reference(&given, &s->expected) : TOLCAL_EXACT;
    if (!s->spec.reference)
        s->spec.reference = e->has & TOLCAL_HAS_F64 ? TOLCAL_PEER : TOLCAL_EXACT;
    /* Half for the elements, and half for the tests of them together. */
    s->chance = s->spec.false_alarm / 2 / (double)e->computation->output_count;
    return TOLCAL_OK;
}

static tolcal_status start_output(experiment *e, size_t i)
{
    const tolcal_computation *const c = e->computation;
    spread *const s = &e->spreads[i];
    char label[LABEL_SIZE];
    view reference;
    if (tolcal_view(&c->outputs[i], label_of(e, "output", i, label), &s->actual, e->message) ||
        tolcal_tried_value(e, i, &reference))
        return TOLCAL_INVALID;
    if (!is_float(s->actual.array.dtype) && is_float(reference.array.dtype))
        return invalid(e->message, "%s is %s, but the reference gives floats; declare the cast",
                       label, dtype_name(s->actual.array.dtype));
    label_of(e, "the reference for", i, label);
    if (c->expected && (tolcal_view(&c->expected[i], label, &s->expected, e->message) ||
                        require_shape(e, label, &s->expected, &reference)))
        return TOLCAL_INVALID;
    return resolve_output(e, s) ? TOLCAL_INVALID : tolcal_start_spread(s, &reference);
}

static tolcal_status add_trial(experiment *e, tolcal_trial trial,
                               void (*add)(spread *, const view *))
{
    tolcal_status status = tolcal_try(e, &trial);
    for (size_t i = 0; status == TOLCAL_OK && i < e->computation->output_count; i++) {
        view value;
        status = tolcal_tried_value(e, i, &value);
        if (status == TOLCAL_OK)
            add(&e->spreads[i], &value);
    }
    return status;
}

bool tolcal_is_quiet(spread *s, int reruns, bool equal_nan, aggregate_result *aggregate)
{
    comparison c = tolcal_compare_spread(s, reruns, equal_nan);
    scan found;
    c.stop_at_failure = true;
    tolcal_scan(&c, &found);
    *aggregate = (aggregate_result){0};
    if (is_float(s->spec.out) && !tolcal_test_aggregates(s, aggregate))
        return false;
    return !found.failures && !aggregate->notes;
}

/* More reruns can only add to the squares, so what passes on those so far passes on them all. */
static bool is_settled(experiment *e)
{
    for (size_t i = 0; i < e->computation->output_count; i++) {
        aggregate_result aggregate;
        if (!tolcal_is_quiet(&e->spreads[i], MOST_RERUNS, e->options->equal_nan, &aggregate) &&
            !(aggregate.excess > PLAINLY_WRONG && is_strict(e->options)))
            return false;
    }
    return true;
}

tolcal_status tolcal_start_experiment(experiment *e)
{
    const size_t outputs = e->computation->output_count;
    e->spreads = calloc(outputs, sizeof *e->spreads);
    e->values = calloc(outputs, sizeof *e->values);
    tolcal_trial first = {.kind = TOLCAL_TRIAL_REFERENCE};
    tolcal_status status = e->spreads && e->values ? tolcal_try(e, &first) : TOLCAL_NO_MEMORY;
    e->notes = first.notes;
    e->has = first.has;
    e->cost = first.cost;
    e->profile = first.profile ? first.profile : e->words.profile->name;
    for (size_t i = 0; status == TOLCAL_OK && i < outputs; i++)
        status = start_output(e, i);
    return status;
}

tolcal_status tolcal_run_experiment(experiment *e)
{
    tolcal_status status = tolcal_start_experiment(e);
    if (status == TOLCAL_OK && e->words.worst_case) {
        e->notes |= TOLCAL_WORST_CASE;
        return add_trial(e, (tolcal_trial){.kind = TOLCAL_TRIAL_BOUNDS}, tolcal_add_bounds);
    }
    for (int done = 0; status == TOLCAL_OK && done < MOST_RERUNS; done++) {
        if (done >= KEPT_RERUNS && done % 4 == 0 && is_settled(e))
            break;
        const tolcal_trial noisy = {
            .kind = TOLCAL_TRIAL_NOISY, .seed = (uint64_t)done + 1, .shared = done % 2};
        status = add_trial(e, noisy, tolcal_add_rerun);
    }
    for (size_t i = 0; status == TOLCAL_OK && i < e->computation->output_count; i++)
        tolcal_break_exact_ties(&e->spreads[i]);
    return status;
}

void tolcal_free_experiment(experiment *e)
{
    for (size_t i = 0; e->spreads && i < e->computation->output_count; i++)
        tolcal_free_spread(&e->spreads[i]);
    free(e->spreads);
    free(e->values);
}
