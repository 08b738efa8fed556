/* Summaries of an input's lines: the rows that a sum reduces, or a product's rows and columns. */
#ifndef TOLCAL_LINES_H
#define TOLCAL_LINES_H

#include "lib/noise/sum.h"
#include "lib/view.h"

/* Values that are not finite count as 0. */
typedef struct {
    double rms, mean_size; /* with each channel weighted, in a product */
    double plain_rms;
    double climb, repeats, nonzero; /* as in term_summary */
    double grain;                   /* the largest power of two that divides them all */
} line;

/* `count` lines of n values each, one after another in the view's row-major order. */
typedef struct {
    view values;
    int64_t count, n;
} line_set;

/* The terms of a sum; or with `factors`, of separate dot products. */
void tolcal_summarise_sums(const line_set *terms, const line_set *factors, line *lines);

/* a's rows and b's columns. They fall into `groups` matrices each, which are multiplied in pairs.
 * False if memory runs out. */
bool tolcal_summarise_product(const line_set *a, const line_set *b, int64_t groups, line *rows,
                              line *columns);

/* The terms of one row times one column, at the cost of forming them. */
line tolcal_summarise_pair(const line_set *a, int64_t row, const line_set *b, int64_t column);

/* One output's terms. `column` is NULL for a sum. */
term_summary tolcal_terms_of(const line *row, const line *column, double n);

#endif
