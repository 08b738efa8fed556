/* What a profile knows of a function over a range of arguments. */
#include "core/ranges.h"

#include <float.h>

#include "core/spec.h"

argument_range tolcal_range_of(const tolcal_spec *s)
{
    if (has_range(s))
        return (argument_range){s->low, s->high};
    const double largest = fmax(USUAL_ARGUMENT, s->scale * normal_bound(output_probability(s)));
    return (argument_range){-largest, largest};
}

static bool is_curve_of(const curve *c, tolcal_op op, tolcal_dtype dtype, curve_kind kind)
{
    return !strcmp(c->op, op_name(op)) && !strcmp(c->dtype, dtype_name(dtype)) &&
           kind_of_curve(c) == kind;
}

static bool overlaps(const curve_scope *scope, argument_range range)
{
    return scope->low <= range.high && range.low <= scope->high;
}

/* Every argument of a type that was measured lies in a curve of one of these two kinds. */
static bool has_measured(const tolcal_profile *profile, tolcal_op op, tolcal_dtype dtype)
{
    for (size_t i = 0; i < profile->curve_count; i++)
        if (is_curve_of(curve_in(profile, i), op, dtype, CURVE_RANGE) ||
            is_curve_of(curve_in(profile, i), op, dtype, CURVE_UNUSABLE))
            return true;
    return false;
}

/* A narrow type goes through the function in the wide one, whose errors therefore count too. */
function_error tolcal_function_error(const tolcal_spec *s)
{
    const argument_range range = tolcal_range_of(s);
    function_error e = {.is_measured = has_measured(s->profile, s->op, s->dtype)};
    for (size_t i = 0; i < s->profile->curve_count; i++) {
        const curve *const c = curve_in(s->profile, i);
        const curve_scope scope = scope_in(s->profile, i);
        const bool applies = is_curve_of(c, s->op, s->dtype, CURVE_RANGE) ||
                             is_curve_of(c, s->op, s->acc, CURVE_RANGE);
        if (applies && acc_of(c) == s->acc && overlaps(&scope, range)) {
            e.ulps = fmax(e.ulps, c->knee[0]);
            e.absolute = fmax(e.absolute, scope.absolute);
        }
    }
    return e;
}

/* Many devices flush these, and no test meets one unless it is meant to. */
static bool is_subnormal_range(const curve_scope *scope)
{
    return fmax(fabs(scope->low), fabs(scope->high)) < FLT_MIN;
}

tolcal_status tolcal_check_range(const tolcal_spec *s, char *message)
{
    if (!is_function(s->op))
        return TOLCAL_OK;
    const argument_range range = tolcal_range_of(s);
    const tolcal_dtype measured = has_measured(s->profile, s->op, s->dtype) ? s->dtype : s->acc;
    for (size_t i = 0; i < s->profile->curve_count; i++) {
        const curve_scope scope = scope_in(s->profile, i);
        if (!is_curve_of(curve_in(s->profile, i), s->op, measured, CURVE_UNUSABLE) ||
            !overlaps(&scope, range) || (!has_range(s) && is_subnormal_range(&scope)))
            continue;
        return invalid(
            message,
            "%s %s is unusable from %.4g to %.4g on the device of profile %.40s: %.100s; "
            "name a range without those arguments",
            dtype_name(measured), op_name(s->op), scope.low, scope.high, s->profile->name,
            scope.remark);
    }
    return TOLCAL_OK;
}
