/* What a probe found of a kernel: as the cells that version 2 adds to a table, and in words. */
#ifndef TOLCAL_FOUND_H
#define TOLCAL_FOUND_H

#include "calibrate/store/case.h"
#include "io/table.h"

#define FOUND_TEXT_SIZE 512

/* An ordinary pointwise op is within ORDINARY_ULPS. An ulp is up to 2u, so that is 2^5 u. */
#define ORDINARY_LOST_BITS 5

/* The most ulps of `acc` that a pointwise op may be off, beyond its absolute error. */
static inline double allowed_ulps(const arithmetic *found, tolcal_dtype acc)
{
    const int lost = is_probed(found) ? format_of(acc)->precision - found->accumulator_bits : 0;
    return power_of_two((int)max_i64(lost, ORDINARY_LOST_BITS - 1));
}

/* They are optional, since version 1 has none of them. */
void name_found_columns(table_column columns[ARITHMETIC_FIELDS]);

/* Leaves `found` unprobed if the row's format, such as "curves-1", has no such cells. */
bool read_found(const place *at, const char *format, const char *const cells[ARITHMETIC_FIELDS],
                arithmetic *found);

/* Each cell follows a comma, and is empty if nothing was probed. */
void write_found(FILE *out, const arithmetic *found);

/* The members of a JSON object, without its braces. */
void write_found_json(FILE *out, const arithmetic *found);

/* A sentence on where the kernel keeps less than its types, or rounds as IEEE does not, such as
 * "f32 products keep 8 bits of each factor". NULL if there is nothing to say. */
const char *describe_found(tolcal_op op, tolcal_dtype dtype, tolcal_dtype acc,
                           const arithmetic *found, char text[FOUND_TEXT_SIZE]);

/* As in "rounds toward zero". */
const char *rounding_phrase(int rounding);

#endif
