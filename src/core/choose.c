/* Choosing the curves that answer a query. */
#include "core/choose.h"

#include "core/own_device.h"
#include "core/spec.h"

typedef struct {
    tolcal_op op;
    tolcal_dtype dtype; /* 0: any */
    tolcal_dtype acc;
    tolcal_unit unit;
    curve_kind kind;
    tolcal_order order; /* curves of this order are needed, and those it covers come along */
} wanted_curves;

typedef struct {
    error_model *model;
    curve_choice *choice;
    bool own_profile_used, too_many;
    bool others_used; /* some curves are not those of the profile's own device */
} chooser;

static bool matches(const curve *c, const wanted_curves *w)
{
    return !strcmp(c->op, op_name(w->op)) && !strcmp(c->unit, unit_name(w->unit)) &&
           !strcmp(c->acc, dtype_name(w->acc)) &&
           (!w->dtype || !strcmp(c->dtype, dtype_name(w->dtype))) &&
           !strcmp(c->kind, tolcal_word_name(&tolcal_curve_kinds, (int)w->kind));
}

static void take_curve(chooser *ch, const tolcal_profile *profile, size_t i)
{
    curve_choice *const choice = ch->choice;
    const curve *const c = curve_in(profile, i);
    const device_curve *const device = device_curve_in(profile, i);
    arithmetic *const found = &ch->model->cores.found;
    if (c->modelled)
        ch->model->notes |= TOLCAL_MODELLED;
    if (device) {
        /* Flushing f32's subnormals is not flushing f16's, which are far larger. */
        arithmetic own = device->found;
        own.flushes &= dtype_of_curve(c) == tolcal_deciding_dtype(&ch->model->spec);
        *found = tolcal_coarser(found, &own);
    }
    if (choice->count == MAX_CHOSEN_CURVES) {
        ch->too_many = true;
        return;
    }
    choice->probed[choice->count] = device != NULL;
    choice->curves[choice->count++] = c;
}

/* What a device does to one type, such as cutting f32 factors, says nothing of another. */
static bool is_peculiar_to_another_type(const chooser *ch, const device_curve *device)
{
    if (!device)
        return false;
    const tolcal_spec *const s = &ch->model->spec;
    const tolcal_dtype dtype = dtype_of_curve(&device->curve);
    if (dtype == s->dtype || dtype == s->dtype_b)
        return false;
    if (is_pointwise(s->op)) /* narrow types go through the function in the wide one */
        return dtype != s->acc;
    return tolcal_is_unusual(&device->found, s->acc);
}

static bool is_for_longer_sums(const chooser *ch, curve_scope scope)
{
    const int64_t n = ch->model->spec.n;
    return n > 0 && (double)n < scope.low;
}

/* Adds a profile's curves, and says whether one had the very order wanted. */
static bool take_from(chooser *ch, const tolcal_profile *profile, const wanted_curves *w)
{
    bool found = false;
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        if (!matches(c, w) || is_peculiar_to_another_type(ch, device_curve_in(profile, i)))
            continue;
        const int order = tolcal_word_find(&tolcal_orders, c->order);
        if (order < 0 || order > (int)w->order)
            continue;
        if (is_for_longer_sums(ch, scope_in(profile, i)))
            continue;
        found |= order == (int)w->order || w->kind == CURVE_ULPS;
        take_curve(ch, profile, i);
    }
    return found;
}

/* The order of the own device's curve that answers, or 0 if none does. A tighter order than any
 * that was measured is another kernel's, and IEEE's curves stand in for it: unless the device's
 * arithmetic is unusual, when its own looser curve is the only one that can hold. */
static tolcal_order answering_order(const tolcal_profile *profile, const wanted_curves *w)
{
    tolcal_order tightest = TOLCAL_ORDER_DEFAULT;
    for (size_t i = 0; i < profile->curve_count; i++) {
        const device_curve *const d = device_curve_in(profile, i);
        if (!d || !matches(&d->curve, w))
            continue;
        const tolcal_order order = order_of(&d->curve);
        const bool covers =
            order == w->order || (order > w->order && tolcal_is_unusual(&d->found, w->acc));
        if (covers && (!tightest || order < tightest))
            tightest = order;
    }
    return tightest;
}

