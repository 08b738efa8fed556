/* Fitting the curve of a sum or a product. It covers every kernel, layout and distribution of its
 * kind: at each size the worst of them counts. */
#include "calibrate/fit/kinds.h"
#include "calibrate/fit/regression.h"

/* Rounding errors depend on where sums lie within a binade, and a plan meets only some of the
 * places. `tolcal verify` draws sizes and scales that meet the others. */
#define BINADE_MARGIN 1.05

#define SMOOTH_TERMS ((1U << TERM_SHORT_WALK) - 1)
#define LEVELLING_TERMS ((1U << TERM_COUNT) - (1U << TERM_SHORT_WALK))
/* The built-in kernels reach 1.4, where the bias swings with the binade. */
#define WORST_MISFIT 2.0

/* The worst at each size. Returns how many sizes there are. A query promises that a longer sum
 * gets no less room, so each point is also raised to those before it. */
static int worst_points(point *points, int count, curve_kind kind)
{
    int sizes = 0;
    sort_points(points, count);
    for (int i = 0; i < count; i++) {
        const point before = sizes ? points[sizes - 1] : (point){0};
        const double carried = kind == CURVE_ATOL ? sqrt(before.n / points[i].n) : 1;
        point p = points[i];
        p.doubt = p.knee < carried * before.knee ? before.doubt : p.doubt;
        p.rms = fmax(p.rms, carried * before.rms);
        p.knee = fmax(p.knee, carried * before.knee);
        p.deep = fmax(p.deep, carried * before.deep);
        p.typical = fmax(p.typical, carried * before.typical);
        sizes += before.n != p.n;
        points[sizes - 1] = p;
    }
    return sizes;
}

/* Inputs narrower than the accumulator follow no law while their sums are mostly exact. The wide
 * inputs' curve, which a query always takes too, lies above theirs there. */
static bool adds_exactly_at_first(const test_case *c)
{
    const int kept =
        is_probed(&c->found) ? c->found.accumulator_bits : format_of(c->acc)->precision;
    return format_of(c->dtype)->precision < kept;
}

/* A library rounds partial sums only at the sizes where it splits a sum, and likewise may cut
 * factors only where it takes its matrix unit. Such errors jump, and follow no law either. */
static bool follows_a_law(const test_case *c, const point *points, int count)
{
    if (adds_exactly_at_first(c) || c->found.partial_bits)
        return false;
    /* Cut factors give an RMS error of about a quarter of their bound; 1/16 of that is no cut. */
    const double least_if_cut = loss_of(c->found.term_bits) / unit_roundoff(format_of(c->acc)) / 64;
    for (int i = 0; i < count; i++)
        if (points[i].rms < least_if_cut)
            return false;
    return true;
}

/* Terms that this kind of kernel cannot have would only fit noise. */
static unsigned allowed_terms(const test_case *c, curve_kind kind, bool lawful)
{
    const bool is_biased = is_probed(&c->found) ? has_biased_sums(&c->found) : is_tensor(c->unit);
    unsigned mask = SMOOTH_TERMS;
    if (lawful && c->order == TOLCAL_TREE)
        mask = (1U << TERM_SLOW_WALK) - 1;
    else if (lawful && kind == CURVE_ATOL && !is_biased)
        mask = (1U << TERM_SLOW_DRIFT) - 1;
    /* A library may add a long row in blocks of a few hundred terms, whose errors then level off.
     */
    if (is_probed(&c->found) && c->order != TOLCAL_TREE)
        mask |= 1U << TERM_SHORT_WALK;
    return kind == CURVE_ATOL ? mask : mask & ~(1U << TERM_PEAK); /* rtol must not fall with n */
}

static void fit_weights(const point *points, int count, unsigned mask, curve_kind kind,
                        fitted_curve *f)
{
    curve *const c = &f->curve;
    target *const targets = allocate(count, sizeof *targets);
    for (int i = 0; i < count; i++)
        targets[i] = (target){points[i].n, points[i].rms, pow(points[i].doubt, -4)};
    f->misfit = misfit_of(targets, count, mask);
    const unsigned levelling = kind == CURVE_RTOL ? LEVELLING_TERMS : 0;
    fit_above(targets, count, mask | levelling, c->rms);

    /* The bounds may use any term that grows: they must also cover the doubt at large n, where
     * trials are few, without lifting the rest of the curve. */
    mask |= SMOOTH_TERMS & ~(1U << TERM_PEAK);
    for (int i = 0; i < count; i++)
        targets[i].value = BINADE_MARGIN * points[i].knee;
    fit_above(targets, count, mask | levelling, c->knee);

    /* The worst of several straight tails is convex, so a chord covers it. */
    for (int i = 0; i < count; i++) {
        double terms[TERM_COUNT];
        tolcal_terms_at(points[i].n, terms);
        const double knee = tolcal_weigh(c->knee, terms);
        const double rise = fmax(BINADE_MARGIN * points[i].deep - knee, 0);
        targets[i].value = rise / tolcal_tail_distance(kind, DEEP_PROBABILITY);
    }
    fit_above(targets, count, mask, c->slope);
    free(targets);
}

