/* What the columns of curves.csv are, and what a row means. A reader turns each cell into a number,
 * as its column's kind says, and leaves the rest to this. docs/formats.md describes the file. */
#ifndef TOLCAL_CURVE_TABLE_H
#define TOLCAL_CURVE_TABLE_H

#include "core/curve.h"

#define CURVES_FORMAT "curves" /* a row's first cell is this, a dash and its version */
#define WEIGHT_COLUMNS (3 * TERM_COUNT)
#define STEEPEST_POWER 4 /* of n, as which a fused op's outputs may grow or shrink */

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
    COLUMN_MEMBER, /* version 2 ends before this */
    COLUMN_LOW,
    COLUMN_HIGH,
    COLUMN_ABSOLUTE,
    COLUMN_ABSOLUTE_POWER,
    COLUMN_ROW_LENGTH,
    COLUMN_REMARK,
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
    static const int counts[] = {COLUMN_FOUND, COLUMN_MEMBER, CURVE_COLUMNS};
    return counts[version - 1];
}

/* The oldest version that can hold the curve. */
int tolcal_version_of_curve(const scoped_curve *c);

/* A row as a reader hands it over. */
typedef struct {
    int version;
    const char *cells[CURVE_COLUMNS]; /* "" where the file has none */
    double numbers[CURVE_COLUMNS];
} curve_row;

/* Whether the reader must turn that cell into a number, and refuse it if it is empty. */
bool tolcal_needs_cell(const curve_row *row, int column);

/* The curve's words point into the registries, but an own op's name and the remark to their cells.
 */
tolcal_status tolcal_curve_of_row(const curve_column columns[CURVE_COLUMNS], const curve_row *row,
                                  scoped_curve *whole, char *message);

/* Refuses curves whose weights a spreadsheet has saved with fewer digits. */
tolcal_status tolcal_check_digits(const scoped_curve *curves, size_t count, char *message);

/* A profile in one block with all its text, to release with free(); NULL if memory ran out. */
tolcal_profile *tolcal_make_profile(const char *name, const char *origin,
                                    const scoped_curve *curves, size_t count);

#endif
