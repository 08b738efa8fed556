/* Summaries of an operand's lines: the rows that a sum reduces, or a product's rows and columns. */
#ifndef TOLCAL_LINES_H
#define TOLCAL_LINES_H

#include "lib/noise/sum.h"
#include "lib/view.h"

/* f16's smallest subnormal. Finer grains may underflow in one accumulator or another. */
#define FINEST_GRAIN 0x1p-24

/* n values of a view, from `start` on; each times one of `factors`, unless that is NULL. Values
 * that are not finite count as 0. */
typedef struct {
    const view *values, *factors;
    int64_t start, factor_start, n;
} line_source;

typedef struct {
    double rms, mean; /* of the magnitudes */
} line_size;

typedef struct {
    line_size size; /* with each channel weighted, in a product */
    double plain_rms;
    double climb, repeats, unsigned_repeats, nonzero; /* as in term_summary */
    double grain; /* the largest power of two that divides them all; 0 if it was not found */
} line;

/* The patterns to look for. Those that are not looked for, or fall short, are given as 0. */
typedef struct {
    bool climb;
    double least_repeats; /* over 1: none */
    double least_grain;   /* infinite: none */
} pattern_search;

#define EVERY_PATTERN ((pattern_search){true, FEWEST_REPEATS, FINEST_GRAIN})
#define ONLY_GRAIN ((pattern_search){false, INFINITY, FINEST_GRAIN})

/* Only `exact` operands, which no rerun changes, can be trusted to add up exactly. */
static inline pattern_search search_for_reruns(bool exact)
{
    return (pattern_search){true, FEWEST_REPEATS, exact ? FINEST_GRAIN : INFINITY};
}

/* `weights` has a factor for each value, or is NULL. */
line_size tolcal_size_of_line(const line_source *source, const double *weights);

/* Sets all but the size. */
void tolcal_find_patterns(const line_source *source, pattern_search search, line *found);

/* The line as the terms of a sum. */
line tolcal_summarise_line(const line_source *source, pattern_search search);

/* One output's terms. `column` is NULL for a sum. */
static inline term_summary terms_of(const line *row, const line *column, double n)
{
    term_summary t = {.scale = row->size.rms,
                      .magnitude = n * row->size.mean,
                      .climb = row->climb,
                      .repeats = row->repeats,
                      .unsigned_repeats = row->unsigned_repeats,
                      .nonzero = row->nonzero};
    double grain = row->grain;
    double most = t.magnitude;
    if (column) {
        t.scale *= column->size.rms;
        t.magnitude *= column->size.mean;
        t.climb *= column->climb;
        t.repeats *= column->repeats;
        t.unsigned_repeats *= column->unsigned_repeats;
        t.nonzero = smaller(t.nonzero, column->nonzero);
        grain *= column->grain;
        most = n * row->plain_rms * column->plain_rms; /* by Cauchy and Schwarz */
    }
    t.grains = grain >= FINEST_GRAIN ? most / grain : INFINITY;
    return t;
}

/* `count` lines of n values each, one after another in the view's row-major order. */
typedef struct {
    view values;
    int64_t count, n;
} line_set;

static inline line_source line_at(const line_set *set, int64_t which)
{
    return (line_source){.values = &set->values, .start = which * set->n, .n = set->n};
}

/* The very terms of one row times one column. */
static inline line_source products_at(const line_set *a, int64_t row, const line_set *b,
                                      int64_t column)
{
    return (line_source){&a->values, &b->values, row * a->n, column * b->n, a->n};
}

#endif
