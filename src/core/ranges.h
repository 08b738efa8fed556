/* What a profile knows of a function over a range of arguments. */
#ifndef TOLCAL_RANGES_H
#define TOLCAL_RANGES_H

#include "core/curve.h"

/* A spec that names no range is for arguments up to this size. That is the last power of two before
 * exp overflows in f32, and the errors that are kept with it reach to twice as far. */
#define USUAL_ARGUMENT 64

/* An ordinary function is within this many ulps: over five times the loosest bound that CUDA
 * documents for the common ones. */
#define ORDINARY_ULPS 16

typedef struct {
    double ulps;      /* of the accumulator's type */
    double absolute;  /* more */
    bool is_measured; /* in the spec's own type */
} function_error;

/* The largest error that the profile's device has on the usable arguments in the spec's range. */
function_error tolcal_function_error(const tolcal_spec *spec);

/* Refuses a range in which the device gives nonsense. Only a query needs this: in a check, such
 * results fail. */
tolcal_status tolcal_check_range(const tolcal_spec *spec, char *message);

/* The spec's range, or the default one. */
typedef struct {
    double low, high;
} argument_range;

argument_range tolcal_range_of(const tolcal_spec *spec);

#endif
