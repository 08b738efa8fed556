/* A profile's own device: the one whose arithmetic was probed when its curves were measured. */
#ifndef TOLCAL_OWN_DEVICE_H
#define TOLCAL_OWN_DEVICE_H

#include "core/curve.h"

/* Whether any of the profile's curves is of a probed device. The profile may be NULL. */
bool tolcal_has_own_device(const tolcal_profile *profile);

/* Gives the acc, unit and order that the spec leaves open the values of its profile's own device,
 * if that was measured on this op and `input`. */
void tolcal_default_to_device(tolcal_spec *spec, tolcal_dtype input);

/* Whether the spec's profile measured its device on `input`, with the spec's op, acc and unit. */
bool tolcal_device_has_unit(const tolcal_spec *spec, tolcal_dtype input);

/* Whether the profile also has unprobed curves of the op and `input`, as a fleet may. */
bool tolcal_has_unprobed_curves(const tolcal_spec *spec, tolcal_dtype input);

/* The op whose curves answer for this one. */
static inline tolcal_op measured_as(tolcal_op op)
{
    return op == TOLCAL_MEAN ? TOLCAL_SUM : op;
}

#endif
