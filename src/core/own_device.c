/* A profile's own device, as the default of a query. */
#include "core/own_device.h"

/* How many curves to look through for a probed one. */
static size_t count_if_probed(const tolcal_profile *profile)
{
    return profile && profile->version >= 2 && profile->version <= PROFILE_VERSION
               ? profile->curve_count
               : 0;
}

static bool measures(const curve *c, tolcal_op op, tolcal_dtype input)
{
    return !strcmp(c->op, op_name(measured_as(op))) && !strcmp(c->dtype, dtype_name(input)) &&
           kind_of_curve(c) != CURVE_REFUSED;
}

bool tolcal_has_own_device(const tolcal_profile *profile)
{
    for (size_t i = 0; i < count_if_probed(profile); i++)
        if (device_curve_in(profile, i))
            return true;
    return false;
}

bool tolcal_has_unprobed_curves(const tolcal_spec *s, tolcal_dtype input)
{
    for (size_t i = 0; i < s->profile->curve_count; i++)
        if (!device_curve_in(s->profile, i) && measures(curve_in(s->profile, i), s->op, input))
            return true;
    return false;
}

/* Whether the curve agrees with the acc and the unit, where the spec gives them. */
static bool suits(const device_curve *d, const tolcal_spec *s, tolcal_dtype input)
{
    return d && measures(&d->curve, s->op, input) && acc_of(&d->curve) > 0 &&
           unit_of_curve(&d->curve) > 0 && order_of(&d->curve) > 0 &&
           (!s->acc || acc_of(&d->curve) == s->acc) &&
           (!s->unit || unit_of_curve(&d->curve) == s->unit);
}

bool tolcal_device_has_unit(const tolcal_spec *s, tolcal_dtype input)
{
    for (size_t i = 0; i < count_if_probed(s->profile); i++)
        if (suits(device_curve_in(s->profile, i), s, input))
            return true;
    return false;
}

/* Each device of a fleet has marked its own default, and the loosest of those covers them all. */
static int preference(const device_curve *d)
{
    const int looseness =
        (int)order_of(&d->curve) + tolcal_orders.count * is_tensor(unit_of_curve(&d->curve));
    return d->is_default ? looseness + 2 * tolcal_orders.count : looseness;
}

void tolcal_default_to_device(tolcal_spec *s, tolcal_dtype input)
{
    const device_curve *best = NULL;
    for (size_t i = 0; i < count_if_probed(s->profile); i++) {
        const device_curve *const d = device_curve_in(s->profile, i);
        if (suits(d, s, input) && (!best || preference(d) > preference(best)))
            best = d;
    }
    if (!best || !is_reduction(s->op))
        return;
    tolcal_order order = order_of(&best->curve);
    tolcal_unit unit = unit_of_curve(&best->curve);
    if (!s->acc)
        s->acc = acc_of(&best->curve);
    if (tolcal_has_unprobed_curves(s, input)) { /* the usual defaults must be covered too */
        order = (tolcal_order)max_i64(order, default_order(s->op));
        unit = is_tensor(unit) ? unit : TOLCAL_UNIT_DEFAULT;
    }
    if (!s->order)
        s->order = order;
    if (!s->unit)
        s->unit = unit;
}
