/* The terms of each output of a matrix product, at far less than the cost of forming them. */
#ifndef TOLCAL_PRODUCTS_H
#define TOLCAL_PRODUCTS_H

#include "lib/noise/lines.h"

/* a's rows and b's columns, with every pattern. They fall into `groups` matrices each, which are
 * multiplied in pairs. False if memory runs out. */
bool tolcal_summarise_product(const line_set *a, const line_set *b, int64_t groups, line *rows,
                              line *columns);

/* For a rerun, which cannot wait to see which outputs need a closer look. */
typedef struct {
    int64_t rows, columns, n;
    line *lines;                  /* the rows, and then the columns */
    line_size *other_channels;    /* their sizes without the dominant channels; or NULL */
    double *magnitudes, *squares; /* in a thin product, each output's own sums; else NULL */
} product_terms;

/* a and b have rank 2. `exact` is as in search_for_reruns(). False if memory runs out. Free the
 * result in any case. */
bool tolcal_find_product_terms(const view *a, const view *b, bool exact, product_terms *p);
void tolcal_free_product_terms(product_terms *p);

/* Those of `count` outputs in one row, from that column on. */
void tolcal_product_terms_at(const product_terms *p, int64_t row, int64_t column, int count,
                             term_summary *terms);

#endif
