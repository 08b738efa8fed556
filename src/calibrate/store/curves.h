/* curves.csv: a profile's fitted curves. */
#ifndef TOLCAL_CURVES_H
#define TOLCAL_CURVES_H

#include "calibrate/store/measurements.h"
#include "core/curve.h"

#define CURVES_FILE "curves.csv"

typedef struct {
    curve curve; /* its words point into the registries, or are interned */
    arithmetic found;
    bool is_default; /* as in a device_curve */
    curve_scope scope;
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

static inline scoped_curve with_scope(const fitted_curve *f)
{
    return (scoped_curve){with_arithmetic(f), f->scope};
}

/* The same for each, allocated. */
scoped_curve *scoped_curves_of(const fitted_curve *curves, int64_t count);

/* A curve with a measurement's words and origin, and no weights yet. */
fitted_curve blank_curve(const measurement *m, curve_kind kind);

/* Each adds to the list. */
bool parse_curves(const file_view *file, curve_list *list);
bool read_curves_in(const char *folder, curve_list *list);

/* Makes each origin a member of a fleet, if there are several. Its curves are neighbours. */
void number_members(curve_list *list);

/* Names each refused op on stderr. Returns EXIT_DIFFERENT if there is one, and else EXIT_FINE. */
int report_refusals(const curve_list *list);

void print_curves(FILE *out, const curve_list *list);

#endif
