/* Plans: which cases to measure. */
#include "calibrate/measure/plan.h"

#include <inttypes.h>

#include "calibrate/measure/sweep.h"
#include "calibrate/store/tally.h"
#include "io/parse.h"
#include "io/table.h"

#define MAX_ALTERNATIVES 512
#define FEWEST_TRIALS 32 /* what a budget of terms leaves at any size */
#define SEPARATORS " ,\t\n"

static const spelling modes[] = {{"short", NULL}, {"long", NULL}, {"deep", NULL}};
const word_set mode_words = WORD_SET("mode", modes);

static const table_column columns[PLAN_COLUMNS] = {
    {"mode", true},   {"op", true},      {"dtype", true},  {"order", false},
    {"sizes", false}, {"trials", true},  {"unit", false},  {"acc", false},
    {"data", false},  {"layout", false}, {"terms", false},
};

static const word_set *const word_sets[PLAN_COLUMNS] = {
    [PLAN_MODE] = &mode_words,     [PLAN_OP] = &tolcal_ops,       [PLAN_DTYPE] = &tolcal_dtypes,
    [PLAN_ORDER] = &tolcal_orders, [PLAN_UNIT] = &tolcal_units,   [PLAN_ACC] = &tolcal_dtypes,
    [PLAN_DATA] = &data_words,     [PLAN_LAYOUT] = &layout_words,
};

typedef struct {
    int64_t values[MAX_ALTERNATIVES];
    int count;
} alternatives;

static bool offer(const place *at, alternatives *list, int64_t value)
{
    if (list->count == MAX_ALTERNATIVES)
        return fail_at(at, "a cell has over %d alternatives", MAX_ALTERNATIVES);
    list->values[list->count++] = value;
    return true;
}

/* A size, or FIRST..LAST for FIRST and its doublings. */
static bool read_sizes(const place *at, char *item, alternatives *list)
{
    char *const dots = strstr(item, "..");
    int64_t first = 0;
    int64_t last = 0;
    if (dots)
        *dots = '\0';
    if (!parse_count(at, "a size", item, 1, MAX_TERMS, &first) ||
        !parse_count(at, "the end of a range", dots ? dots + 2 : item, first, MAX_TERMS, &last))
        return false;
    for (int64_t n = first; n <= last; n *= 2)
        if (!offer(at, list, n))
            return false;
    return true;
}

/* The ops of one cell. An own op's value is its place among these, counted on from tolcal's ops. */
typedef struct {
    const char *items[MAX_ALTERNATIVES];
} own_names;

static bool read_op(const place *at, const char *item, alternatives *list, own_names *names)
{
    tolcal_op op = TOLCAL_SUM;
    const char *name = NULL;
    if (!parse_op(at, item, &op, &name) ||
        !offer(at, list, name ? tolcal_ops.count + list->count : (int)op))
        return false;
    names->items[list->count - 1] = name;
    return true;
}

static bool read_item(const place *at, int which, char *item, alternatives *list, own_names *names)
{
    int value = 0;
    if (which == PLAN_SIZES)
        return read_sizes(at, item, list);
    if (which == PLAN_OP && names)
        return read_op(at, item, list, names);
    return parse_word(at, word_sets[which], item, &value) && offer(at, list, value);
}

/* Without `names`, an op must be one of tolcal's. */
static bool read_cell(const place *at, int which, const char *cell, alternatives *list,
                      own_names *names)
{
    char item[ITEM_SIZE];
    /* In a file, the comma of 1,024 is no list; on the command line, 4,256 is. */
    const char *const separators = word_sets[which] || !at || !at->line ? SEPARATORS : " \t\n";
    list->count = 0;
    if (which == PLAN_TRIALS || which == PLAN_TERMS) {
        list->values[list->count++] = 0;
        return !*cell || parse_count(at, columns[which].name, cell, 1,
                                     which == PLAN_TRIALS ? MAX_TRIALS : INT64_MAX, list->values);
    }
    while (next_item(&cell, separators, item))
        if (!read_item(at, which, item, list, names))
            return false;
    return list->count || offer(at, list, 0);
}

