/* Fitting error curves to measurements. */
#ifndef TOLCAL_FIT_H
#define TOLCAL_FIT_H

#include "calibrate/fit/tails.h"
#include "calibrate/store/curves.h"

/* The curve that a measurement feeds. False if none: it is exact, or past its stall size. */
bool curve_kind_of(const measurement *m, curve_kind *kind);

/* Fits every curve, and prints each one's quality to `report` unless that is NULL. A broken kernel
 * gets a curve that refuses it. Fails, with the reasons, if the measurements are too few or
 * incomplete. */
bool fit_curves(const measurement_list *measurements, FILE *report, curve_list *curves);

#endif
