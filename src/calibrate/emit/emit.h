/* Writing a profile out for other projects. The same curves always give the same bytes. */
#ifndef TOLCAL_EMIT_H
#define TOLCAL_EMIT_H

#include "calibrate/emit/tables.h"

typedef struct {
    const tolcal_profile *profile;
    const char *prefix; /* starts each C identifier */
    selection asked;
    table_list tables; /* emit_profile() lists them */
} emission;

typedef struct {
    spelling word;
    /* Reports, and returns false, if the profile lacks what the format needs. */
    bool (*write)(FILE *out, const emission *e);
} output_format;

extern const output_format output_formats[];
extern const word_set output_format_words;

/* A NULL path is standard output, and a NULL prefix is tolcal_NAME. */
bool emit_profile(emission e, int format, const char *path);

/* A line for each op and type in which the profile's own device keeps less than its types, rounds
 * as IEEE does not, or is broken. */
void write_departures(FILE *out, const emission *e, bool in_comment);

/* For the formats. */

bool emit_c(FILE *out, const emission *e);
bool emit_json(FILE *out, const emission *e);
bool emit_nvfuser(FILE *out, const emission *e);

/* Writes the text with the prefix for each @. */
void write_template(FILE *out, const char *text, const char *prefix);

/* Text as a string literal that C and JSON both accept. The text is ASCII. */
void write_string(FILE *out, const char *text, bool for_c);

/* Text within a C comment. */
void write_commented(FILE *out, const char *text);

/* The opening lines of a generated header's first comment, which the caller closes. */
void write_banner(FILE *out, const emission *e, const char *what);

/* Opens an include guard named PREFIX_ENDING. */
void write_guard(FILE *out, const char *prefix, const char *ending);

#endif