/* Takes the own device's curves, and says whether they answer. */
static bool take_own_device(chooser *ch, wanted_curves w)
{
    const tolcal_spec *const s = &ch->model->spec;
    if (is_tensor(w.unit))
        w.order = TOLCAL_SERIAL;
    w.order = answering_order(s->profile, &w);
    if (!w.order)
        return false;
    /* The other operand's type counts too. So do a sum's wide terms: see choose(). */
    const tolcal_dtype types[] = {w.dtype, s->dtype == w.dtype ? s->dtype_b : s->dtype,
                                  w.op == TOLCAL_SUM ? s->acc : w.dtype};
    const tolcal_unit asked = w.unit;
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (i > 0 && types[i] == types[0])
            continue;
        w.dtype = types[i];
        w.unit = asked;
        take_from(ch, s->profile, &w);
        w.unit = TOLCAL_FMA;
        if (asked != TOLCAL_FMA)
            take_from(ch, s->profile, &w);
    }
    ch->own_profile_used = true;
    return true;
}

/* The cores change, and what was found of the device stays. */
static void set_cores(error_model *model, core_list cores)
{
    cores.found = model->cores.found;
    model->cores = cores;
}

static void take_required(chooser *ch, const wanted_curves *w)
{
    error_model *const model = ch->model;
    if (take_from(ch, model->spec.profile, w))
        ch->own_profile_used = true;
    else if (model->fallback && take_from(ch, model->fallback, w))
        model->notes |= TOLCAL_FELL_BACK;
    else
        ch->choice->incomplete = true;
}

/* Takes all the profile's curves for `tensor` and for the cores that it covers, if any of them was
 * measured. Then those cores alone are in question. */
static bool take_measured_cores(chooser *ch, wanted_curves w, const core_list *covered)
{
    error_model *const model = ch->model;
    const int before = ch->choice->count;
    core_list found = {0};
    take_from(ch, model->spec.profile, &w);
    for (int i = 0; i < covered->count; i++) {
        w.unit = covered->cores[i]->unit;
        if (take_from(ch, model->spec.profile, &w))
            found.cores[found.count++] = covered->cores[i];
    }
    bool measured = false;
    for (int i = before; i < ch->choice->count; i++)
        measured |= !ch->choice->curves[i]->modelled;
    if (!measured) {
        ch->choice->count = before;
        return false;
    }
    ch->own_profile_used = true;
    if (found.count > 0)
        set_cores(model, found);
    else
        model->unknown_core = true;
    return true;
}

/* For `tensor`, a profile that has measured a device speaks for that device. Any other needs the
 * model of each core that the word covers. */
static void choose_tensor(chooser *ch, wanted_curves w)
{
    const core_list covered = tolcal_cores_of(w.unit, w.dtype, w.acc);
    if (!covered.count && !tolcal_has_unprobed_curves(&ch->model->spec, w.dtype))
        ch->choice->incomplete = true; /* only the own device has this unit, and not this curve */
    if (w.unit == TOLCAL_TENSOR && take_measured_cores(ch, w, &covered))
        return;
    set_cores(ch->model, covered);
    for (int i = 0; i < covered.count; i++) {
        w.unit = covered.cores[i]->unit;
        take_required(ch, &w);
    }
}

/* Short sums of narrow inputs are mostly exact, so their curve does not show how longer ones err.
 * If the device has no curve for wide inputs either, IEEE's is borrowed past the measured sizes. */
static void cover_longer_sums(chooser *ch, wanted_curves w)
{
    error_model *const model = ch->model;
    bool is_extrapolated = false;
    for (int i = 0; i < ch->choice->count; i++)
        is_extrapolated |= (double)model->spec.n > (double)ch->choice->curves[i]->n_max;
    w.dtype = w.acc;
    for (size_t i = 0; i < model->spec.profile->curve_count; i++)
        if (matches(curve_in(model->spec.profile, i), &w))
            return;
    if (is_extrapolated && !is_tensor(w.unit) && model->fallback &&
        take_from(ch, model->fallback, &w))
        model->notes |= TOLCAL_FELL_BACK;
}

