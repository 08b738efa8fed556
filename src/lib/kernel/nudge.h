/* What the judge needs to know of tolcal_nudge(). */
#ifndef TOLCAL_NUDGE_H
#define TOLCAL_NUDGE_H

#include "lib/view.h"

/* A nudge of size d moves a value by up to d of its binade. That is 0.72 of the value at the mean,
 * and the offsets are spread evenly, so the relative RMS is 0.72 d / sqrt(3). */
#define NUDGE_RMS 0.42
#define LARGEST_NUDGE 0.25 /* so that a binade has room for the reach on either side */

/* The block scales of MX formats are only ever powers of two, and four or six bits are too few to
 * move by a little. */
static inline bool can_be_nudged(tolcal_dtype dtype)
{
    return is_float(dtype) && !tolcal_dtype_table[dtype].is_only_stored;
}

/* A weight moves by -2 to 2 steps. One step would draw its rounding afresh, but a factor that is
 * folded into it could then leave only two different products. */
#define WEIGHT_STEPS 2
/* That has the variance of so many roundings: (4 + 1 + 0 + 1 + 4) / 5 steps squared, over 1 / 12.
 */
#define ROUNDINGS_IN_A_WEIGHT_NUDGE 24

static inline double nudge_size_for(const tolcal_nudging *how, tolcal_dtype dtype)
{
    const bool is_limited = format_of(dtype)->bytes >= 4 && how->wide_size > 0;
    return is_limited ? smaller(how->size, how->wide_size) : how->size;
}

/* The finaliser of SplitMix64. */
static inline uint64_t scramble_bits(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

#endif
