/* A profile as generated headers define it. This layout is permanent: headers that users hold
 * repeat it (see calibrate/emit/emit_c.c). New kinds of curve need a new version and a new struct.
 */
#ifndef TOLCAL_PROFILE_V1
#define TOLCAL_PROFILE_V1

#include <stddef.h>

struct tolcal_curve_v1 {
    const char *op, *dtype, *acc, *order, *unit, *kind;
    int modelled;
    double n_min, n_max, typical;
    double rms[18], knee[18], slope[18];
};

struct tolcal_profile {
    int version;
    const char *name, *origin;
    size_t curve_count;
    const void *curves; /* of struct tolcal_curve_v1, _v2 or _v3, as the version says */
};

#endif

#ifndef TOLCAL_PROFILE_V2
#define TOLCAL_PROFILE_V2

/* core/arithmetic.h explains the fields. */
struct tolcal_arithmetic_v2 {
    int input_bits, input_rounding, term_bits;
    int accumulator_bits, partial_bits, rounding, order;
    int absolute_bits, flushes;
};

struct tolcal_curve_v2 {
    struct tolcal_curve_v1 curve;
    struct tolcal_arithmetic_v2 found;
    int is_default; /* it answers for its device when a query names no acc, unit or order */
};

#endif

#ifndef TOLCAL_PROFILE_V3
#define TOLCAL_PROFILE_V3

/* core/curve.h says which kinds of curve use each field. */
struct tolcal_scope_v3 {
    int member; /* of a fleet, from 1; the curves of one member are neighbours */
    double low, high;
    double absolute, absolute_power;
    double row_length;
    const char *remark;
};

struct tolcal_curve_v3 {
    struct tolcal_curve_v2 device;
    struct tolcal_scope_v3 scope;
};

#endif
