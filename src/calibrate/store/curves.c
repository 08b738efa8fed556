/* Reading and writing curves.csv. */
#include "calibrate/store/curves.h"

#include <inttypes.h>

#include "calibrate/store/digits.h"
#include "calibrate/store/found.h"
#include "io/parse.h"

#define LARGEST_WEIGHT 1e12
#define QUANTITIES 3

enum {
    FORMAT,
    OP,
    DTYPE,
    ACC,
    ORDER,
    UNIT,
    KIND,
    BASIS,
    N_MIN,
    N_MAX,
    TRIALS,
    MISFIT,
    TYPICAL,
    WEIGHTS,
    BACKEND = WEIGHTS + QUANTITIES * TERM_COUNT,
    DEVICE,
    VERSIONS,
    SEED,
    FOUND, /* version 1 ends before these */
    IS_DEFAULT = FOUND + ARITHMETIC_FIELDS,
    COLUMNS
};

static const char *const quantities[QUANTITIES] = {"rms", "knee", "slope"};
static const spelling bases[] = {{"measured", NULL}, {"modelled", "modeled"}};
static const word_set basis_words = WORD_SET("basis", bases);

typedef struct {
    table_layout layout;
    column columns[COLUMNS];
    char names[QUANTITIES * TERM_COUNT][24];
} curve_table;

static void lay_out(curve_table *t, int version)
{
    static const char *const names[FOUND] = {
        "format", "op",       "dtype", "acc",    "order",  "unit",    "kind",
        "basis",  "n_min",    "n_max", "trials", "misfit", "typical", [BACKEND] = "backend",
        "device", "versions", "seed"};
    t->layout = (table_layout){t->columns, version > 1 ? COLUMNS : FOUND, "curves", version};
    for (int i = 0; i < QUANTITIES * TERM_COUNT; i++)
        snprintf(t->names[i], sizeof t->names[i], "%s_%s", quantities[i / TERM_COUNT],
                 tolcal_word_name(&tolcal_curve_terms, i % TERM_COUNT));
    for (int i = 0; i < FOUND; i++)
        t->columns[i] = (column){names[i] ? names[i] : t->names[i - WEIGHTS], true};
    name_found_columns(t->columns + FOUND);
    t->columns[IS_DEFAULT] = (column){"default", false};
}

int version_of_curves(const curve_list *list)
{
    int version = 1;
    for (int64_t i = 0; i < list->count; i++)
        version = (int)max_i64(version, format_version(&list->items[i].found));
    return version;
}

curve named_curve(const test_case *c, curve_kind kind)
{
    return (curve){.op = op_name(c->op),
                   .dtype = dtype_name(c->dtype),
                   .acc = dtype_name(c->acc),
                   .order = order_name(c->order),
                   .unit = unit_name(c->unit),
                   .kind = tolcal_word_name(&tolcal_curve_kinds, (int)kind)};
}

static bool read_weight(const place *at, const char *what, const char *cell, double *value)
{
    return parse_real(at, what, cell, value) &&
           ((*value >= 0 && *value <= LARGEST_WEIGHT) ||
            fail_at(at, "%s is %s; it must be from 0 to %g", what, cell, LARGEST_WEIGHT));
}

typedef struct {
    curve_table table;
    curve_list *list;
} curve_reading;

