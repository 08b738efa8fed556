/* A vector or matrix as text: CSV, or numbers between spaces. */
#include <inttypes.h>

#include "io/arrays/cells.h"
#include "io/arrays/source.h"
#include "io/digest.h"
#include "io/parse.h"
#include "lib/view.h"

typedef struct {
    const array_hints *hints;
    tolcal_dtype dtype;
    FILE *spool;
    const heading *heading;
    label_list *labels;
    bool too_narrow;    /* the type cannot hold a value, so the reading must start again */
    int64_t empty_line; /* of a row of empty cells, which only the end of the file may have */
    int64_t rows_to_skip, first_line;
    int64_t rows, columns;
    int64_t numbers;    /* in the row being read, */
    bool gap, labelled; /* whether it has had an empty cell, or a label, */
    uint8_t *row;       /* and its values, if the columns are to be reordered */
    bool has_fractions; /* or anything else that an integer is not written with */
    /* Evidence about the decimal mark; each is the first line that showed it. */
    int64_t point, comma, clear_comma;
    int64_t clear_columns; /* a row that cannot be one number with a decimal comma */
} number_reading;

static void note_first(int64_t *first_line, int64_t line, bool shown)
{
    if (shown && !*first_line)
        *first_line = line;
}

static void weigh_evidence(number_reading *r, const sheet_cell *cell)
{
    const char *const text = cell->text;
    const int64_t line = cell->at.line;
    const char *const digits = text + (cell->column == 0 && strchr("+-", *text));
    const char *const after = digits + strspn(digits, DIGITS);
    const bool could_be_half = cell->delimiter == ',' && after > digits &&
                               (!*after || (cell->column == 1 && strchr("eE", *after)));
    const bool comma = strchr(text, ',');
    note_first(&r->point, line, strchr(text, '.'));
    note_first(&r->comma, line, comma);
    note_first(&r->clear_comma, line, comma && !looks_grouped(text, ','));
    note_first(&r->clear_columns, line, cell->column >= 2 || !could_be_half);
}

/* Gives the value's bits in r->dtype. */
static bool read_value(number_reading *r, const sheet_cell *cell, uint64_t *stored)
{
    const number_format *const f = format_of(r->dtype);
    const bool widens = r->hints->excess == EXCESS_WIDENS;
    uint64_t bits = 0;
    double real = 0;
    if (f->kind != NUMBER_FLOAT && read_whole(cell->text, r->dtype, &bits)) {
        store_bits(f, stored, 0, bits);
        return true;
    }
    if (!read_real(cell->text, &real))
        return fail_at(
            &cell->at, "'%.40s' is not a number%s", cell->text,
            cell->column == 0 && *cell->text == '#' ? "; a comment has a space after its #" : "");
    if (r->dtype == TOLCAL_F64 && is_beyond_double(cell->text, real))
        return fail_at(
            &cell->at,
            "'%.40s' has more digits than a double holds; for integers, say --dtype i64 or u64",
            cell->text);
    const bool fits =
        f->kind == NUMBER_FLOAT && (widens ? prints_value_of(cell->text, real, r->dtype)
                                           : !isinf(round_to(f, real)) || isinf(real));
    r->too_narrow = !fits && widens;
    if (!fits)
        return !widens && fail_at(&cell->at, "'%.40s' is not a value of type %s", cell->text,
                                  dtype_name(r->dtype));
    store_number(f, stored, 0, real);
    return true;
}

static bool take_number(number_reading *r, const sheet_cell *cell)
{
    const number_format *const f = format_of(r->dtype);
    uint64_t stored = 0;
    if (!read_value(r, cell, &stored))
        return false;
    if (r->gap)
        return fail_at(&cell->at, "a cell is empty; write nan for a missing value");
    if (r->empty_line)
        return fail_at(&((place){cell->at.name, r->empty_line}),
                       "a row is empty; write nan for a missing value");
    if (!r->row)
        fwrite(&stored, (size_t)f->bytes, 1, r->spool);
    else if (cell->column < r->heading->count)
        memcpy(r->row + r->heading->items[cell->column].position * f->bytes, &stored,
               (size_t)f->bytes);
    r->numbers++;
    r->has_fractions |= cell->text[strspn(cell->text, "+-" DIGITS)] != '\0';
    weigh_evidence(r, cell);
    return true;
}

/* A number further down shows that the column's first cell was a fault, not a label. */
static bool take_label(number_reading *r, const sheet_cell *cell)
{
    const text_column *const c = &r->heading->items[cell->column];
    APPEND(r->labels)->line = cell->at.line;
    r->labels->items[r->labels->count - 1].digest =
        digest_bytes(DIGEST_START, cell->text, strlen(cell->text));
    r->labelled |= *cell->text != '\0';
    if (!*c->name || !(read_real(cell->text, &(double){0}) || hides_value(cell->text)))
        return true;
    return fail_at(&((place){cell->at.name, r->first_line}),
                   "'%s' is not a number, but column %.40s has one on line %" PRId64, c->first,
                   c->name, cell->at.line);
}

