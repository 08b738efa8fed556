/* The columns of curves.csv, and what a row means. */
#include "core/curve_table.h"

#include <stdlib.h>

#include "core/digits.h"

#define LARGEST_WEIGHT 1e12
#define MOST_MEMBERS 1e6
#define MOST_TRIALS 9e12 /* so that those of a million rows add up within an int64_t */

static const spelling basis_names[] = {{"measured", NULL}, {"modelled", "modeled"}};
const word_set tolcal_bases = WORD_SET("basis", basis_names);

static const curve_column fixed_columns[CURVE_COLUMNS] = {
    [COLUMN_FORMAT] = {"format", .kind = CELL_TEXT},
    [COLUMN_OP] = {"op", CELL_WORD, .words = &tolcal_ops},
    [COLUMN_DTYPE] = {"dtype", CELL_WORD, .words = &tolcal_dtypes},
    [COLUMN_ACC] = {"acc", CELL_WORD, .words = &tolcal_dtypes},
    [COLUMN_ORDER] = {"order", CELL_WORD, .words = &tolcal_orders},
    [COLUMN_UNIT] = {"unit", CELL_WORD, .words = &tolcal_units},
    [COLUMN_KIND] = {"kind", CELL_WORD, .words = &tolcal_curve_kinds},
    [COLUMN_BASIS] = {"basis", CELL_WORD, .words = &tolcal_bases},
    [COLUMN_N_MIN] = {"n_min", CELL_COUNT, NULL, 1, (double)MAX_TERMS},
    [COLUMN_N_MAX] = {"n_max", CELL_COUNT, NULL, 1, (double)MAX_TERMS},
    [COLUMN_TRIALS] = {"trials", CELL_COUNT, NULL, 0, MOST_TRIALS},
    [COLUMN_MISFIT] = {"misfit", CELL_REAL, NULL, 0, LARGEST_WEIGHT},
    [COLUMN_TYPICAL] = {"typical", CELL_REAL, NULL, 0, LARGEST_WEIGHT},
    [COLUMN_ORIGIN] = {"backend", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 1] = {"device", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 2] = {"versions", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 3] = {"seed", .kind = CELL_TEXT},
    [COLUMN_DEFAULT] = {"default", CELL_WORD, .words = &tolcal_no_or_yes},
    [COLUMN_MEMBER] = {"member", CELL_COUNT, NULL, 0, MOST_MEMBERS},
    [COLUMN_LOW] = {"low", CELL_REAL, NULL, -LARGEST_FACTOR, LARGEST_FACTOR},
    [COLUMN_HIGH] = {"high", CELL_REAL, NULL, -LARGEST_FACTOR, LARGEST_FACTOR},
    [COLUMN_ABSOLUTE] = {"absolute", CELL_REAL, NULL, 0, LARGEST_FACTOR},
    [COLUMN_ABSOLUTE_POWER] = {"absolute_power", CELL_REAL, NULL, -STEEPEST_POWER, STEEPEST_POWER},
    [COLUMN_ROW_LENGTH] = {"row_length", CELL_COUNT, NULL, 0, (double)MAX_TERMS},
    [COLUMN_REMARK] = {"remark", .kind = CELL_TEXT},
};

void tolcal_curve_columns(curve_column columns[CURVE_COLUMNS])
{
    static const char *const quantities[] = {"rms", "knee", "slope"};
    memcpy(columns, fixed_columns, sizeof fixed_columns);
    for (int i = 0; i < WEIGHT_COLUMNS; i++) {
        curve_column *const c = &columns[COLUMN_WEIGHTS + i];
        *c = (curve_column){.kind = CELL_REAL, .highest = LARGEST_WEIGHT};
        snprintf(c->name, sizeof c->name, "%s_%s", quantities[i / TERM_COUNT],
                 tolcal_word_name(&tolcal_curve_terms, i % TERM_COUNT));
    }
    for (int i = 0; i < ARITHMETIC_FIELDS; i++) {
        const arithmetic_field *const field = &tolcal_arithmetic_fields[i];
        curve_column *const c = &columns[COLUMN_FOUND + i];
        *c = (curve_column){"", field->words ? CELL_WORD : CELL_COUNT, field->words, field->lowest,
                            field->highest};
        snprintf(c->name, sizeof c->name, "%s", field->name);
    }
}

