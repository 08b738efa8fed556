/* Fitting error curves to measurements. One curve covers every kernel, layout and distribution of
 * its kind: at each size the worst of them counts. */
#include "calibrate/fit/fit.h"

#include <gsl/gsl_errno.h>
#include <inttypes.h>

#include "calibrate/fit/regression.h"
#include "core/tensor_core.h"

/* Rounding errors depend on where sums lie within a binade, and a plan meets only some of the
 * places. `tolcal verify` draws sizes and scales that meet the others. */
#define BINADE_MARGIN 1.05

#define SMOOTH_TERMS ((1U << TERM_SHORT_WALK) - 1)
#define LEVELLING_TERMS ((1U << TERM_COUNT) - (1U << TERM_SHORT_WALK))
/* The built-in kernels reach 1.4, where the bias swings with the binade. */
#define WORST_MISFIT 2.0

bool curve_kind_of(const test_case *c, curve_kind *kind)
{
    if (!is_float(c->acc) || !is_float(c->dtype))
        return false;
    if (is_pointwise(c->op)) {
        *kind = CURVE_ULPS;
        return true;
    }
    const core_list cores = tolcal_cores_of(c->unit, c->dtype, c->acc);
    const int block = tolcal_shortest_block(&cores);
    const data_family family = data_table[c->data].family;
    *kind = family == DATA_ZERO_MEAN ? CURVE_ATOL : CURVE_RTOL;
    double stall_size = tolcal_stall_size(c->order, c->acc, block);
    if (is_probed(&c->found))
        stall_size = tolcal_device_stall_size(&c->found, c->order);
    return family != DATA_OTHER && (double)c->n <= stall_size;
}

typedef struct {
    const measurement *m;
    curve_kind kind;
} entry;

enum { SAME_CURVE = 6, SAME_SERIES = 10, SAME_POINT };

