/* Which tables a profile has, and their rows. */
#include "calibrate/emit/tables.h"

#include <float.h>

#include "io/diag.h"

bool is_listed(const name_list *list, const char *name)
{
    for (int64_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], name))
            return true;
    return list->count == 0;
}

const tolcal_profile *fallback_for(const tolcal_profile *profile)
{
    /* A new `portable` must not depend on the one that it replaces. */
    return strcmp(profile->name, "portable") != 0 ? tolcal_find_profile("portable") : NULL;
}

static bool resolve(const tolcal_spec *spec, tolcal_spec *resolved)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    tolcal_spec longest = *spec;
    longest.n = is_fused(spec->op) ? MAX_TERMS : 0;
    if (tolcal_model_init(&model, &longest, fallback_for(spec->profile), unused))
        return false;
    *resolved = model.spec;
    return true;
}

static int compare_tables(const void *x, const void *y)
{
    const tolcal_spec *const a = &((const tolerance_table *)x)->spec;
    const tolcal_spec *const b = &((const tolerance_table *)y)->spec;
    const int differences[] = {(int)a->unit - (int)b->unit, (int)a->op - (int)b->op,
                               strcmp(spec_op_name(a), spec_op_name(b)),
                               (int)a->dtype - (int)b->dtype, (int)a->order - (int)b->order};
    for (int i = 0; i < COUNT_OF(differences); i++)
        if (differences[i])
            return differences[i];
    return 0;
}

/* Unless the list has it, under that unit's name or as the default. */
static void add_table(const tolcal_spec *spec, int64_t n_min, table_list *list)
{
    tolerance_table table = {.spec = *spec, .n_min = n_min};
    tolcal_spec own;
    tolcal_spec open = *spec;
    open.order = TOLCAL_ORDER_DEFAULT;
    for (tolerance_table *other = list->items; other && other < list->items + list->count;
         other++) {
        tolerance_table named = *other;
        named.spec.unit = spec->unit ? other->unit : other->spec.unit;
        if (!compare_tables(&named, &table)) {
            other->n_min = min_i64(other->n_min, n_min);
            return;
        }
    }
    if (!resolve(spec, &own))
        return;
    table.acc = own.acc;
    table.out = own.out;
    table.unit = own.unit;
    table.has_default_order =
        !is_reduction(spec->op) || (resolve(&open, &open) && open.order == spec->order);
    *APPEND(list) = table;
}

/* The word `tensor` does not cover AMD's cores. */
static bool needs_naming(tolcal_unit unit)
{
    return tolcal_unit_table[unit].kind == UNIT_CORE && !tolcal_unit_table[unit].in_tensor;
}

static void add_tables_of(const tolcal_profile *profile, size_t i, table_list *list)
{
    const curve *const c = curve_in(profile, i);
    tolcal_spec spec = {
        .op = op_of_curve(c), .dtype = dtype_of_curve(c), .order = order_of(c), .profile = profile};
    const int64_t n_min = is_fused(spec.op) ? (int64_t)c->n_min : 0;
    if (spec.op == TOLCAL_OWN_OP)
        spec.own_op = c->op;
    if (!needs_naming(unit_of_curve(c)))
        add_table(&spec, n_min, list);

    /* A fleet's default order may be one that a member borrows. */
    tolcal_spec open = spec;
    open.order = TOLCAL_ORDER_DEFAULT;
    tolcal_spec usual;
    if (scope_in(profile, i).member && is_reduction(spec.op) && resolve(&open, &usual)) {
        open.order = usual.order;
        add_table(&open, n_min, list);
    }
    spec.unit = unit_of_curve(c);
    if (spec.op == TOLCAL_DOT)
        add_table(&spec, n_min, list);
}

table_list list_tables(const tolcal_profile *profile, const selection *asked)
{
    table_list list = {0};
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        if (kind_of_curve(c) != CURVE_REFUSED && is_listed(&asked->ops, c->op) &&
            is_listed(&asked->dtypes, c->dtype))
            add_tables_of(profile, i, &list);
    }
    if (list.count)
        qsort(list.items, (size_t)list.count, sizeof *list.items, compare_tables);
    return list;
}