/* The mean of the best estimate over the bound. */
static double typical_ratio(const point *points, int count, const fitted_curve *f)
{
    const device_curve c = with_arithmetic(f);
    double log_typical = 0;
    int used = 0;
    for (int i = 0; i < count; i++) {
        const point *const p = &points[i];
        if (p->rms == 0 || p->knee == 0 || p->typical == 0)
            continue;
        log_typical +=
            log(p->typical / tolcal_device_curve_at(&c, p->n, TYPICAL_PROBABILITY).bound);
        used++;
    }
    return used ? exp(log_typical / used) : 1;
}

/* The last word on every step of the fit, whatever the linear algebra made of it. */
static bool covers(const fitted_curve *f, const point *points, int count)
{
    for (int i = 0; i < count; i++) {
        const device_curve whole = with_arithmetic(f);
        const curve_value knee = tolcal_device_curve_at(&whole, points[i].n, KNEE_PROBABILITY);
        const curve_value deep = tolcal_device_curve_at(&whole, points[i].n, DEEP_PROBABILITY);
        if (!isfinite(knee.rms + deep.bound + deep.typical + f->misfit) ||
            !(knee.bound >= points[i].knee && deep.bound >= points[i].deep))
            return false;
    }
    return true;
}

/* Fits f, whose arithmetic is set, to the worst points. */
static fit_fault fit_points(const curve_rows *rows, const point *points, int sizes, fitted_curve *f)
{
    test_case c = rows->items[0]->c;
    c.found = f->found;
    const bool lawful = follows_a_law(&c, points, sizes);
    f->curve.n_min = points[0].n;
    f->curve.n_max = points[sizes - 1].n;
    fit_weights(points, sizes, allowed_terms(&c, rows->kind, lawful), rows->kind, f);
    f->curve.typical = typical_ratio(points, sizes, f);
    if (!covers(f, points, sizes))
        return (fit_fault){.why = "the fitted curve is not finite, or lies below the measurements"};
    if (!adds_exactly_at_first(&c) && points[sizes - 1].rms == 0)
        return (fit_fault){.why = "every sum was exact, so the accumulator is wider than declared"};
    if (lawful && f->misfit > WORST_MISFIT)
        return (fit_fault){"the error does not grow with n as that order allows; declare a looser "
                           "order, or look for a bug",
                           .is_of_kernel = true};
    return (fit_fault){0};
}

/* A curve for the sizes up to n alone. */
static fitted_curve curve_up_to(const curve_rows *rows, double n)
{
    fitted_curve f = curve_for(rows);
    f.found = (arithmetic){0};
    f.trials = 0;
    for (int i = 0; i < rows->count; i++)
        if ((double)rows->items[i]->c.n <= n) {
            f.trials += rows->items[i]->tally.count;
            f.found = tolcal_coarser(&f.found, &rows->items[i]->c.found);
        }
    return f;
}

/* A device that turns coarser on long sums gets two curves, or else its short sums would have the
 * long ones' tolerance. Returns how many sizes are still fine; 0 if one curve will do. */
static int count_fine_sizes(const curve_rows *rows, const point *points, int sizes)
{
    const fitted_curve all = curve_for(rows);
    int fine = 0;
    for (; fine < sizes; fine++) {
        const fitted_curve so_far = curve_up_to(rows, points[fine].n);
        if (!keeps_fewer_bits(&all.found, &so_far.found))
            break;
    }
    return fine < 2 ? 0 : fine;
}

fit_fault fit_reduction(const curve_rows *rows, curve_list *curves)
{
    point *const points = allocate(rows->count, sizeof *points);
    fit_fault fault = {.why = points_for(rows, points)};
    const int sizes = fault.why ? 0 : worst_points(points, rows->count, rows->kind);
    if (!fault.why && sizes < 2)
        fault.why = "a curve needs at least two sizes";

    fitted_curve rest = curve_for(rows);
    const int fine = fault.why ? 0 : count_fine_sizes(rows, points, sizes);
    if (fine > 0) {
        fitted_curve *const first = APPEND(curves);
        *first = curve_up_to(rows, points[fine - 1].n);
        fault = fit_points(rows, points, fine, first);
        rest.trials -= first->trials;
        rest.scope.low = first->curve.n_max + 1;
    }
    if (!fault.why) {
        fault = fit_points(rows, points + fine, sizes - fine, &rest);
        *APPEND(curves) = rest;
    }
    free(points);
    return fault;
}
