/* From a spec to its model: each member of the profile answers as it would alone, borrowing what it
 * lacks, and the answers are joined. Most profiles have one member. */
#include "core/fleet.h"

#include "core/fused.h"
#include "core/own_device.h"
#include "core/spec.h"

/* The member whose curves start at `first`, as a profile of its own. */
static tolcal_profile member_at(const tolcal_profile *fleet, size_t first)
{
    tolcal_profile member = *fleet;
    size_t end = first;
    while (end < fleet->curve_count && scope_in(fleet, end).member == scope_in(fleet, first).member)
        end++;
    member.curves = curve_in(fleet, first);
    member.curve_count = end - first;
    return member;
}

/* A refusal in another type counts too, unless the op was measured in this one: what is broken must
 * not be answered with borrowed numbers. */
static tolcal_status check_not_refused(const tolcal_spec *s, char *message)
{
    const char *const op = op_or_own_name(measured_as(s->op), s->own_op);
    const char *const input = dtype_name(tolcal_deciding_dtype(s));
    const scoped_curve *refusal = NULL;
    bool is_measured = false;
    for (size_t i = 0; s->profile->version >= 3 && i < s->profile->curve_count; i++) {
        const curve *const c = curve_in(s->profile, i);
        if (strcmp(c->op, op) != 0)
            continue;
        const bool is_same_type = !strcmp(c->dtype, input);
        if (kind_of_curve(c) != CURVE_REFUSED)
            is_measured |= is_same_type;
        else if (!refusal || is_same_type)
            refusal = (const scoped_curve *)c;
    }
    if (!refusal || (is_measured && strcmp(refusal->device.curve.dtype, input) != 0))
        return TOLCAL_OK;
    return invalid(message, "profile %.24s refused its %.8s %.31s: %.165s", s->profile->name,
                   refusal->device.curve.dtype, op, refusal->scope.remark);
}

typedef enum { MEMBER_ANSWERS, MEMBER_CANNOT, MEMBER_IS_REFUSED } member_outcome;

static member_outcome ask_member(error_model *model, const tolcal_spec *spec,
                                 const tolcal_profile *member, const tolcal_profile *fallback,
                                 char *message)
{
    *model = (error_model){.spec = *spec, .fallback = fallback, .profile_name = member->name};
    model->spec.profile = member;
    if (tolcal_resolve_spec(&model->spec, message))
        return MEMBER_CANNOT;
    if (check_not_refused(&model->spec, message))
        return MEMBER_IS_REFUSED;
    const tolcal_status status = is_fused(model->spec.op) ? tolcal_choose_fused(model, message)
                                                          : tolcal_choose_curves(model, message);
    model->spec.profile = spec->profile;
    return status ? MEMBER_CANNOT : MEMBER_ANSWERS;
}

/* False if there is no room. */
static bool join_choices(curve_choice *into, const curve_choice *from)
{
    into->incomplete |= from->incomplete;
    for (int i = 0; i < from->count; i++) {
        int at = 0;
        while (at < into->count && into->curves[at] != from->curves[i])
            at++;
        if (at == MAX_CHOSEN_CURVES)
            return false;
        into->curves[at] = from->curves[i];
        into->probed[at] = from->probed[i];
        into->count += at == into->count;
    }
    return true;
}

static void join_cores(core_list *into, const core_list *from)
{
    into->found = tolcal_coarser(&into->found, &from->found);
    for (int i = 0; i < from->count; i++) {
        int at = 0;
        while (at < into->count && into->cores[at] != from->cores[i])
            at++;
        if (at == into->count && at < MAX_CORES)
            into->cores[into->count++] = from->cores[i];
    }
}

/* Members' defaults may differ, and the loosest stands for them all. */
static void join_defaults(tolcal_spec *into, const tolcal_spec *from)
{
    into->order = (tolcal_order)max_i64(into->order, from->order);
    into->reference_order = (tolcal_order)max_i64(into->reference_order, from->reference_order);
    if (is_tensor(from->unit) && from->unit != into->unit)
        into->unit = is_tensor(into->unit) ? TOLCAL_TENSOR : from->unit;
    if (format_of(from->acc)->precision < format_of(into->acc)->precision) {
        into->acc = from->acc;
        into->partial = from->partial;
    }
}

static bool join_models(error_model *into, const error_model *from)
{
    join_defaults(&into->spec, &from->spec);
    join_cores(&into->cores, &from->cores);
    into->function.ulps = fmax(into->function.ulps, from->function.ulps);
    into->function.absolute = fmax(into->function.absolute, from->function.absolute);
    into->function.is_measured |= from->function.is_measured;
    into->notes |= from->notes;
    into->unknown_core |= from->unknown_core;
    if (from->profile_name == into->spec.profile->name) /* not all of it is borrowed */
        into->profile_name = from->profile_name;
    bool has_room = true;
    for (int kind = CURVE_ATOL; kind <= CURVE_RTOL; kind++)
        has_room = has_room && join_choices(&into->own[kind], &from->own[kind]) &&
                   join_choices(&into->peer[kind], &from->peer[kind]);
    return has_room;
}

/* With nothing to borrow from, the question is what the profile itself has measured. */
static bool lacks_own_curves(const error_model *model)
{
    return !model->fallback &&
           (model->own[CURVE_ATOL].incomplete || (model->notes & TOLCAL_FELL_BACK));
}

tolcal_status tolcal_model_init(error_model *model, const tolcal_spec *spec,
                                const tolcal_profile *fallback, char *message)
{
    const tolcal_profile *const profile = spec->profile;
    if (profile->version < 1 || profile->version > PROFILE_VERSION)
        return invalid(message, "the profile has format version %d; tolcal %s reads up to %d",
                       profile->version, TOLCAL_VERSION, PROFILE_VERSION);
    if (fallback == profile)
        fallback = NULL;

    bool has_answer = false;
    size_t first = 0;
    do {
        const tolcal_profile member = member_at(profile, first);
        first += member.curve_count;
        error_model other;
        const bool replaces = !has_answer || lacks_own_curves(model);
        const member_outcome outcome = ask_member(&other, spec, &member, fallback, message);
        if (outcome == MEMBER_IS_REFUSED)
            return TOLCAL_INVALID;
        if (outcome == MEMBER_CANNOT)
            continue;
        has_answer = true;
        if (replaces)
            *model = other;
        else if (!lacks_own_curves(&other) && !join_models(model, &other))
            return invalid(message, "profile %s has over %d curves for one query", profile->name,
                           MAX_CHOSEN_CURVES);
    } while (first < profile->curve_count);
    if (!has_answer)
        return TOLCAL_INVALID;
    *message = '\0'; /* a member that cannot answer has left its reason there */
    return TOLCAL_OK;
}
