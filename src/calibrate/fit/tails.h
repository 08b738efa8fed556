/* From one series of tallies to the points that a curve must cover. Sampling error is folded in
 * here: with fewer trials the points are higher, never lower. */
#ifndef TOLCAL_TAILS_H
#define TOLCAL_TAILS_H

#include "calibrate/store/measurements.h"
#include "core/curve.h"

#define FEWEST_TAIL_TRIALS 2000 /* a twentieth of them gives a slope within 10% */
#define DEEP_PROBABILITY 1e-15  /* a billion outputs at the default false-alarm rate */

typedef struct {
    double n;
    double rms;        /* one standard error low, since an envelope picks the highest of many */
    double knee, deep; /* upper confidence bounds at KNEE_PROBABILITY and DEEP_PROBABILITY */
    double typical;    /* the best estimate at TYPICAL_PROBABILITY */
    double doubt;      /* the factor by which sampling error has raised the bounds */
} point;

/* How far, on average, the largest share p of the errors lie beyond the others. */
double mean_excess(const tally *t, double p);

/* `series` is one kernel on one kind of data, by rising n. Returns why there are no points,
 * or NULL. */
const char *estimate_points(const measurement *const *series, int count, curve_kind kind,
                            point *points);

#endif
