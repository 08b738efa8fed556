/* Sorting measurements into curves, and having each fitted as its kind is. */
#include "calibrate/fit/fit.h"

#include <gsl/gsl_errno.h>
#include <inttypes.h>

#include "calibrate/fit/kinds.h"
#include "core/tensor_core.h"

bool curve_kind_of(const measurement *m, curve_kind *kind)
{
    const test_case *const c = &m->c;
    if (c->refusal) {
        *kind = CURVE_REFUSED;
        return true;
    }
    if (is_fused(c->op)) {
        *kind = CURVE_FUSED;
        return true;
    }
    if (!is_float(c->acc) || !is_float(c->dtype))
        return false;
    if (is_pointwise(c->op)) {
        *kind = m->function ? CURVE_RANGE : CURVE_ULPS;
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

enum { SAME_CURVE = 7, SAME_POINT = 12 };

/* Compares the first `depth` keys. */
static int compare_entries(const entry *x, const entry *y, int depth)
{
    const test_case *const a = &x->m->c;
    const test_case *const b = &y->m->c;
    const int origins = compare_origins(&x->m->origin, &y->m->origin);
    const int64_t differences[SAME_POINT] = {(int)a->op - (int)b->op,
                                             strcmp(case_op_name(a), case_op_name(b)),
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

static void fit_pointwise(const curve_rows *rows, curve_list *curves)
{
    fitted_curve f = curve_for(rows);
    for (int i = 0; i < rows->count; i++) {
        f.curve.rms[0] = fmax(f.curve.rms[0], tally_rms(&rows->items[i]->tally));
        f.curve.knee[0] = fmax(f.curve.knee[0], rows->items[i]->tally.max);
    }
    *APPEND(curves) = f;
}

static bool is_of(const fitted_curve *f, const measurement *m)
{
    return !compare_origins(&f->origin, &m->origin) && !strcmp(f->curve.op, case_op_name(&m->c)) &&
           dtype_of_curve(&f->curve) == m->c.dtype;
}

static bool is_refused(const curve_list *curves, const measurement *m)
{
    for (int64_t i = 0; i < curves->count; i++)
        if (is_of(&curves->items[i], m) && kind_of_curve(&curves->items[i].curve) == CURVE_REFUSED)
            return true;
    return false;
}

/* It takes the place of any curves that the op has in that type. */
static void add_refusal(const measurement *m, const char *why, curve_list *curves)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < curves->count; i++)
        if (!is_of(&curves->items[i], m))
            curves->items[kept++] = curves->items[i];
    curves->count = kept;
    fitted_curve *const f = APPEND(curves);
    *f = blank_curve(m, CURVE_REFUSED);
    f->scope.remark = why;
}

static bool fit_one(const curve_rows *rows, curve_list *curves)
{
    const measurement *const m = rows->items[0];
    fit_fault fault = {0};
    if (is_refused(curves, m))
        return true;
    if (rows->kind == CURVE_REFUSED)
        fault = (fit_fault){m->c.refusal, .is_of_kernel = true};
    else if (rows->kind == CURVE_ULPS)
        fit_pointwise(rows, curves);
    else if (rows->kind == CURVE_RANGE)
        fit_function(rows, curves);
    else if (rows->kind == CURVE_FUSED)
        fault = fit_fused(rows, curves);
    else
        fault = fit_reduction(rows, curves);

    if (fault.is_of_kernel)
        add_refusal(m, fault.why, curves);
    const curve c = blank_curve(m, rows->kind).curve;
    if (fault.why && rows->kind != CURVE_REFUSED)
        note("refused the %s curve of op=%s dtype=%s acc=%s order=%s unit=%s: %s", c.kind, c.op,
             c.dtype, c.acc, c.order, c.unit, fault.why);
    return !fault.why || fault.is_of_kernel;
}

static void print_fits(FILE *out, const curve_list *curves)
{
    fputs("op      dtype acc  order    unit   kind  n from     n to       trials misfit\n", out);
    for (int64_t i = 0; i < curves->count; i++) {
        const fitted_curve *const f = &curves->items[i];
        const curve *const c = &f->curve;
        if (f->trials > 0) /* a function has a line for all of its ranges */
            fprintf(out, "%-7s %-5s %-4s %-8s %-6s %-5s%6.0f %8.0f %12" PRId64 " %6.2f\n", c->op,
                    c->dtype, c->acc, c->order, c->unit, c->kind, c->n_min, c->n_max, f->trials,
                    f->misfit);
    }
}

/* How well a curve suits a query that names only its op and type. The usual accumulator counts
 * most. Then a tensor unit, which covers the plain one; then the usual order, or else the loosest.
 * A framework's user cannot choose an order, so there the loosest is the default. */
static int rank_as_default(const fitted_curve *f)
{
    const curve *const c = &f->curve;
    const int orders = tolcal_orders.count + 1;
    int rank = (int)order_of(c);
    if (order_of(c) == default_order(op_of_curve(c)) && !names_framework(f->origin.backend))
        rank = tolcal_orders.count;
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
                rank_as_default(&curves->items[i]) > rank_as_default(f))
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
        if (m->tally.count != m->c.trials && !m->c.refusal)
            return fail("these measurements are of an unfinished run");
    }
    entry *const entries = allocate(measurements->count, sizeof *entries);
    int64_t count = 0;
    for (int64_t i = 0; i < measurements->count; i++) {
        entries[count].m = &measurements->items[i];
        count += curve_kind_of(entries[count].m, &entries[count].kind);
    }
    qsort(entries, (size_t)count, sizeof *entries, by_point);

    bool ok = count > 0 || fail("nothing to fit: every case is exact, or long enough to stall");
    gsl_set_error_handler_off();
    const measurement **const sorted = (const measurement **)allocate(count, sizeof(measurement *));
    for (int64_t i = 0; i < count; i++)
        sorted[i] = entries[i].m;
    for (int64_t i = 0, length = 0; i < count; i += length) {
        length = span_of(entries + i, count - i, SAME_CURVE);
        ok = fit_one(&(curve_rows){sorted + i, (int)length, entries[i].kind}, curves) && ok;
    }
    mark_defaults(curves);
    number_members(curves);
    if (report && ok)
        print_fits(report, curves);
    free((void *)sorted);
    free(entries);
    return ok;
}
