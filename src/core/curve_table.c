/* The columns of curves.csv, and what a row means. */
#include "core/curve_table.h"

#include <stdlib.h>

#include "core/digits.h"

#define LARGEST_WEIGHT 1e12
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
    [COLUMN_TRIALS] = {"trials", CELL_COUNT, NULL, 1, MOST_TRIALS},
    [COLUMN_MISFIT] = {"misfit", CELL_REAL, NULL, 0, LARGEST_WEIGHT},
    [COLUMN_TYPICAL] = {"typical", CELL_REAL, NULL, 0, LARGEST_WEIGHT},
    [COLUMN_ORIGIN] = {"backend", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 1] = {"device", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 2] = {"versions", .kind = CELL_TEXT},
    [COLUMN_ORIGIN + 3] = {"seed", .kind = CELL_TEXT},
    [COLUMN_DEFAULT] = {"default", CELL_WORD, .words = &tolcal_no_or_yes},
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

tolcal_status tolcal_curve_of_row(const curve_column columns[CURVE_COLUMNS], int version,
                                  const double numbers[CURVE_COLUMNS], device_curve *d,
                                  char *message)
{
    for (int i = 0; i < columns_in_version(version); i++)
        if (check_cell(&columns[i], numbers[i], message))
            return TOLCAL_INVALID;
    if (numbers[COLUMN_N_MAX] < numbers[COLUMN_N_MIN])
        return invalid(message, "n_max is %.0f, which is below n_min", numbers[COLUMN_N_MAX]);

    *d = (device_curve){.curve = {.modelled = (int)numbers[COLUMN_BASIS],
                                  .n_min = numbers[COLUMN_N_MIN],
                                  .n_max = numbers[COLUMN_N_MAX],
                                  .typical = numbers[COLUMN_TYPICAL]}};
    curve *const c = &d->curve;
    const char **const words[] = {&c->op, &c->dtype, &c->acc, &c->order, &c->unit, &c->kind};
    for (int i = 0; i < COUNT_OF(words); i++)
        *words[i] = tolcal_word_name(columns[COLUMN_OP + i].words, (int)numbers[COLUMN_OP + i]);
    double *const weights[] = {c->rms, c->knee, c->slope};
    for (int i = 0; i < WEIGHT_COLUMNS; i++)
        weights[i / TERM_COUNT][i % TERM_COUNT] = numbers[COLUMN_WEIGHTS + i];
    if (version == 1)
        return TOLCAL_OK;
    for (int i = 0; i < ARITHMETIC_FIELDS; i++)
        set_field(&d->found, i, (int)numbers[COLUMN_FOUND + i]);
    d->is_default = (int)numbers[COLUMN_DEFAULT];
    return TOLCAL_OK;
}

/* A pointwise op's curve, whose n is 1, may have round weights by nature: 0.5 ulps. */
tolcal_status tolcal_check_digits(const device_curve *curves, size_t count, char *message)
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
        const curve *const c = &curves[i].curve;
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

tolcal_profile *tolcal_make_profile(const char *name, const char *origin,
                                    const device_curve *curves, size_t count)
{
    int version = 1;
    for (size_t i = 0; i < count; i++)
        if (is_probed(&curves[i].found))
            version = PROFILE_VERSION;
    const size_t curve_size = version == 1 ? sizeof(curve) : sizeof(device_curve);
    const size_t name_size = strlen(name) + 1;
    const size_t origin_size = strlen(origin) + 1;
    tolcal_profile *const profile =
        malloc(sizeof *profile + count * curve_size + name_size + origin_size);
    if (!profile)
        return NULL;
    char *const own_curves = (char *)(profile + 1);
    char *const own_name = own_curves + count * curve_size;
    for (size_t i = 0; i < count; i++) /* a device_curve starts with its curve */
        memcpy(own_curves + i * curve_size, &curves[i], curve_size);
    memcpy(own_name, name, name_size);
    memcpy(own_name + name_size, origin, origin_size);
    *profile = (tolcal_profile){version, own_name, own_name + name_size, count, own_curves};
    return profile;
}