static test_case case_from(const int64_t v[PLAN_COLUMNS], const own_names *names)
{
    test_case c = {.op = v[PLAN_OP] ? (tolcal_op)v[PLAN_OP] : TOLCAL_SUM,
                   .dtype = v[PLAN_DTYPE] ? (tolcal_dtype)v[PLAN_DTYPE] : TOLCAL_F32,
                   .unit = v[PLAN_UNIT] ? (tolcal_unit)v[PLAN_UNIT] : TOLCAL_FMA,
                   .data = (int)v[PLAN_DATA],
                   .layout = (int)v[PLAN_LAYOUT],
                   .n = v[PLAN_SIZES],
                   .trials = v[PLAN_TRIALS],
                   .terms = v[PLAN_TERMS]};
    if (v[PLAN_OP] >= tolcal_ops.count) {
        c.op = TOLCAL_OWN_OP;
        c.own_op = names->items[v[PLAN_OP] - tolcal_ops.count];
    }
    c.acc = is_fused(c.op) ? FUSED_ACC : default_acc(c.dtype);
    if (v[PLAN_ACC])
        c.acc = (tolcal_dtype)v[PLAN_ACC];
    c.order = v[PLAN_ORDER] ? (tolcal_order)v[PLAN_ORDER] : default_order(c.op);
    if (!is_reduction(c.op)) /* only a sum has an order */
        c.order = TOLCAL_SERIAL;
    if (is_pointwise(c.op))
        c.n = 1;
    if (v[PLAN_TERMS] && c.n && c.op != TOLCAL_OWN_OP)
        c.trials = min_i64(c.trials, max_i64(v[PLAN_TERMS] / c.n, FEWEST_TRIALS));
    if (is_function(c.op)) { /* it is swept, whatever the data */
        c.trials = sweep_trials(c.dtype, c.data == DATA_EVERY ? MAX_TRIALS : c.trials);
        c.data = DATA_EVERY;
    }
    if (layout_table[c.layout].rows)
        c.trials = ceil_div(c.trials, trial_granule(&c)) * trial_granule(&c);
    return c;
}

/* A library may add a column in another order than a row. So a sum whose plan names no layout is
 * measured both ways, where the back end has both. */
static void add_case(test_case c, bool names_layout, case_list *cases)
{
    *APPEND(cases) = c;
    c.layout = LAYOUT_COLUMNS;
    c.is_optional = true;
    if (c.op == TOLCAL_SUM && !names_layout)
        *APPEND(cases) = c;
}

bool expand_plan_row(const place *at, const char *const cells[PLAN_COLUMNS], plan_choice choice,
                     case_list *cases)
{
    alternatives lists[PLAN_COLUMNS];
    own_names names;
    int64_t combinations = 1;
    for (int i = 0; i < PLAN_COLUMNS; i++) {
        if (!read_cell(at, i, cells[i], &lists[i], choice.has_own_ops ? &names : NULL))
            return false;
        combinations *= lists[i].count;
        if (cases->count + combinations > MAX_CASES)
            return fail_at(at, "the plan has over %d cases", MAX_CASES);
    }
    for (int64_t combination = 0; combination < combinations; combination++) {
        int64_t values[PLAN_COLUMNS];
        int64_t digits = combination;
        for (int i = 0; i < PLAN_COLUMNS; digits /= lists[i++].count)
            values[i] = lists[i].values[digits % lists[i].count];
        test_case c = case_from(values, &names);
        c.is_optional = choice.is_built_in && !is_reduction(c.op);
        if (!c.n && c.op != TOLCAL_OWN_OP)
            return fail_at(at, "%s needs sizes", op_name(c.op));
        if (values[PLAN_MODE] == choice.mode)
            add_case(c, *cells[PLAN_LAYOUT], cases);
    }
    return true;
}

typedef struct {
    plan_choice choice;
    case_list *cases;
} plan_reading;

static bool take_row(void *context, const place *at, const char *const *cells)
{
    const plan_reading *const r = context;
    return expand_plan_row(at, cells, r->choice, r->cases);
}

bool read_plan(const file_view *file, plan_choice choice, case_list *cases)
{
    const table_layout layout = {columns, PLAN_COLUMNS, NULL, 0};
    if (!read_table(file, &layout, take_row, &(plan_reading){choice, cases}))
        return false;
    return cases->count > 0 ||
           fail("%s has no rows for --mode %s", file->name, modes[choice.mode].name);
}

bool expand_own_op(const own_op_entry *entry, const test_case *planned, case_list *cases)
{
    const place at = {entry->name, 0};
    alternatives dtypes = {{planned->dtype}, 1};
    alternatives sizes = {{planned->n}, 1};
    if ((!planned->own_op && !read_cell(&at, PLAN_DTYPE, entry->dtypes, &dtypes, NULL)) ||
        (!planned->n && !read_cell(&at, PLAN_SIZES, entry->sizes, &sizes, NULL)))
        return false;
    for (int i = 0; i < dtypes.count * sizes.count; i++) {
        const int size = i % sizes.count;
        test_case c = *planned;
        c.own_op = entry->name;
        c.dtype = (tolcal_dtype)dtypes.values[i / sizes.count];
        c.n = sizes.values[size];
        c.is_optional = false;
        if (!c.dtype || !c.n)
            return fail_at(&at, "an op of OPS needs types and sizes");
        *APPEND(cases) = c;
        /* Errors differ where a row is no whole number of tiles, so an odd size goes between. */
        c.n = size + 1 < sizes.count ? (c.n + sizes.values[size + 1]) / 2 | 1 : 0;
        c.is_optional = true;
        if (c.n)
            *APPEND(cases) = c;
    }
    return true;
}