/* Compares the first `depth` keys. */
static int compare_entries(const entry *x, const entry *y, int depth)
{
    const test_case *const a = &x->m->c;
    const test_case *const b = &y->m->c;
    const int origins = compare_origins(&x->m->origin, &y->m->origin);
    const int64_t differences[SAME_POINT] = {(int)a->op - (int)b->op,
                                             (int)a->unit - (int)b->unit,
                                             (int)a->acc - (int)b->acc,
                                             (int)a->dtype - (int)b->dtype,
                                             (int)a->order - (int)b->order,
                                             (int)x->kind - (int)y->kind,
                                             a->data - b->data,
                                             a->layout - b->layout,
                                             strcmp(a->kernel, b->kernel),
                                             (int64_t)x->m->plan - y->m->plan,
                                             a->n - b->n};
    for (int i = 0; !origins && i < depth; i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return origins;
}

static int by_point(const void *x, const void *y)
{
    return compare_entries(x, y, SAME_POINT);
}

static int span_of(const entry *entries, int64_t available, int depth)
{
    int count = 1;
    while (count < available && !compare_entries(entries, entries + count, depth))
        count++;
    return count;
}

static int by_size(const void *x, const void *y)
{
    const double a = ((const point *)x)->n;
    const double b = ((const point *)y)->n;
    return (a > b) - (a < b);
}

/* The worst at each size. Returns how many sizes there are. A query promises that a longer sum
 * gets no less room, so each point is also raised to those before it. */
static int worst_points(point *points, int count, curve_kind kind)
{
    int sizes = 0;
    qsort(points, (size_t)count, sizeof *points, by_size);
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

/* The typical factor between the points and a least-squares fit of the terms that theory allows. */
static double misfit_of(const target *targets, int count, unsigned mask)
{
    double weights[TERM_COUNT];
    double squares = 0;
    double total = 0;
    fit_through(targets, count, mask, weights);
    for (int i = 0; i < count; i++)
        if (targets[i].value > 0 && targets[i].n > 1) {
            squares += targets[i].weight * pow(log(height_over(&targets[i], weights)), 2);
            total += targets[i].weight;
        }
    return total > 0 ? fmin(exp(sqrt(squares / total)), 1000) : 1;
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

/* Returns why there is no curve, or NULL. */
static const char *fit_reduction(const entry *entries, int count, fitted_curve *f)
{
    test_case family = entries->m->c;
    family.found = f->found;
    const test_case *const c = &family;
    const measurement **const series = allocate(count, sizeof(measurement *));
    point *const points = allocate(count, sizeof *points);
    const char *fault = NULL;
    for (int i = 0; i < count; i++)
        series[i] = entries[i].m;
    for (int i = 0, length = 0; i < count && !fault; i += length) {
        length = span_of(entries + i, count - i, SAME_SERIES);
        fault = estimate_points(series + i, length, entries->kind, points + i);
    }
    const int sizes = fault ? 0 : worst_points(points, count, entries->kind);
    if (!fault && sizes < 2)
        fault = "a curve needs at least two sizes";
    const bool lawful = follows_a_law(c, points, sizes);
    if (!fault) {
        f->curve.n_min = points[0].n;
        f->curve.n_max = points[sizes - 1].n;
        fit_weights(points, sizes, allowed_terms(c, entries->kind, lawful), entries->kind, f);
        f->curve.typical = typical_ratio(points, sizes, f);
        if (!covers(f, points, sizes))
            fault = "the fitted curve is not finite, or lies below the measurements";
    }

    if (!fault && !adds_exactly_at_first(c) && points[sizes - 1].rms == 0)
        fault = "every sum was exact, so the accumulator is wider than declared";
    if (!fault && lawful && f->misfit > WORST_MISFIT)
        fault = "the error does not grow with n as that order allows; declare a looser order, or "
                "look for a bug";
    free(points);
    free((void *)series);
    return fault;
}

static void fit_pointwise(const entry *entries, int count, fitted_curve *f)
{
    curve *const c = &f->curve;
    c->n_min = c->n_max = c->typical = f->misfit = 1;
    for (int i = 0; i < count; i++) {
        c->rms[0] = fmax(c->rms[0], tally_rms(&entries[i].m->tally));
        c->knee[0] = fmax(c->knee[0], entries[i].m->tally.max);
    }
}

static bool fit_one(const entry *entries, int count, FILE *report, curve_list *curves)
{
    const measurement *const m = entries->m;
    fitted_curve f = {.curve = named_curve(&m->c, entries->kind), .origin = m->origin};
    const curve *const c = &f.curve;
    const char *fault = NULL;
    f.curve.modelled = is_tensor(m->c.unit) && !strcmp(m->origin.backend, cpu_backend.name);
    for (int i = 0; i < count; i++) {
        f.trials += entries[i].m->tally.count;
        f.found = tolcal_coarser(&f.found, &entries[i].m->c.found);
    }
    if (entries->kind == CURVE_ULPS)
        fit_pointwise(entries, count, &f);
    else
        fault = fit_reduction(entries, count, &f);
    if (fault)
        return fail("refused the %s curve of op=%s dtype=%s acc=%s order=%s unit=%s: %s", c->kind,
                    c->op, c->dtype, c->acc, c->order, c->unit, fault);
    if (report)
        fprintf(report, "%-7s %-5s %-4s %-8s %-6s %-4s %6.0f %8.0f %12" PRId64 " %6.2f\n", c->op,
                c->dtype, c->acc, c->order, c->unit, c->kind, c->n_min, c->n_max, f.trials,
                f.misfit);
    *APPEND(curves) = f;
    return true;
}

/* How well a curve suits a query that names only its op and type. The usual accumulator counts
 * most. Then a tensor unit, which covers the plain one; then the usual order, or else the loosest.
 */
static int rank_as_default(const curve *c)
{
    const tolcal_op op = (tolcal_op)tolcal_word_find(&tolcal_ops, c->op);
    const int orders = tolcal_orders.count + 1;
    int rank = order_of(c) == default_order(op) ? tolcal_orders.count : (int)order_of(c);
    if (is_tensor(unit_of_curve(c)))
        rank += orders;
    if (acc_of(c) == default_acc(dtype_of_curve(c)))
        rank += 2 * orders;
    return rank;
}

static bool are_rivals(const fitted_curve *a, const fitted_curve *b)
{
    return is_probed(&b->found) && !compare_origins(&a->origin, &b->origin) &&
           !strcmp(a->curve.op, b->curve.op) && !strcmp(a->curve.dtype, b->curve.dtype);
}

static void mark_defaults(curve_list *curves)
{
    for (fitted_curve *f = curves->items; f && f < curves->items + curves->count; f++) {
        f->is_default = is_probed(&f->found);
        for (int64_t i = 0; f->is_default && i < curves->count; i++)
            if (are_rivals(f, &curves->items[i]) &&
                rank_as_default(&curves->items[i].curve) > rank_as_default(&f->curve))
                f->is_default = false;
    }
}

bool fit_curves(const measurement_list *measurements, FILE *report, curve_list *curves)
{
    for (int64_t i = 0; i < measurements->count; i++) {
        const measurement *const m = &measurements->items[i];
        if (m->shards > 1)
            return fail("these measurements are shard %d of %d; `tolcal merge` joins them all",
                        m->shard, m->shards);
        if (m->tally.count != m->c.trials)
            return fail("these measurements are of an unfinished run");
    }
    entry *const entries = allocate(measurements->count, sizeof *entries);
    int64_t count = 0;
    for (int64_t i = 0; i < measurements->count; i++) {
        entries[count].m = &measurements->items[i];
        count += curve_kind_of(&entries[count].m->c, &entries[count].kind);
    }
    qsort(entries, (size_t)count, sizeof *entries, by_point);

    bool ok = count > 0 || fail("nothing to fit: every case is exact, or long enough to stall");
    gsl_set_error_handler_off();
    if (report && ok)
        fputs("op      dtype acc  order    unit   kind  n from     n to       trials misfit\n",
              report);
    for (int64_t i = 0, length = 0; i < count; i += length) {
        length = span_of(entries + i, count - i, SAME_CURVE);
        ok = fit_one(entries + i, (int)length, report, curves) && ok;
    }
    mark_defaults(curves);
    free(entries);
    return ok;
}
