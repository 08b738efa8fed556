/* Reading and writing curves.csv, in any form that a spreadsheet may have saved it in. */
#include "calibrate/store/curves.h"

#include <inttypes.h>

#include "calibrate/store/found.h"
#include "calibrate/store/refusal.h"
#include "core/curve_table.h"
#include "core/digits.h"
#include "io/parse.h"

typedef struct {
    table_layout layout;
    table_column names[CURVE_COLUMNS];
    curve_column columns[CURVE_COLUMNS];
} curve_table;

static void lay_out(curve_table *t, int version)
{
    tolcal_curve_columns(t->columns);
    for (int i = 0; i < CURVE_COLUMNS; i++)
        t->names[i] = (table_column){t->columns[i].name, i < columns_in_version(1)};
    t->layout = (table_layout){t->names, columns_in_version(version), CURVES_FORMAT, version};
}

fitted_curve blank_curve(const measurement *m, curve_kind kind)
{
    const test_case *const c = &m->c;
    return (fitted_curve){.curve = {.op = case_op_name(c),
                                    .dtype = dtype_name(c->dtype),
                                    .acc = dtype_name(c->acc),
                                    .order = order_name(c->order),
                                    .unit = unit_name(c->unit),
                                    .kind = tolcal_word_name(&tolcal_curve_kinds, (int)kind),
                                    .n_min = 1,
                                    .n_max = 1,
                                    .typical = 1},
                          .scope.remark = "",
                          .origin = m->origin,
                          .misfit = 1};
}

scoped_curve *scoped_curves_of(const fitted_curve *curves, int64_t count)
{
    scoped_curve *const all = allocate(count, sizeof *all);
    for (int64_t i = 0; i < count; i++)
        all[i] = with_scope(&curves[i]);
    return all;
}

static bool read_cell(const place *at, const curve_column *c, const char *cell, double *number)
{
    int word = 0;
    int64_t count = 0;
    if (!*cell)
        return fail_at(at, "the cell for %s is empty", c->name);
    if (c->kind == CELL_REAL)
        return parse_real(at, c->name, cell, number);
    if (c->kind == CELL_WORD && !parse_word(at, c->words, cell, &word))
        return false;
    if (c->kind == CELL_COUNT &&
        !parse_count(at, c->name, cell, (int64_t)c->lowest, (int64_t)c->highest, &count))
        return false;
    *number = c->kind == CELL_WORD ? word : (double)count;
    return true;
}

typedef struct {
    curve_table table;
    curve_list *list;
} curve_reading;

static bool take_row(void *context, const place *at, const char *const *cells)
{
    const curve_reading *const r = context;
    curve_row row = {.version = version_in(cells[COLUMN_FORMAT])};
    memcpy((void *)row.cells, (const void *)cells, sizeof row.cells);
    for (int i = 0; i < CURVE_COLUMNS; i++)
        if (tolcal_needs_cell(&row, i) &&
            !read_cell(at, &r->table.columns[i], cells[i], &row.numbers[i]))
            return false;
    char message[TOLCAL_MESSAGE_SIZE];
    scoped_curve c;
    if (tolcal_curve_of_row(r->table.columns, &row, &c, message))
        return fail_at(at, "%s", message);
    fitted_curve *const f = APPEND(r->list);
    *f = (fitted_curve){.curve = c.device.curve,
                        .found = c.device.found,
                        .is_default = c.device.is_default,
                        .scope = c.scope,
                        .trials = (int64_t)row.numbers[COLUMN_TRIALS],
                        .misfit = row.numbers[COLUMN_MISFIT]};
    f->curve.op = interned(f->curve.op);
    f->scope.remark = *c.scope.remark ? kept_remark(c.scope.remark) : "";
    return read_origin(at, cells + COLUMN_ORIGIN, &f->origin);
}

bool parse_curves(const file_view *file, curve_list *list)
{
    curve_reading r = {.list = list};
    const int64_t before = list->count;
    lay_out(&r.table, PROFILE_VERSION);
    if (!read_table(file, &r.table.layout, take_row, &r))
        return false;
    char message[TOLCAL_MESSAGE_SIZE];
    scoped_curve *const added = scoped_curves_of(list->items + before, list->count - before);
    const tolcal_status status =
        tolcal_check_digits(added, (size_t)(list->count - before), message);
    free(added);
    return status == TOLCAL_OK || fail("%s: %s", file->name, message);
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

void number_members(curve_list *list)
{
    int members = 1;
    for (int64_t i = 0; i < list->count; i++) {
        members += i > 0 && compare_origins(&list->items[i - 1].origin, &list->items[i].origin);
        list->items[i].scope.member = members;
    }
    for (int64_t i = 0; members == 1 && i < list->count; i++)
        list->items[i].scope.member = 0;
}

int report_refusals(const curve_list *list)
{
    int status = EXIT_FINE;
    for (int64_t i = 0; i < list->count; i++) {
        const fitted_curve *const f = &list->items[i];
        if (kind_of_curve(&f->curve) != CURVE_REFUSED)
            continue;
        note("%s in %s is refused, and has no table: %s", f->curve.op, f->curve.dtype,
             f->scope.remark);
        status = EXIT_DIFFERENT;
    }
    return status;
}

static int version_of(const fitted_curve *f)
{
    const scoped_curve c = with_scope(f);
    return tolcal_version_of_curve(&c);
}

static void write_scope(FILE *out, const curve_scope *s)
{
    fprintf(out, ",%d,%.9g,%.9g,%.*g,%.3g,%.0f", s->member, s->low, s->high, WEIGHT_DIGITS,
            s->absolute, s->absolute_power, s->row_length);
    write_cell(out, s->remark);
}

void print_curves(FILE *out, const curve_list *list)
{
    curve_table table;
    int version = 1;
    for (int64_t i = 0; i < list->count; i++)
        version = (int)max_i64(version, version_of(&list->items[i]));
    lay_out(&table, version);
    write_header(out, &table.layout);
    for (int64_t row = 0; row < list->count; row++) {
        const fitted_curve *const f = &list->items[row];
        const curve *const c = &f->curve;
        const double *const weights[] = {c->rms, c->knee, c->slope};
        fprintf(out, "%s-%d,%s,%s,%s,%s,%s,%s,%s,%.0f,%.0f,%" PRId64 ",%.2f,%.4g",
                table.layout.format, version_of(f), c->op, c->dtype, c->acc, c->order, c->unit,
                c->kind, tolcal_word_name(&tolcal_bases, c->modelled), c->n_min, c->n_max,
                f->trials, f->misfit, c->typical);
        for (int i = 0; i < WEIGHT_COLUMNS; i++)
            fprintf(out, ",%.*g", WEIGHT_DIGITS, weights[i / TERM_COUNT][i % TERM_COUNT]);
        write_origin(out, &f->origin);
        if (version > 1) {
            write_found(out, &f->found);
            write_cell(out, is_probed(&f->found)
                                ? tolcal_word_name(&tolcal_no_or_yes, f->is_default)
                                : "");
        }
        if (version > 2)
            write_scope(out, &f->scope);
        fputc('\n', out);
    }
}
