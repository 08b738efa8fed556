/* What the columns of curves.csv are, and what a row means. A reader turns each cell into a number,
 * as its column's kind says, and leaves the rest to this. docs/formats.md describes the file. */
#ifndef TOLCAL_CURVE_TABLE_H
#define TOLCAL_CURVE_TABLE_H

#include "core/curve.h"

#define CURVES_FORMAT "curves" /* a row's first cell is this, a dash and its version */
#define WEIGHT_COLUMNS (3 * TERM_COUNT)

enum {
    COLUMN_FORMAT,
    COLUMN_OP,
    COLUMN_DTYPE,
    COLUMN_ACC,
    COLUMN_ORDER,
    COLUMN_UNIT,
    COLUMN_KIND,
    COLUMN_BASIS,
    COLUMN_N_MIN,
    COLUMN_N_MAX,
    COLUMN_TRIALS,
    COLUMN_MISFIT,
    COLUMN_TYPICAL,
    COLUMN_WEIGHTS,
    COLUMN_ORIGIN = COLUMN_WEIGHTS + WEIGHT_COLUMNS, /* backend, device, versions and seed */
    COLUMN_FOUND = COLUMN_ORIGIN + 4,                /* version 1 ends before this */
    COLUMN_DEFAULT = COLUMN_FOUND + ARITHMETIC_FIELDS,
    CURVE_COLUMNS
};

typedef enum { CELL_TEXT, CELL_WORD, CELL_COUNT, CELL_REAL } cell_kind;

typedef struct {
    char name[24];
    cell_kind kind;
    const word_set *words; /* a word's number is its value in these */
    double lowest, highest;
} curve_column;

extern const word_set tolcal_bases;

void tolcal_curve_columns(curve_column columns[CURVE_COLUMNS]);

/* How many of them a row of that version has. */
static inline int columns_in_version(int version)
{
    return version == 1 ? COLUMN_FOUND : CURVE_COLUMNS;
}

/* The curve's words point into the registries. */
tolcal_status tolcal_curve_of_row(const curve_column columns[CURVE_COLUMNS], int version,
                                  const double numbers[CURVE_COLUMNS], device_curve *d,
                                  char *message);

/* Refuses curves whose weights a spreadsheet has saved with fewer digits. */
tolcal_status tolcal_check_digits(const device_curve *curves, size_t count, char *message);

/* A profile in one block, to release with free(); NULL if memory ran out. */
tolcal_profile *tolcal_make_profile(const char *name, const char *origin,
                                    const device_curve *curves, size_t count);

#endif
