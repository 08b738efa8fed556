/* Fitting each kind of curve. The rows are all those behind one curve, sorted so that each series
 * of one kernel on one kind of data is together, by rising n. */
#ifndef TOLCAL_KINDS_H
#define TOLCAL_KINDS_H

#include "calibrate/fit/tails.h"
#include "calibrate/store/curves.h"

typedef struct {
    const measurement *const *items;
    int count;
    curve_kind kind;
} curve_rows;

/* What keeps a curve from being fitted. */
typedef struct {
    const char *why;   /* NULL if nothing does */
    bool is_of_kernel; /* the kernel is broken. Otherwise the plan has too little */
} fit_fault;

/* Each adds one curve or more. */
fit_fault fit_reduction(const curve_rows *rows, curve_list *curves);
fit_fault fit_fused(const curve_rows *rows, curve_list *curves);
void fit_function(const curve_rows *rows, curve_list *curves);

/* For those. */

/* A curve with the rows' words, origin, trials and coarsest arithmetic. */
fitted_curve curve_for(const curve_rows *rows);

bool are_of_one_series(const measurement *x, const measurement *y);

/* A point for each row. Returns why there are none, or NULL. */
const char *points_for(const curve_rows *rows, point *points);

/* By rising n. */
void sort_points(point *points, int count);

#endif
