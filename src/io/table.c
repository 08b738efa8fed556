/* Sheets with named columns. */
#include "io/table.h"

#include <csv.h>
#include <ctype.h>
#include <strings.h>

#include "io/parse.h"
#include "io/sheet.h"

typedef struct {
    const table_layout *layout;
    row_reader *reader;
    void *context;
    char *cells[MAX_COLUMNS];
    int length;              /* of the row, up to its last cell that is not empty */
    int source[MAX_COLUMNS]; /* each column's place in the file, or -1 */
    int width;               /* the header's; 0 until it is found */
    int64_t rows;
    int most_named;      /* the best attempt at a header so far, */
    place attempt;       /* its line, */
    const char *missing; /* and a column that it lacks */
} table_reading;

static bool same_name(const char *cell, const char *name)
{
    for (; *cell && *name; cell++, name++)
        if (tolower((unsigned char)*cell) != *name && !(*name == '_' && strchr(" -", *cell)))
            return false;
    return *cell == *name;
}

static int column_named(const table_layout *layout, const char *cell)
{
    for (int i = 0; i < layout->count; i++)
        if (same_name(cell, layout->columns[i].name))
            return i;
    return -1;
}

static bool check_format(const table_layout *layout, const place *at, const char *cell)
{
    const size_t length = strlen(layout->format);
    int64_t version = 0;
    if (strncasecmp(cell, layout->format, length) != 0 || cell[length] != '-')
        return fail_at(at, "the format is '%.40s', not %s-%d", cell, layout->format,
                       layout->version);
    if (!parse_count(at, "the format version", cell + length + 1, 1, INT32_MAX, &version))
        return false;
    return version <= layout->version ||
           fail_at(at,
                   "format %s is newer than this tolcal, which reads up to %s-%d; upgrade tolcal",
                   cell, layout->format, layout->version);
}

static bool try_header(table_reading *r, const place *at)
{
    const table_layout *const layout = r->layout;
    const char *missing = NULL;
    const char *repeated = NULL;
    int named = 0;
    /* A newer format may have other columns, and should still be refused by name. */
    for (int i = 0; layout->format && i < r->length; i++)
        if (!strncasecmp(r->cells[i], layout->format, strlen(layout->format)) && r->most_named &&
            !check_format(layout, at, r->cells[i]))
            return false;
    for (int c = 0; c < layout->count; c++)
        r->source[c] = -1;
    for (int i = 0; i < r->length; i++) {
        const int c = column_named(layout, r->cells[i]);
        if (c >= 0 && r->source[c] >= 0)
            repeated = layout->columns[c].name;
        if (c >= 0)
            r->source[c] = i;
        named += c >= 0;
    }
    for (int c = layout->count - 1; c >= 0; c--)
        if (layout->columns[c].required && r->source[c] < 0)
            missing = layout->columns[c].name;
    if (missing && named > r->most_named) {
        r->most_named = named;
        r->attempt = *at;
        r->missing = missing;
    }
    if (missing)
        return true;
    if (repeated)
        return fail_at(at, "two columns are named %s", repeated);
    for (int i = 0; i < r->length; i++)
        if (*r->cells[i] && column_named(layout, r->cells[i]) < 0)
            note_at(at, "ignoring the column '%.40s'", r->cells[i]);
    r->width = r->length;
    return true;
}

static bool take_row(table_reading *r, const place *at)
{
    const table_layout *const layout = r->layout;
    const char *cells[MAX_COLUMNS] = {""};
    if (r->length > r->width)
        return fail_at(at, "%d cells under a header of %d; separate a list with spaces", r->length,
                       r->width);
    if (++r->rows > MAX_TABLE_ROWS)
        return fail_at(at, "over %d rows", MAX_TABLE_ROWS);
    for (int c = 0; c < layout->count; c++)
        cells[c] = r->source[c] >= 0 && r->source[c] < r->length ? r->cells[r->source[c]] : "";
    if (layout->format && !check_format(layout, at, cells[0]))
        return false;
    for (int c = 0; c < layout->count; c++)
        if (layout->columns[c].required && !*cells[c])
            return fail_at(at, "the cell for %s is empty", layout->columns[c].name);
    return r->reader(r->context, at, cells);
}

static void clear_row(table_reading *r)
{
    for (int i = 0; i < MAX_COLUMNS && r->cells[i]; i++) {
        free(r->cells[i]);
        r->cells[i] = NULL;
    }
    r->length = 0;
}

static bool take_cell(void *context, const sheet_cell *cell)
{
    table_reading *const r = context;
    if (cell->text && cell->column >= MAX_COLUMNS)
        return !*cell->text || fail_at(&cell->at, "over %d columns", MAX_COLUMNS);
    if (cell->text) {
        r->cells[cell->column] = text_of("%s", cell->text);
        r->length = *cell->text ? (int)cell->column + 1 : r->length;
        return true;
    }
    bool ok = true;
    /* A spreadsheet may have quoted a comment. */
    if (r->length && (r->cells[0][0] != '#' || is_spreadsheet_error(r->cells[0])))
        ok = r->width ? take_row(r, &cell->at) : try_header(r, &cell->at);
    clear_row(r);
    return ok;
}

bool read_table(const file_view *file, const table_layout *layout, row_reader *reader,
                void *context)
{
    table_reading r = {.layout = layout, .reader = reader, .context = context};
    const bool ok = read_sheet(file, SHEET_TABLE, take_cell, &r);
    clear_row(&r);
    if (!ok)
        return false;
    if (!r.width && r.most_named)
        return fail_at(&r.attempt, "the header has no column named %s", r.missing);
    if (!r.width)
        return fail("%s: no header row; it should name columns such as %s and %s", file->name,
                    layout->columns[0].name, layout->columns[1].name);
    return r.rows > 0 || fail("%s: no rows below the header", file->name);
}

int version_in(const char *format)
{
    int64_t version = 0;
    parse_count(NULL, "the format version", strchr(format, '-') + 1, 1, INT32_MAX, &version);
    return (int)version;
}

void write_header(FILE *out, const table_layout *layout)
{
    for (int c = 0; c < layout->count; c++)
        fprintf(out, "%s%c", layout->columns[c].name, c + 1 < layout->count ? ',' : '\n');
}

void write_cell(FILE *out, const char *text)
{
    fputc(',', out);
    if (text[strcspn(text, ",;|\"")])
        csv_fwrite(out, text, strlen(text));
    else
        fputs(text, out);
}

void copy_plain_text(char *to, size_t size, const char *from)
{
    size_t used = 0;
    from += strspn(from, " ");
    if (!*from)
        from = "unknown";
    if (strchr("=+-@#", *from))
        to[used++] = '\'';
    for (; *from && used + 1 < size; from++)
        to[used++] = (char)(*from >= ' ' && *from <= '~' ? *from : '?');
    while (to[used - 1] == ' ')
        used--;
    to[used] = '\0';
}
