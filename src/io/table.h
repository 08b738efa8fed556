/* Sheets with named columns, in any order, below any title. */
#ifndef TOLCAL_TABLE_H
#define TOLCAL_TABLE_H

#include "io/file.h"

#define MAX_COLUMNS 256
#define MAX_TABLE_ROWS 1000000

typedef struct {
    const char *name;
    bool required;
} table_column;

/* cells[i] belongs to columns[i], and is "" if the file lacks it. Returns false to stop. */
typedef bool row_reader(void *context, const place *at, const char *const *cells);

typedef struct {
    const table_column *columns;
    int count;
    const char *format; /* what column 0 holds before the version number; NULL if it is data */
    int version;        /* the newest that this release reads */
} table_layout;

/* Blank rows are skipped. A table without rows is an error. */
bool read_table(const file_view *file, const table_layout *layout, row_reader *reader,
                void *context);

/* Of a row's first cell, such as "curves-1", which read_table() has checked. */
int version_in(const char *format);

void write_header(FILE *out, const table_layout *layout);

/* A comma and then the text, quoted by libcsv if it needs to be. */
void write_cell(FILE *out, const char *text);

/* Copies a name from outside so that it stays one line of printable ASCII, and so that no
 * spreadsheet takes it for a formula. */
void copy_plain_text(char *to, size_t size, const char *from);

#endif
