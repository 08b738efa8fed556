/* A profile from the text of its curves.csv, with commas between its cells as `tolcal fit` writes
 * them. The command also reads the other forms that spreadsheets save. */
#include <locale.h>
#include <stdlib.h>
#include <strings.h>

#include "core/curve_table.h"
#include "core/own_device.h"

#define MOST_CELLS 256
#define BLANKS " \t\r"

typedef struct {
    char *rest; /* of a copy of the text, which is cut up as it is read */
    long line;
    char *cells[MOST_CELLS];
    int count;
} csv_cursor;

/* Moves past one cell, and returns what ended it: a comma, a newline or 0. */
static char take_cell(csv_cursor *at)
{
    char *from = at->rest + strspn(at->rest, BLANKS);
    char *const start = from;
    char *to = from;
    /* Only an origin or a remark can hold a quote of its own, and neither needs it. */
    for (bool is_quoted = false; *from && (is_quoted || !strchr(",\n", *from)); from++)
        if (*from == '"')
            is_quoted = !is_quoted;
        else
            *to++ = *from;
    const char ending = *from;
    while (to > start && strchr(BLANKS, to[-1]))
        to--;
    *to = '\0';
    at->rest = ending ? from + 1 : from;
    if (at->count < MOST_CELLS)
        at->cells[at->count++] = start;
    return ending;
}

/* The next row that is neither blank nor a comment; false at the end. */
static bool next_row(csv_cursor *at)
{
    while (*at->rest) {
        at->line++;
        at->count = 0;
        while (take_cell(at) == ',')
            continue;
        while (at->count > 0 && !*at->cells[at->count - 1])
            at->count--;
        if (at->count > 0 && at->cells[0][0] != '#')
            return true;
    }
    return false;
}

typedef struct {
    curve_column columns[CURVE_COLUMNS];
    int places[CURVE_COLUMNS]; /* in a row of the file; -1 if it has no such column */
    int width;
} curve_header;

static void read_header(const csv_cursor *at, curve_header *header)
{
    tolcal_curve_columns(header->columns);
    header->width = at->count;
    for (int c = 0; c < CURVE_COLUMNS; c++) {
        header->places[c] = at->count - 1;
        while (header->places[c] >= 0 &&
               strcasecmp(at->cells[header->places[c]], header->columns[c].name) != 0)
            header->places[c]--;
    }
}

static tolcal_status read_cell(const curve_header *header, int c, curve_row *row, char *message)
{
    double *const number = &row->numbers[c];
    const char *const cell = row->cells[c];
    const curve_column *const column = &header->columns[c];
    if (header->places[c] < 0)
        return invalid(message, "there is no column named %s, between commas", column->name);
    if (!*cell)
        return invalid(message, "the cell for %s is empty", column->name);
    char *end = NULL;
    if (column->kind == CELL_WORD) {
        *number = tolcal_word_find(column->words, cell);
        if (*number < 0)
            return invalid(message, "unknown %s '%.40s'", column->words->what, cell);
    } else if (column->kind != CELL_TEXT) {
        *number = strtod(cell, &end);
        if (*end)
            return invalid(message, "%s is '%.40s', which is not a number", column->name, cell);
    }
    return TOLCAL_OK;
}

/* 0 if this library does not know it. */
static int version_of_row(const char *format)
{
    for (int version = 1; version <= PROFILE_VERSION; version++) {
        char known[24];
        snprintf(known, sizeof known, CURVES_FORMAT "-%d", version);
        if (!strcasecmp(format, known))
            return version;
    }
    return 0;
}

static tolcal_status read_curve(const csv_cursor *at, const curve_header *header, scoped_curve *c,
                                char *message)
{
    curve_row row = {0};
    for (int i = 0; i < CURVE_COLUMNS; i++) {
        const int place = header->places[i];
        row.cells[i] = place >= 0 && place < at->count ? at->cells[place] : "";
    }
    if (read_cell(header, COLUMN_FORMAT, &row, message))
        return TOLCAL_INVALID;
    if (at->count > header->width)
        return invalid(message, "%d cells under a header of %d", at->count, header->width);
    const char *const format = row.cells[COLUMN_FORMAT];
    row.version = version_of_row(format);
    if (!row.version)
        return invalid(message, "the format is '%.40s', and tolcal %s reads up to %s-%d", format,
                       TOLCAL_VERSION, CURVES_FORMAT, PROFILE_VERSION);
    for (int i = 0; i < CURVE_COLUMNS; i++)
        if (tolcal_needs_cell(&row, i) && read_cell(header, i, &row, message))
            return TOLCAL_INVALID;
    return tolcal_curve_of_row(header->columns, &row, c, message);
}

typedef struct {
    scoped_curve *items;
    size_t count;
} read_curves;

static tolcal_status read_all_curves(csv_cursor *at, read_curves *curves, char *message)
{
    curve_header header;
    char reason[TOLCAL_MESSAGE_SIZE];
    if (!next_row(at))
        return invalid(message, "it has no curves");
    read_header(at, &header);
    while (next_row(at)) {
        if ((curves->count & (curves->count - 1)) == 0) { /* the room is the next power of two */
            scoped_curve *const more =
                realloc(curves->items, (2 * curves->count + 1) * sizeof *more);
            if (!more)
                return TOLCAL_NO_MEMORY;
            curves->items = more;
        }
        if (read_curve(at, &header, &curves->items[curves->count++], reason))
            return invalid(message, "line %ld: %.200s", at->line, reason);
    }
    if (curves->count == 0)
        return invalid(message, "it has no curves");
    return tolcal_check_digits(curves->items, curves->count, message);
}

tolcal_status tolcal_read_profile(const char *name, const char *text, size_t size,
                                  tolcal_profile **profile, char *message)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    *profile = NULL;
    if (memchr(text, '\0', size))
        return invalid(message, "it is not text in UTF-8");
    char *const copy = strndup(text, size);
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* for this thread alone */
    read_curves curves = {0};
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (copy && plain) {
        const locale_t callers = uselocale(plain);
        const bool is_marked = !strncmp(copy, byte_order_mark, strlen(byte_order_mark));
        csv_cursor at = {.rest = is_marked ? copy + strlen(byte_order_mark) : copy};
        status = read_all_curves(&at, &curves, message);
        uselocale(callers);
    }
    if (status == TOLCAL_OK)
        *profile = tolcal_make_profile(name, "curves.csv", curves.items, curves.count);
    if (status != TOLCAL_INVALID && !*profile) {
        snprintf(message, TOLCAL_MESSAGE_SIZE, "out of memory");
        status = TOLCAL_NO_MEMORY;
    }
    if (plain)
        freelocale(plain);
    free(curves.items);
    free(copy);
    return status;
}

void tolcal_profile_free(tolcal_profile *profile)
{
    free(profile);
}

bool tolcal_profile_has_device(const tolcal_profile *profile)
{
    return tolcal_has_own_device(profile ? profile : tolcal_find_profile(NULL));
}