static tolcal_status check_cell(const curve_column *column, double number, char *message)
{
    if (column->kind == CELL_TEXT || column->kind == CELL_WORD)
        return TOLCAL_OK;
    if (!(number >= column->lowest && number <= column->highest))
        return invalid(message, "%s is %g; it must be from %g to %g", column->name, number,
                       column->lowest, column->highest);
    if (column->kind == CELL_COUNT && number != floor(number))
        return invalid(message, "%s is %g, which is not a whole number", column->name, number);
    return TOLCAL_OK;
}

int tolcal_version_of_curve(const scoped_curve *c)
{
    if (kind_of_curve(&c->device.curve) > CURVE_ULPS || c->scope.member || c->scope.low > 0)
        return 3;
    return is_probed(&c->device.found) ? 2 : 1;
}

static bool has_own_op(const curve_row *row)
{
    const int kind = tolcal_word_find(&tolcal_curve_kinds, row->cells[COLUMN_KIND]);
    return (kind == CURVE_FUSED || kind == CURVE_REFUSED) &&
           tolcal_is_own_name(row->cells[COLUMN_OP]);
}

/* A row of version 3 has all of a probe's cells, or none. */
static bool has_probe(const curve_row *row)
{
    for (int i = COLUMN_FOUND; i <= COLUMN_DEFAULT && row->version == 3; i++)
        if (*row->cells[i])
            return true;
    return row->version == 2;
}

bool tolcal_needs_cell(const curve_row *row, int column)
{
    if (column == COLUMN_OP)
        return !has_own_op(row);
    if (column >= COLUMN_FOUND && column <= COLUMN_DEFAULT)
        return has_probe(row);
    return column < columns_in_version(row->version) && column != COLUMN_REMARK;
}

/* The ends of a function's range are floats, written with nine digits. */
static curve_scope scope_of_row(const curve_row *row, curve_kind kind)
{
    const double *const numbers = row->numbers;
    const bool has_arguments = kind == CURVE_RANGE || kind == CURVE_UNUSABLE;
    const number_format *const ends = format_of(has_arguments ? TOLCAL_F32 : TOLCAL_F64);
    return (curve_scope){.member = (int)numbers[COLUMN_MEMBER],
                         .low = round_to(ends, numbers[COLUMN_LOW]),
                         .high = round_to(ends, numbers[COLUMN_HIGH]),
                         .absolute = numbers[COLUMN_ABSOLUTE],
                         .absolute_power = numbers[COLUMN_ABSOLUTE_POWER],
                         .row_length = numbers[COLUMN_ROW_LENGTH],
                         .remark = row->version >= 3 ? row->cells[COLUMN_REMARK] : ""};
}

static tolcal_status check_scope(const scoped_curve *c, int version, char *message)
{
    const curve *const words = &c->device.curve;
    const curve_kind kind = kind_of_curve(words);
    const tolcal_op op = op_of_curve(words);
    const bool has_arguments = kind == CURVE_RANGE || kind == CURVE_UNUSABLE;
    if (kind > CURVE_ULPS && version < 3)
        return invalid(message, "a curve of kind %s needs the format %s-3", words->kind,
                       CURVES_FORMAT);
    if (kind != CURVE_REFUSED &&
        ((kind == CURVE_FUSED) != is_fused(op) || (has_arguments && !is_function(op))))
        return invalid(message, "%s has no curves of kind %s", words->op, words->kind);
    if (has_arguments && !(c->scope.low <= c->scope.high && isfinite(c->scope.high - c->scope.low)))
        return invalid(message, "low and high are no range of f32 arguments");
    return TOLCAL_OK;
}