static bool end_row(number_reading *r, const place *at)
{
    const int64_t numbers = r->numbers;
    const bool labelled = r->labelled;
    r->numbers = 0;
    r->gap = r->labelled = false;
    if (!numbers && !r->empty_line)
        r->empty_line = at->line;
    if (!numbers)
        return !labelled || fail_at(at, "a row has no number; write nan for a missing value");
    if (r->row && numbers != r->heading->width)
        return fail_at(at, "this row has %" PRId64 " numbers, and the header names %" PRId64,
                       numbers, r->heading->width);
    if (r->rows && numbers != r->columns && !r->hints->has_shape)
        return fail_at(at, "this row has %" PRId64 " numbers, and those above have %" PRId64 "%s",
                       numbers, r->columns,
                       r->clear_columns ? "; --shape reads them regardless of rows"
                                        : "; if the commas are decimal, say --decimal comma");
    if (r->row)
        fwrite(r->row, (size_t)format_of(r->dtype)->bytes, (size_t)numbers, r->spool);
    r->columns = r->hints->has_shape ? r->columns + numbers : numbers;
    r->rows++;
    return true;
}

static bool take_cell(void *context, const sheet_cell *cell)
{
    number_reading *const r = context;
    if (r->rows_to_skip) {
        r->rows_to_skip -= !cell->text;
        return true;
    }
    r->first_line = r->first_line ? r->first_line : cell->at.line;
    if (!cell->text) {
        /* A short row's last labels are empty. */
        for (int64_t i = cell->column; i < r->heading->count; i++)
            if (r->heading->items[i].is_label)
                take_label(r, &(sheet_cell){cell->at, cell->delimiter, i, ""});
        return cell->column == 0 || end_row(r, &cell->at);
    }
    if (cell->column < r->heading->count && r->heading->items[cell->column].is_label)
        return take_label(r, cell);
    r->gap |= !*cell->text;
    return !*cell->text || take_number(r, cell);
}

static bool check_decimal_mark(const number_reading *r, const char *name)
{
    const decimal_mark said = r->hints->decimal;
    if (r->comma && (r->point || said == DECIMAL_POINT))
        return fail_at(&((place){name, r->comma}), "a number has a comma, but the decimal mark is "
                                                   "a point; remove any thousands separators");
    if (r->point && said == DECIMAL_COMMA)
        return fail_at(&((place){name, r->point}),
                       "a number has a point, but the decimal mark is a comma");
    if (r->comma && !r->clear_comma && !said)
        return fail_at(
            &((place){name, r->comma}),
            "the comma may mark thousands or a fraction; if a fraction, say --decimal comma");
    if (!r->clear_columns && !said && !r->hints->has_shape && r->columns == 2 && is_float(r->dtype))
        return fail("%s may be two columns of whole numbers, or one with decimal commas; say "
                    "--decimal point or --decimal comma",
                    name);
    return true;
}

static tolcal_dtype wider_than(tolcal_dtype dtype)
{
    if (!is_float(dtype))
        return dtype == TOLCAL_I64 || dtype == TOLCAL_U64 ? TOLCAL_F64 : TOLCAL_I64;
    return dtype == TOLCAL_F32 ? TOLCAL_F64 : TOLCAL_F32;
}

/* In the first type that holds every value, from that of the hints on. */
static bool read_rows(const file_view *file, sheet_kind kind, bool reordered, number_reading *r)
{
    const number_reading start = *r;
    for (tolcal_dtype dtype = r->dtype;; dtype = wider_than(dtype)) {
        *r = start;
        r->dtype = dtype;
        r->labels->count = 0;
        r->row = reordered ? allocate(r->heading->width, (size_t)format_of(dtype)->bytes) : NULL;
        rewind(r->spool);
        const bool ok = read_sheet(file, kind, take_cell, r);
        free(r->row);
        if (!r->too_narrow)
            return ok;
    }
}

bool read_numbers(const array_hints *hints, FILE *spool, loaded_array *loaded)
{
    const file_view *const file = &loaded->file;
    const sheet_kind kind = hints->decimal == DECIMAL_COMMA ? SHEET_DECIMAL_COMMAS : SHEET_NUMBERS;
    tolcal_array *const array = &loaded->array;
    char shape[SHAPE_TEXT_SIZE];
    if (!read_heading(file, kind, &loaded->heading))
        return false;
    number_reading r = {.hints = hints,
                        .dtype = hints->dtype ? storage_of(hints->dtype) : TOLCAL_F64,
                        .spool = spool,
                        .heading = &loaded->heading,
                        .labels = &loaded->labels,
                        .rows_to_skip = loaded->heading.rows};
    const bool reordered = hints->order_of && align_columns(&loaded->heading, hints->order_of);
    if (!read_rows(file, kind, reordered, &r) || !check_decimal_mark(&r, file->name))
        return false;
    loaded->is_all_integers = !r.has_fractions;
    if (hints->has_shape && tolcal_count(hints->rank, hints->shape) != r.columns)
        return fail("%s has %" PRId64 " numbers, which is not the shape %s", file->name, r.columns,
                    tolcal_shape_text(hints->rank, hints->shape, shape));
    if (hints->has_shape)
        *array = tolcal_contiguous(NULL, r.dtype, hints->rank, hints->shape).array;
    else if (r.rows == 0)
        return fail("%s has no row of numbers", file->name);
    else
        *array = r.rows == 1 || r.columns == 1 ? tolcal_vector(NULL, r.dtype, r.rows * r.columns)
                                               : tolcal_matrix(NULL, r.dtype, r.rows, r.columns);
    return true;
}
