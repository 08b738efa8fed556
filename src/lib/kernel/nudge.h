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

#endif