tolcal_status tolcal_curve_of_row(const curve_column columns[CURVE_COLUMNS], const curve_row *row,
                                  scoped_curve *whole, char *message)
{
    const double *const numbers = row->numbers;
    for (int i = 0; i < CURVE_COLUMNS; i++)
        if (tolcal_needs_cell(row, i) && check_cell(&columns[i], numbers[i], message))
            return TOLCAL_INVALID;
    if (numbers[COLUMN_N_MAX] < numbers[COLUMN_N_MIN])
        return invalid(message, "n_max is %.0f, which is below n_min", numbers[COLUMN_N_MAX]);

    device_curve *const d = &whole->device;
    *d = (device_curve){.curve = {.modelled = (int)numbers[COLUMN_BASIS],
                                  .n_min = numbers[COLUMN_N_MIN],
                                  .n_max = numbers[COLUMN_N_MAX],
                                  .typical = numbers[COLUMN_TYPICAL]},
                        .is_default = (int)numbers[COLUMN_DEFAULT]};
    curve *const c = &d->curve;
    const char **const words[] = {&c->op, &c->dtype, &c->acc, &c->order, &c->unit, &c->kind};
    for (int i = 0; i < COUNT_OF(words); i++)
        *words[i] = tolcal_word_name(columns[COLUMN_OP + i].words, (int)numbers[COLUMN_OP + i]);
    if (has_own_op(row))
        c->op = row->cells[COLUMN_OP];
    double *const weights[] = {c->rms, c->knee, c->slope};
    for (int i = 0; i < WEIGHT_COLUMNS; i++)
        weights[i / TERM_COUNT][i % TERM_COUNT] = numbers[COLUMN_WEIGHTS + i];
    for (int i = 0; i < ARITHMETIC_FIELDS; i++)
        set_field(&d->found, i, (int)numbers[COLUMN_FOUND + i]);
    whole->scope = scope_of_row(row, kind_of_curve(c));
    return check_scope(whole, row->version, message);
}

/* A pointwise op's curve, whose n is 1, may have round weights by nature: 0.5 ulps. */
tolcal_status tolcal_check_digits(const scoped_curve *curves, size_t count, char *message)
{
    /* The weights, and as much again to sort them in. */
    const size_t size = count * (size_t)WEIGHT_COLUMNS;
    double *const weights = malloc((2 * size + 1) * sizeof *weights);
    if (!weights) {
        snprintf(message, TOLCAL_MESSAGE_SIZE, "out of memory");
        return TOLCAL_NO_MEMORY;
    }
    number_table table = {weights, 0, WEIGHT_COLUMNS, TERM_COUNT};
    for (size_t i = 0; i < count; i++) {
        const curve *const c = &curves[i].device.curve;
        const double *const own[] = {c->rms, c->knee, c->slope};
        for (int k = 0; k < WEIGHT_COLUMNS && c->n_max > 1; k++)
            weights[table.rows * table.columns + k] = own[k / TERM_COUNT][k % TERM_COUNT];
        table.rows += c->n_max > 1;
    }
    const bool is_rounded = tolcal_looks_rounded(&table, weights + size);
    free(weights);
    if (is_rounded)
        return invalid(
            message,
            "the weights have lost digits, as when a spreadsheet saves numbers as it "
            "shows them, so tolerances would be wrong; `tolcal fit` writes the file again");
    return TOLCAL_OK;
}

/* Returns the copy, and moves *room past it. */
static const char *copy_text(char **room, const char *text)
{
    const size_t size = strlen(text) + 1;
    const char *const copy = memcpy(*room, text, size);
    *room += size;
    return copy;
}

tolcal_profile *tolcal_make_profile(const char *name, const char *origin,
                                    const scoped_curve *curves, size_t count)
{
    int version = 1;
    size_t text_size = strlen(name) + strlen(origin) + 2;
    for (size_t i = 0; i < count; i++) {
        version = (int)max_i64(version, tolcal_version_of_curve(&curves[i]));
        text_size += strlen(curves[i].device.curve.op) + strlen(curves[i].scope.remark) + 2;
    }
    const size_t curve_size = curve_size_in(version);
    tolcal_profile *const profile = malloc(sizeof *profile + count * curve_size + text_size);
    if (!profile)
        return NULL;
    char *const own_curves = (char *)(profile + 1);
    char *room = own_curves + count * curve_size;
    for (size_t i = 0; i < count; i++) {
        scoped_curve own = curves[i];
        own.device.curve.op = copy_text(&room, own.device.curve.op);
        own.scope.remark = copy_text(&room, own.scope.remark);
        memcpy(own_curves + i * curve_size, &own, curve_size);
    }
    *profile = (tolcal_profile){.version = version, .curve_count = count, .curves = own_curves};
    profile->name = copy_text(&room, name);
    profile->origin = copy_text(&room, origin);
    return profile;
}