/* The worst case of a sum that rounds outwards is exponential in n. Neither C nor JSON has a
 * literal for infinity. */
static void make_finite(tolcal_tolerance *t)
{
    double *const figures[] = {&t->atol, &t->rtol, &t->rms, &t->typical_max};
    for (int i = 0; i < COUNT_OF(figures); i++)
        *figures[i] = fmin(*figures[i], 1e300);
}

static bool answer_for(const tolcal_spec *spec, tolcal_tolerance *answer)
{
    const bool ok = tolcal_answer(spec, fallback_for(spec->profile), answer) == TOLCAL_OK;
    make_finite(answer);
    return ok;
}

bool answer_row(const tolerance_table *table, int row, tolcal_tolerance *answer)
{
    tolcal_spec spec = table->spec;
    spec.n = INT64_C(1) << row;
    return answer_for(&spec, answer);
}

typedef struct {
    double *items;
    int64_t count;
} number_list;

/* The arguments at which an answer may change: where each curve starts, and just past its end. */
static number_list find_starts(const tolerance_table *table)
{
    const tolcal_profile *const profile = table->spec.profile;
    number_list starts = {0};
    *APPEND(&starts) = -FLT_MAX;
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        const curve_scope scope = scope_in(profile, i);
        if (op_of_curve(c) != table->spec.op ||
            (kind_of_curve(c) != CURVE_RANGE && kind_of_curve(c) != CURVE_UNUSABLE))
            continue;
        *APPEND(&starts) = scope.low + 0.0;
        if (scope.high < FLT_MAX)
            *APPEND(&starts) = nextafterf((float)scope.high, INFINITY) + 0.0;
    }
    qsort(starts.items, (size_t)starts.count, sizeof *starts.items, compare_doubles);
    return starts;
}

static bool answer_alike(const interval *x, const interval *y)
{
    if (!x->is_usable || !y->is_usable) /* the subnormals' interval must stay apart */
        return false;
    return x->answer.atol == y->answer.atol && x->answer.rtol == y->answer.rtol;
}

interval_list list_intervals(const tolerance_table *table, tolcal_dtype out)
{
    const number_list starts = find_starts(table);
    interval_list list = {0};
    for (int64_t i = 0; i < starts.count; i++) {
        interval next = {.low = starts.items[i], .high = FLT_MAX};
        if (i + 1 < starts.count)
            next.high = nextafterf((float)starts.items[i + 1], -INFINITY) + 0.0;
        if (next.high < next.low)
            continue;
        tolcal_spec spec = table->spec;
        spec.out = out;
        if (is_function(spec.op)) {
            spec.low = next.low;
            spec.high =
                next.low == 0 && next.high == 0 ? DBL_MIN : next.high; /* 0..0 is no range */
        }
        next.is_usable = answer_for(&spec, &next.answer);
        if (list.count && answer_alike(&list.items[list.count - 1], &next))
            list.items[list.count - 1].high = next.high;
        else
            *APPEND(&list) = next;
    }
    free(starts.items);
    return list;
}

row_basis basis_in(uint64_t notes)
{
    if (notes & TOLCAL_FELL_BACK)
        return BASIS_BORROWED;
    if (notes & (TOLCAL_WORST_CASE | TOLCAL_UNCALIBRATED))
        return BASIS_WORST_CASE;
    if (notes & TOLCAL_EXTRAPOLATED)
        return BASIS_EXTRAPOLATED;
    return notes & TOLCAL_MODELLED ? BASIS_MODELLED : BASIS_MEASURED;
}

const char *basis_of(const tolcal_tolerance *row)
{
    static const char *const names[] = {NULL,           "measured",   "modelled",
                                        "extrapolated", "worst case", "borrowed"};
    return names[basis_in(row->notes)];
}
