/* From a function's errors in each binade to the few ranges that a table holds. */
#ifndef TOLCAL_STORE_RANGES_H
#define TOLCAL_STORE_RANGES_H

#include "calibrate/store/measurements.h"
#include "core/ranges.h"

/* The coarsest function that a vendor documents is NVIDIA's tanh.approx, at 2^-11. A coarser one is
 * taken for a wrong formula, unless it is made of a few steps that each round to a narrow type. */
static inline double coarsest_error(tolcal_dtype dtype)
{
    const int narrow_steps = 4;
    return fmax(0x1p-11, narrow_steps * unit_roundoff(format_of(dtype)));
}

/* The largest error of a sample, times this, stands for that of all arguments. `make bench` holds
 * it against exhaustive sweeps. */
#define UNSEEN_MARGIN 1.5

/* The bit patterns of f32, or of a 16-bit type. */
static inline int64_t all_arguments(tolcal_dtype dtype)
{
    return INT64_C(1) << (8 * format_of(dtype)->bytes);
}

/* A sample takes one argument from each stretch of this many; 1 if it takes them all. */
static inline int64_t sweep_stride(const test_case *c)
{
    return max_i64(all_arguments(c->dtype) / c->trials, 1);
}

typedef struct {
    float low, high;
    double ulps, absolute; /* an error is within so many ulps of f32, plus so much */
} function_range;

typedef struct {
    function_range *items;
    int64_t count;
} range_list;

/* Ranges that cover every finite argument, in rising order. They leave faults out of account. */
range_list error_ranges(const measurement *m);

/* The ranges in which some results are nonsense, in rising order. */
range_list unusable_ranges(const measurement *m);

/* Why, in a few words. */
const char *describe_unusable(const measurement *m, const function_range *range);

#endif
