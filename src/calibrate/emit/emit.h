/* Writing a profile out for other projects. The same curves always give the same bytes. */
#ifndef TOLCAL_EMIT_H
#define TOLCAL_EMIT_H

#include "core/model.h"

typedef struct {
    spelling word;
    /* `prefix` starts each C identifier. Reports, and returns false, if the profile lacks what the
     * format needs. */
    bool (*write)(FILE *out, const tolcal_profile *profile, const char *prefix);
} output_format;

extern const output_format output_formats[];
extern const word_set output_format_words;

/* A NULL path is standard output, and a NULL prefix is tolcal_NAME. */
bool emit_profile(const tolcal_profile *profile, int format, const char *prefix, const char *path);

/* For the formats. */

bool emit_c(FILE *out, const tolcal_profile *profile, const char *prefix);
bool emit_json(FILE *out, const tolcal_profile *profile, const char *prefix);
bool emit_nvfuser(FILE *out, const tolcal_profile *profile, const char *prefix);

#define TABLE_ROWS 41 /* n = 1, 2, 4 ... 2^40 */

/* The answers to the default query for one op, type and order. */
typedef struct {
    tolcal_spec spec;
    bool is_default; /* a query that names no order gets this one */
    int count;
    tolcal_tolerance rows[TABLE_ROWS];
} tolerance_table;

/* Fills in the profile's next table. Start with *cursor = 0. */
bool next_table(const tolcal_profile *profile, int *cursor, tolerance_table *table);

/* The same, with a table too for each unit that the default does not cover. */
bool next_table_of_any_unit(const tolcal_profile *profile, int *cursor, tolerance_table *table);

/* What the library takes the curves from that this profile lacks. */
const tolcal_profile *fallback_for(const tolcal_profile *profile);

/* These are the values of a header's TOLCAL_BASIS_ constants. */
typedef enum {
    BASIS_MEASURED = 1,
    BASIS_MODELLED,
    BASIS_EXTRAPOLATED,
    BASIS_WORST_CASE,
    BASIS_BORROWED
} row_basis;

row_basis basis_in(uint64_t notes);

/* Writes the text with the prefix for each @. */
void write_template(FILE *out, const char *text, const char *prefix);

/* What a row rests on: "measured", "modelled", "extrapolated", "worst case" or "borrowed". */
const char *basis_of(const tolcal_tolerance *row);

/* Text as a string literal that C and JSON both accept. The text is ASCII. */
void write_string(FILE *out, const char *text, bool for_c);

/* A line, between `before` and `after`, for each op and type in which the profile's own device
 * keeps less than its types or rounds as IEEE does not. */
void write_departures(FILE *out, const tolcal_profile *profile, const char *before,
                      const char *after);

/* The opening lines of a generated header's first comment, which the caller closes. */
void write_banner(FILE *out, const tolcal_profile *profile, const char *what);

#endif
