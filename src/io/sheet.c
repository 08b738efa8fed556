/* The one reader of delimited text. libcsv splits it; this finds its encoding and delimiter. */
#include "io/sheet.h"

#include <csv.h>
#include <errno.h>
#include <iconv.h>

#include "io/parse.h"

#define SAMPLE_LINES 200
#define CHUNK 4096

/* The file's text, in UTF-8. */
typedef struct {
    const unsigned char *next, *end;
} decoder;

/* Into a temporary file, so that memory does not grow with the text. */
static bool convert_utf16(const file_view *file, file_view *converted)
{
    FILE *const spool = open_spool();
    if (!spool)
        return false;
    const iconv_t converter = iconv_open("UTF-8", "UTF-16"); // NOLINT(misc-misplaced-const)
    char *from = (char *)file->bytes;
    size_t left = file->size;
    bool ok = (intptr_t)converter != -1;
    while (ok && left > 0) {
        char chunk[CHUNK];
        char *to = chunk;
        size_t room = sizeof chunk;
        ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1 || errno == E2BIG;
        fwrite(chunk, 1, sizeof chunk - room, spool);
    }
    if (!ok)
        note("%s: cannot read it as UTF-16: %s", file->name, strerror(errno));
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    return map_spool(spool, file->name, converted) && ok;
}

/* EOF at the end. A no-break space becomes a plain one. */
static int next_byte(decoder *d)
{
    if (d->end - d->next >= 2 && !memcmp(d->next, "\xc2\xa0", 2)) {
        d->next += 2;
        return ' ';
    }
    return d->next < d->end ? *d->next++ : EOF;
}

/* Every line ending comes out as one '\n'. */
static int next_char(decoder *d)
{
    const int c = next_byte(d);
    if (c != '\r')
        return c;
    decoder ahead = *d;
    if (next_byte(&ahead) == '\n')
        *d = ahead;
    return '\n';
}

static const char delimiters[] = "\t;| ,"; /* by preference: the last two also occur within cells */

/* Notes which delimiters a line has outside quotes. Returns false if it has no content. */
static bool scan_line(decoder *d, bool seen[], int *last)
{
    bool quoted = false;
    bool gap = false;
    int first = 0;
    int previous = 0; /* the last character that is not a space */
    int c;
    for (int length = 0;
         (c = next_char(d)) != EOF && (c != '\n' || quoted) && length < MAX_CELL_BYTES; length++) {
        quoted ^= c == '"';
        const char *const delimiter = c && !quoted ? strchr(delimiters, c) : NULL;
        if (c == ' ') {
            gap = previous && !quoted && !strchr(delimiters, previous);
            continue;
        }
        if (delimiter || gap)
            seen[(delimiter ? delimiter : strchr(delimiters, ' ')) - delimiters] = true;
        gap = false;
        previous = c;
        first = first ? first : c;
    }
    *last = c;
    return first && first != '#';
}

/* The most preferred one that over half the lines have. A title may have any. */
static char guess_delimiter(decoder d, sheet_kind kind)
{
    int lines_with[sizeof delimiters] = {0};
    int lines = 0;
    for (int last = 0; last != EOF && lines < SAMPLE_LINES;) {
        bool seen[sizeof delimiters] = {false};
        if (!scan_line(&d, seen, &last))
            continue;
        lines++;
        for (int i = 0; delimiters[i]; i++)
            lines_with[i] += seen[i];
    }
    int best = -1;
    for (int i = 0; delimiters[i]; i++) {
        if ((delimiters[i] == ' ' && kind == SHEET_TABLE) ||
            (delimiters[i] == ',' && kind == SHEET_DECIMAL_COMMAS))
            continue;
        if (2 * lines_with[i] > lines)
            return delimiters[i];
        best = best < 0 || lines_with[i] > lines_with[best] ? i : best;
    }
    return delimiters[best];
}

/* Excel's own first line, "sep=;". */
static char declared_delimiter(decoder *d)
{
    decoder ahead = *d;
    for (const char *c = "sep="; *c; c++)
        if ((next_char(&ahead) | 0x20) != *c)
            return 0;
    const int delimiter = next_char(&ahead);
    if (delimiter <= 0 || next_char(&ahead) != '\n')
        return 0;
    *d = ahead;
    return (char)delimiter;
}

typedef struct {
    struct csv_parser parser;
    sheet_cell cell;
    cell_reader *reader;
    void *context;
    sheet_kind kind;
    size_t bytes_in_cell;
    bool ok;
} reading;

static void end_cell(void *text, size_t length, void *context)
{
    reading *const r = context;
    char *const start = text;
    r->bytes_in_cell = 0;
    while (length && strchr(" \t\n", start[length - 1]))
        start[--length] = '\0';
    r->cell.text = length ? start + strspn(start, " \t\n") : "";
    if (!length && r->cell.delimiter == ' ') /* a run of spaces is one delimiter */
        return;
    r->ok = r->ok && r->reader(r->context, &r->cell);
    r->cell.column++;
}

