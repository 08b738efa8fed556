/* curves.csv: a profile's fitted curves. */
#ifndef TOLCAL_CURVES_H
#define TOLCAL_CURVES_H

#include "calibrate/store/measurements.h"
#include "core/curve.h"

#define CURVES_FILE "curves.csv"

typedef struct {
    curve curve; /* its words point into the registries */
    arithmetic found;
    bool is_default; /* as in a device_curve */
    origin origin;
    int64_t trials; /* behind the fit, over all sizes */
    double misfit;  /* the typical factor between the RMS errors and their least-squares fit */
} fitted_curve;

typedef struct {
    fitted_curve *items;
    int64_t count;
} curve_list;

static inline device_curve with_arithmetic(const fitted_curve *f)
{
    return (device_curve){f->curve, f->found, f->is_default};
}

/* The same for each, allocated. */
device_curve *device_curves_of(const fitted_curve *curves, int64_t count);

/* A curve with its words and nothing else. */
curve named_curve(const test_case *c, curve_kind kind);

/* Each adds to the list. */
bool parse_curves(const file_view *file, curve_list *list);
bool read_curves_in(const char *folder, curve_list *list);

void print_curves(FILE *out, const curve_list *list);

#endif