static bool take_row(void *context, const place *at, const char *const *cells)
{
    const curve_reading *const r = context;
    fitted_curve *const f = APPEND(r->list);
    curve *const c = &f->curve;
    test_case words = {0};
    int kind = 0;
    int64_t n_min = 0;
    int64_t n_max = 0;
    if (!read_kernel_words(at, cells + OP, &words) ||
        !parse_word(at, &tolcal_curve_kinds, cells[KIND], &kind))
        return false;
    *c = named_curve(&words, (curve_kind)kind);
    if (!parse_word(at, &basis_words, cells[BASIS], &c->modelled) ||
        !parse_count(at, "n_min", cells[N_MIN], 1, MAX_TERMS, &n_min) ||
        !parse_count(at, "n_max", cells[N_MAX], n_min, MAX_TERMS, &n_max) ||
        !parse_count(at, "trials", cells[TRIALS], 1, INT64_MAX / MAX_TABLE_ROWS, &f->trials) ||
        !read_weight(at, "misfit", cells[MISFIT], &f->misfit) ||
        !read_weight(at, "typical", cells[TYPICAL], &c->typical) ||
        !read_origin(at, cells + BACKEND, &f->origin) ||
        !read_found(at, cells[FORMAT], cells + FOUND, &f->found))
        return false;
    int is_default = 0;
    if (is_probed(&f->found) && !parse_word(at, &tolcal_no_or_yes, cells[IS_DEFAULT], &is_default))
        return false;
    f->is_default = is_default;
    c->n_min = (double)n_min;
    c->n_max = (double)n_max;
    double *const weights[QUANTITIES] = {c->rms, c->knee, c->slope};
    for (int i = 0; i < QUANTITIES * TERM_COUNT; i++)
        if (!read_weight(at, r->table.names[i], cells[WEIGHTS + i],
                         &weights[i / TERM_COUNT][i % TERM_COUNT]))
            return false;
    return true;
}

/* A pointwise op's curve, whose n is 1, may have round weights by nature: 0.5 ulps. */
static bool check_digits(const char *name, const fitted_curve *curves, int64_t count)
{
    const int columns = QUANTITIES * TERM_COUNT;
    double *const weights = allocate(count * columns, sizeof *weights);
    double *next = weights;
    for (int64_t i = 0; i < count; i++) {
        const curve *const c = &curves[i].curve;
        const double *const own[QUANTITIES] = {c->rms, c->knee, c->slope};
        for (int q = 0; q < QUANTITIES && c->n_max > 1; q++, next += TERM_COUNT)
            memcpy(next, own[q], sizeof c->rms);
    }
    const bool rounded =
        looks_rounded(&(number_table){weights, (next - weights) / columns, columns, TERM_COUNT});
    free(weights);
    return !rounded ||
           fail("%s: the weights have lost digits, as when a spreadsheet saves numbers as it "
                "shows them, so tolerances would be wrong; `tolcal fit` writes the file again",
                name);
}

bool parse_curves(const file_view *file, curve_list *list)
{
    curve_reading r = {.list = list};
    const int64_t before = list->count;
    lay_out(&r.table, PROFILE_VERSION);
    return read_table(file, &r.table.layout, take_row, &r) &&
           check_digits(file->name, list->items + before, list->count - before);
}

bool read_curves_in(const char *folder, curve_list *list)
{
    char *const path = text_of("%s/" CURVES_FILE, folder);
    file_view file;
    const bool ok = map_file(path, &file) && parse_curves(&file, list);
    unmap_file(&file);
    free(path);
    return ok;
}

void print_curves(FILE *out, const curve_list *list)
{
    curve_table table;
    lay_out(&table, version_of_curves(list));
    write_header(out, &table.layout);
    for (int64_t row = 0; row < list->count; row++) {
        const fitted_curve *const f = &list->items[row];
        const curve *const c = &f->curve;
        const double *const weights[QUANTITIES] = {c->rms, c->knee, c->slope};
        fprintf(out, "%s-%d,%s,%s,%s,%s,%s,%s,%s,%.0f,%.0f,%" PRId64 ",%.2f,%.4g",
                table.layout.format, format_version(&f->found), c->op, c->dtype, c->acc, c->order,
                c->unit, c->kind, bases[c->modelled].name, c->n_min, c->n_max, f->trials, f->misfit,
                c->typical);
        for (int i = 0; i < QUANTITIES * TERM_COUNT; i++)
            fprintf(out, ",%.*g", WEIGHT_DIGITS, weights[i / TERM_COUNT][i % TERM_COUNT]);
        write_origin(out, &f->origin);
        if (table.layout.version > 1) {
            write_found(out, &f->found);
            write_cell(out, is_probed(&f->found)
                                ? tolcal_word_name(&tolcal_no_or_yes, f->is_default)
                                : "");
        }
        fputc('\n', out);
    }
}
