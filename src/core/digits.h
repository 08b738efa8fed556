/* Noticing that a spreadsheet has saved a table's numbers as it showed them, with fewer digits. */
#ifndef TOLCAL_DIGITS_H
#define TOLCAL_DIGITS_H

#include <stdbool.h>

#define WEIGHT_DIGITS 6 /* significant ones, as curves.csv is written */

/* Of x rounded to that many significant digits, those up to the last that is not 0. */
int tolcal_significant_digits(double x, int most);

/* Numbers that were written with WEIGHT_DIGITS, and are not round by nature. Zeros are ignored. */
typedef struct {
    const double *numbers; /* row by row */
    long rows;
    int columns;
    int group; /* so many columns belong together; it divides `columns` */
} number_table;

/* The whole table, a group, or one column. `scratch` has room for all the numbers. */
bool tolcal_looks_rounded(const number_table *t, double *scratch);

#endif