static void end_row(int terminator, void *context)
{
    reading *const r = context;
    (void)terminator;
    r->cell.text = NULL;
    r->ok = r->ok && r->reader(r->context, &r->cell);
    r->cell.column = 0;
}

static void feed(reading *r, const char *bytes, size_t count)
{
    r->bytes_in_cell += count;
    if (csv_parse(&r->parser, bytes, count, end_cell, end_row, r) != count && r->ok)
        r->ok = fail_at(&r->cell.at, "%s", csv_strerror(csv_error(&r->parser)));
    if (r->bytes_in_cell > MAX_CELL_BYTES && r->ok)
        r->ok = fail_at(&r->cell.at, "a cell is over %d bytes long; is a quote left open?",
                        MAX_CELL_BYTES);
}

bool is_spreadsheet_error(const char *text)
{
    const size_t length = *text == '#' ? strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0") : 0;
    return length &&
           (text[length + 1] == '!' || text[length + 1] == '?' || !strncmp(text, "#N/A", 4));
}

/* A row's first cell may be a label such as #run1, or the #### of a number too wide for its column.
 * So a line that has a number in a later cell is a comment only if a blank follows its #. */
static bool is_row_of_numbers(const char *line, char delimiter)
{
    const char separators[] = {delimiter, (char)(delimiter == ' ' ? '\t' : '\0'), '\0'};
    const char *rest = line + strcspn(line, separators);
    char cell[ITEM_SIZE];
    char bare[ITEM_SIZE];
    double unused = 0;
    if (line[1] == ' ' || (line[1] == '\t' && delimiter != '\t'))
        return false;
    while (next_item(&rest, separators, cell)) {
        const char *inside = cell;
        if (next_item(&inside, " \t\r\"", bare) && !inside[strspn(inside, " \t\r\"")] &&
            read_real(bare, &unused))
            return true;
    }
    return false;
}

/* `ahead` is just past a # that starts a line. */
static bool is_comment(const reading *r, decoder ahead)
{
    char line[512] = "#";
    for (int i = 1, c; i + 1 < (int)sizeof line && (c = next_char(&ahead)) > 0 && c != '\n'; i++)
        line[i] = (char)c;
    return !is_spreadsheet_error(line) &&
           (r->kind == SHEET_TABLE || !is_row_of_numbers(line, r->cell.delimiter));
}

/* A line at a time, so that each message can name its line. */
static void feed_lines(reading *r, decoder *d)
{
    char chunk[CHUNK] = {0};
    size_t used = 0;
    int64_t open_quote = 0; /* its line */
    bool line_start = true;
    bool comment = false;
    for (int c; r->ok && (c = next_char(d)) != EOF;) {
        comment |= line_start && !open_quote && c == '#' && is_comment(r, *d);
        if (c == 0)
            r->ok = fail_at(&r->cell.at, "this is not text: it has a zero byte");
        if (c == '"' && !comment)
            open_quote = open_quote ? 0 : r->cell.at.line;
        if (!comment)
            chunk[used++] = (char)(c == '\t' && r->cell.delimiter == ' ' ? ' ' : c);
        line_start = c == '\n';
        if (line_start || used == sizeof chunk) {
            feed(r, chunk, used);
            used = 0;
        }
        if (line_start) {
            r->cell.at.line++;
            r->bytes_in_cell = open_quote ? r->bytes_in_cell : 0;
            comment = false;
        }
    }
    feed(r, chunk, used);
    if (open_quote && r->ok)
        r->ok =
            fail_at(&((place){r->cell.at.name, open_quote}), "a quote is opened and never closed");
}

static bool read_utf8(const file_view *file, sheet_kind kind, cell_reader *reader, void *context)
{
    const unsigned char *const bytes = (const unsigned char *)file->bytes;
    decoder d = {bytes, bytes + file->size};
    if (starts_with(file, "\xef\xbb\xbf"))
        d.next += 3;
    const char declared = declared_delimiter(&d);
    reading r = {.cell = {.at = {file->name, declared ? 2 : 1}, .delimiter = declared},
                 .reader = reader,
                 .context = context,
                 .kind = kind,
                 .ok = true};
    if (!declared)
        r.cell.delimiter = guess_delimiter(d, kind);
    if (csv_init(&r.parser, CSV_APPEND_NULL))
        return fail("cannot start libcsv");
    csv_set_delim(&r.parser, (unsigned char)r.cell.delimiter);
    feed_lines(&r, &d);
    csv_fini(&r.parser, end_cell, end_row, &r);
    csv_free(&r.parser);
    return r.ok;
}

bool read_sheet(const file_view *file, sheet_kind kind, cell_reader *reader, void *context)
{
    if (!starts_with(file, "\xff\xfe") && !starts_with(file, "\xfe\xff"))
        return read_utf8(file, kind, reader, context);
    file_view converted = {0};
    const bool ok = convert_utf16(file, &converted) && read_utf8(&converted, kind, reader, context);
    unmap_file(&converted);
    return ok;
}
