/* Which tables a profile has, and their rows. Every format is written from these. */
#ifndef TOLCAL_TABLES_H
#define TOLCAL_TABLES_H

#include "core/model.h"

/* The ops and types that are asked for, by tolcal's names for them. An empty list asks for all. */
typedef struct {
    const char **items;
    int64_t count;
} name_list;

typedef struct {
    name_list ops, dtypes;
} selection;

bool is_listed(const name_list *list, const char *name);

/* One op, type, order and unit. */
typedef struct {
    tolcal_spec spec;      /* its unit is 0 if that is the default one */
    tolcal_dtype acc, out; /* the defaults */
    tolcal_unit unit;
    bool has_default_order;
    int64_t n_min;
} tolerance_table;

typedef struct {
    tolerance_table *items;
    int64_t count;
} table_list;

/* A refused op has none. */
table_list list_tables(const tolcal_profile *profile, const selection *asked);

#define TABLE_ROWS 41 /* n = 1, 2, 4 ... 2^40 */

static inline int row_count(const tolerance_table *table)
{
    return is_pointwise(table->spec.op) ? 1 : TABLE_ROWS;
}

/* The answer to the default query at n = 2^row. False if there is none. */
bool answer_row(const tolerance_table *table, int row, tolcal_tolerance *answer);

/* A function's arguments from `low` up to the next interval's. */
typedef struct {
    double low, high;
    bool is_usable;
    tolcal_tolerance answer;
} interval;

typedef struct {
    interval *items;
    int64_t count;
} interval_list;

/* Of a pointwise op, with results of type `out`. They cover the whole axis. */
interval_list list_intervals(const tolerance_table *table, tolcal_dtype out);

/* What the library takes the curves from that this profile lacks. */
const tolcal_profile *fallback_for(const tolcal_profile *profile);

/* These are the values of a header's TOLCAL_BASIS_ constants. */
typedef enum {
    BASIS_NONE,
    BASIS_MEASURED,
    BASIS_MODELLED,
    BASIS_EXTRAPOLATED,
    BASIS_WORST_CASE,
    BASIS_BORROWED
} row_basis;

row_basis basis_in(uint64_t notes);

/* What a row rests on: "measured", "modelled", "extrapolated", "worst case" or "borrowed". */
const char *basis_of(const tolcal_tolerance *row);

#endif
