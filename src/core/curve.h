/* An error curve: the size and the tail of one kernel family's error, as functions of n.
 *
 * Errors are in units of the accumulator's unit roundoff, times the RMS result (atol curves) or
 * the exact result (rtol curves). The error exceeded with probability p is
 *
 *     knee(n) + slope(n) * tolcal_tail_distance(kind, p)
 *
 * and rms, knee and slope are each the root sum of squares of weight[i] * term_i(n). */
#ifndef TOLCAL_CURVE_H
#define TOLCAL_CURVE_H

#include "core/tensor_core.h"

typedef struct tolcal_curve_v1 curve;
typedef struct tolcal_curve_v2 device_curve; /* with the arithmetic that it was measured on */
typedef struct tolcal_scope_v3 curve_scope;
typedef struct tolcal_curve_v3 scoped_curve;

typedef enum {
    /* Sums and products, from zero-mean and from same-sign data. Where a device turns coarser on
     * long sums, the curve for those applies only from n = `low` on. */
    CURVE_ATOL,
    CURVE_RTOL,
    /* A pointwise op on random inputs: rms[0] and knee[0] are its RMS and largest error in ulps. */
    CURVE_ULPS,
    /* A function, on arguments from `low` to `high`: it is within knee[0] ulps, plus `absolute`. */
    CURVE_RANGE,
    /* It gives nonsense on some of those arguments, as `remark` says. */
    CURVE_UNUSABLE,
    /* A fused op, on the inputs that `remark` describes; core/fused.h has the unit. */
    CURVE_FUSED,
    /* The device's kernel is broken, as `remark` says. */
    CURVE_REFUSED
} curve_kind;

typedef enum {
    TERM_ONE,
    TERM_START,
    TERM_RUN,
    TERM_RUN_DRIFT,
    TERM_PEAK,
    TERM_LEVELS,
    TERM_SLOW_WALK, /* from here on, terms grow as a power of n */
    TERM_WALK,
    TERM_SLOW_DRIFT,
    TERM_DRIFT,
    TERM_FAST_DRIFT,
    TERM_SHORT_WALK, /* from here on, terms level off: this one at n = 2^9, */
    TERM_STEPS,      /* and these six, after a steep rise, at n = 2^9, 2^11 ... 2^19 */
    TERM_COUNT = TERM_STEPS + 6
} curve_term;

#define PROFILE_VERSION 3 /* the newest; a profile is written in the oldest that can hold it */
#define KNEE_PROBABILITY 1e-3
#define TYPICAL_PROBABILITY 1e-6 /* where `typical` is the best estimate over the bound */
#define RUN_LENGTH 32            /* the longest serial run of a tree */
#define ACCUMULATORS 32          /* the fewest of a parallel sum */
#define TERMS_PER_ATOMIC 128     /* or else the fewest that it joins with each atomic */

extern const word_set tolcal_curve_kinds, tolcal_curve_terms;

/* Each version of a curve starts with the one before. */
static inline size_t curve_size_in(int version)
{
    static const size_t sizes[] = {sizeof(curve), sizeof(device_curve), sizeof(scoped_curve)};
    return sizes[version - 1];
}

static inline const curve *curve_in(const tolcal_profile *profile, size_t i)
{
    const void *const at = (const char *)profile->curves + i * curve_size_in(profile->version);
    return at;
}

/* NULL if that curve's device was not probed. */
static inline const device_curve *device_curve_in(const tolcal_profile *profile, size_t i)
{
    if (profile->version == 1)
        return NULL;
    const device_curve *const c = (const device_curve *)curve_in(profile, i);
    return is_probed(&c->found) ? c : NULL;
}

static inline curve_scope scope_in(const tolcal_profile *profile, size_t i)
{
    if (profile->version < 3)
        return (curve_scope){.remark = ""};
    return ((const scoped_curve *)curve_in(profile, i))->scope;
}

/* A curve holds its words as text, since headers that users keep define curves too. */
static inline tolcal_order order_of(const curve *c)
{
    return (tolcal_order)tolcal_word_find(&tolcal_orders, c->order);
}

static inline curve_kind kind_of_curve(const curve *c)
{
    return (curve_kind)tolcal_word_find(&tolcal_curve_kinds, c->kind);
}

/* Any name that is not one of tolcal's is an own op's. */
static inline tolcal_op op_of_curve(const curve *c)
{
    const int op = tolcal_word_find(&tolcal_ops, c->op);
    return op < 0 ? TOLCAL_OWN_OP : (tolcal_op)op;
}

static inline tolcal_dtype acc_of(const curve *c)
{
    return (tolcal_dtype)tolcal_word_find(&tolcal_dtypes, c->acc);
}

static inline tolcal_dtype dtype_of_curve(const curve *c)
{
    return (tolcal_dtype)tolcal_word_find(&tolcal_dtypes, c->dtype);
}

static inline tolcal_unit unit_of_curve(const curve *c)
{
    return (tolcal_unit)tolcal_word_find(&tolcal_units, c->unit);
}

/* None for a curve of IEEE arithmetic. */
static inline core_list cores_of(const curve *c)
{
    return tolcal_cores_of(unit_of_curve(c), dtype_of_curve(c), acc_of(c));
}

void tolcal_terms_at(double n, double terms[TERM_COUNT]);
double tolcal_weigh(const double weights[TERM_COUNT], const double terms[TERM_COUNT]);

/* How far past the knee p lies; negative before it. */
double tolcal_tail_distance(curve_kind kind, double p);

/* No more than this many standard deviations are exceeded with probability p. */
static inline double normal_bound(double p)
{
    return sqrt(2 * log(2 / p));
}

/* The additions into one accumulator. */
double tolcal_chain_length(tolcal_order order, double n);

/* The largest n at which the accumulator cannot stall. `block` terms go into each addition. */
double tolcal_stall_size(tolcal_order order, tolcal_dtype acc, int block);

/* The same for a probed device, whose kernel was declared to have that order. */
double tolcal_device_stall_size(const arithmetic *found, tolcal_order declared);

/* The order that a probed device is held to: the looser of what was declared and what was found. */
static inline tolcal_order order_held_to(const arithmetic *found, tolcal_order declared)
{
    return (tolcal_order)max_i64(found->order, declared);
}

typedef struct {
    double bound;   /* exceeded with probability at most p */
    double typical; /* the best estimate of the same quantile */
    double rms;
} curve_value;

/* n may lie outside the measured range. */
curve_value tolcal_curve_at(const curve *c, double n, double p);

/* The same, by the laws of the curve's own arithmetic if it has one. */
curve_value tolcal_device_curve_at(const device_curve *d, double n, double p);

#endif
