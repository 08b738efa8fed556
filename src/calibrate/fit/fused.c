/* Fitting the curve of a fused op. core/fused.h has its unit. */
#include "core/fused.h"
#include "calibrate/fit/kinds.h"
#include "calibrate/fit/regression.h"

/* A kernel's errors depend on how n divides into its tiles, and a plan meets only some of the ways.
 * `tolcal verify` draws sizes that meet the others. */
#define TILE_MARGIN 1.1

/* No theory rules a term out, since nothing is known of the kernel. */
#define ALL_TERMS ((1U << TERM_COUNT) - 1)

/* The line is fitted through the knee and through this chance for a row, which is about that of a
 * million outputs at the default false-alarm rate. */
#define USUAL_PROBABILITY 1e-10

/* Where most rows are exact, as when a 16-bit result hides the error, their tail has no shape to go
 * by. An exponential one that passes through the largest error stands in for it. */
static void cover_rare_errors(const tally *t, point *p)
{
    if (2 * t->bins[0] < t->count)
        return;
    const double slope = t->max / log((double)t->count + 1);
    p->knee = fmax(p->knee, -log(KNEE_PROBABILITY) * slope);
    p->deep = fmax(p->deep, -log(DEEP_PROBABILITY) * slope);
}

/* A tail may bend upwards where a rare kind of error takes over from the usual one. The slope over
 * its last few trials shows that, and is within 25% of the truth. */
#define LAST_TRIALS 16

static void follow_bend(const tally *t, point *p)
{
    const double share = LAST_TRIALS / (double)t->count;
    if (t->count < FEWEST_TAIL_TRIALS)
        return;
    const double slope = mean_excess(t, share);
    p->deep = fmax(p->deep, tally_quantile(t, share) + slope * log(share / DEEP_PROBABILITY));
}

static double bound_at(const point *p, double probability)
{
    const double share = tolcal_tail_distance(CURVE_FUSED, probability) /
                         tolcal_tail_distance(CURVE_FUSED, DEEP_PROBABILITY);
    return p->knee + (p->deep - p->knee) * share;
}

static void fit_weights(const point *points, int count, fitted_curve *f)
{
    curve *const c = &f->curve;
    target *const targets = allocate(count, sizeof *targets);
    for (int i = 0; i < count; i++)
        targets[i] =
            (target){points[i].n, points[i].rms * sqrt(points[i].n), pow(points[i].doubt, -4)};
    f->misfit = misfit_of(targets, count, ALL_TERMS);
    fit_above(targets, count, ALL_TERMS, c->rms);
    for (int i = 0; i < count; i++)
        targets[i].value = TILE_MARGIN * points[i].knee * sqrt(points[i].n);
    fit_above(targets, count, ALL_TERMS, c->knee);

    for (int i = 0; i < count; i++) {
        const double n = points[i].n;
        const double knee = tolcal_fused_curve_at(c, n, KNEE_PROBABILITY).bound;
        const double rise = TILE_MARGIN * points[i].deep - knee;
        targets[i].value =
            fmax(rise, 0) / tolcal_tail_distance(CURVE_FUSED, DEEP_PROBABILITY) * sqrt(n);
    }
    fit_above(targets, count, ALL_TERMS, c->slope);
    free(targets);
}

static bool covers(const curve *c, const point *points, int count)
{
    for (int i = 0; i < count; i++) {
        const double bound = tolcal_fused_curve_at(c, points[i].n, USUAL_PROBABILITY).bound;
        if (!(isfinite(bound) && bound >= bound_at(&points[i], USUAL_PROBABILITY)))
            return false;
    }
    return true;
}

/* Each kernel has a unit of its own, and so a curve of its own. */
static fit_fault fit_kernel(const curve_rows *rows, curve_list *curves)
{
    const test_case *const c = &rows->items[0]->c;
    point *const points = allocate(rows->count, sizeof *points);
    fit_fault fault = {.why = points_for(rows, points)};
    for (int i = 0; !fault.why && i < rows->count; i++) {
        cover_rare_errors(&rows->items[i]->tally, &points[i]);
        follow_bend(&rows->items[i]->tally, &points[i]);
    }
    if (!fault.why && rows->count < 2)
        fault.why = "a curve needs at least two sizes";
    if (!fault.why) {
        fitted_curve f = curve_for(rows);
        f.curve.n_min = points[0].n;
        f.curve.n_max = points[rows->count - 1].n;
        f.scope = (curve_scope){.absolute = c->outputs.weight * c->outputs.rms,
                                .absolute_power = c->outputs.rms_power,
                                .row_length = (double)c->outputs.row_length,
                                .remark = c->inputs};
        fit_weights(points, rows->count, &f);
        if (!covers(&f.curve, points, rows->count))
            fault.why = "the fitted curve is not finite, or lies below the measurements";
        *APPEND(curves) = f;
    }
    free(points);
    return fault;
}

fit_fault fit_fused(const curve_rows *rows, curve_list *curves)
{
    fit_fault fault = {0};
    for (int start = 0, end = 0; start < rows->count && !fault.why; start = end) {
        while (end < rows->count && are_of_one_series(rows->items[start], rows->items[end]))
            end++;
        fault = fit_kernel(&(curve_rows){rows->items + start, end - start, rows->kind}, curves);
    }
    return fault;
}