static void choose(chooser *ch, curve_choice *choice, curve_kind kind, tolcal_order order)
{
    const tolcal_spec *const s = &ch->model->spec;
    const tolcal_dtype input = tolcal_deciding_dtype(s);
    const tolcal_op op = measured_as(s->op);
    ch->choice = choice;
    if (kind == CURVE_ULPS) {
        /* The documented bound always applies, so a measurement is welcome but not needed. */
        const wanted_curves w = {op, 0, s->acc, TOLCAL_FMA, kind, TOLCAL_SERIAL};
        take_from(ch, s->profile, &w);
        if (is_function(op))
            ch->model->function = tolcal_function_error(s);
        /* In this very type, which a device may treat in its own way. */
        bool is_measured = ch->model->function.is_measured;
        for (int i = 0; i < choice->count; i++)
            is_measured |= dtype_of_curve(choice->curves[i]) == input || !choice->probed[i];
        const bool is_approximate = tolcal_op_table[op].ulps > 0.5;
        if (!is_measured && is_approximate && tolcal_has_own_device(s->profile))
            ch->model->notes |= TOLCAL_FELL_BACK; /* that bound is NVIDIA's, not this device's */
        return;
    }
    const tolcal_unit unit = is_tensor(s->unit) ? s->unit : TOLCAL_FMA;
    const wanted_curves own = {op, input, s->acc, unit, kind, order};
    if (take_own_device(ch, own) && !tolcal_has_unprobed_curves(s, input)) {
        cover_longer_sums(ch, own);
        return;
    }
    ch->others_used = true;
    if (covers_ieee(s)) {
        /* Narrow inputs add exactly for a while, unless a pointwise op has touched them first. So
         * inputs as wide as the accumulator always count. */
        take_required(ch, &(wanted_curves){op, s->acc, s->acc, TOLCAL_FMA, kind, order});
        if (input != s->acc)
            take_from(ch, s->profile, &(wanted_curves){op, input, s->acc, TOLCAL_FMA, kind, order});
    }
    const tolcal_dtype like = tolcal_dtype_table[input].multiplied_as;
    if (is_tensor(s->unit) && like) {
        ch->model->notes |= TOLCAL_ASSUMED_CORE;
        choose_tensor(ch, (wanted_curves){op, like, s->acc, ch->model->cores.cores[0]->unit, kind,
                                          TOLCAL_SERIAL});
    } else if (is_tensor(s->unit)) {
        choose_tensor(ch, (wanted_curves){op, input, s->acc, s->unit, kind, TOLCAL_SERIAL});
    }
}

tolcal_status tolcal_choose_curves(error_model *model, char *message)
{
    const tolcal_spec *const s = &model->spec;
    const tolcal_profile *const profile = s->profile;
    chooser ch = {.model = model};
    model->terms = s->signs == TOLCAL_MIXED_SIGNS ? TERMS_MIXED : TERMS_ANY;
    model->cores = tolcal_cores_of(s->unit, tolcal_deciding_dtype(s), s->acc);
    if (is_pointwise(s->op)) {
        choose(&ch, &model->own[0], CURVE_ULPS, s->order);
    } else if (is_float(s->acc) && !selects(s->op)) {
        for (int kind = CURVE_ATOL; kind <= CURVE_RTOL; kind++) {
            choose(&ch, &model->own[kind], (curve_kind)kind, s->order);
            if (s->reference == TOLCAL_PEER)
                choose(&ch, &model->peer[kind], (curve_kind)kind, s->reference_order);
        }
    }
    if (is_probed(&model->cores.found) && !is_pointwise(s->op)) {
        if (!ch.others_used)
            model->cores.count = 0;
        model->unknown_core |= tolcal_is_unusual(&model->cores.found, s->acc);
    }
    if (ch.too_many)
        return invalid(message, "profile %s has over %d curves for one query", profile->name,
                       MAX_CHOSEN_CURVES);
    const bool all_fallback = (model->notes & TOLCAL_FELL_BACK) && !ch.own_profile_used;
    model->profile_name = all_fallback && model->fallback ? model->fallback->name : profile->name;
    return TOLCAL_OK;
}
