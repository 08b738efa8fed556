/* Reading and writing measurements.csv. */
#include "calibrate/store/measurements.h"

#include <ctype.h>
#include <inttypes.h>

#include "calibrate/store/found.h"
#include "calibrate/store/refusal.h"
#include "core/curve_table.h"
#include "core/digits.h"
#include "io/parse.h"

enum {
    FORMAT,
    OP,
    DTYPE,
    ACC,
    ORDER,
    UNIT,
    KERNEL,
    DATA,
    LAYOUT,
    N,
    TRIALS,
    FIRST,
    COUNT,
    MAX,
    SUM,
    SQUARES,
    HISTOGRAM,
    BACKEND,
    DEVICE,
    VERSIONS,
    SEED,
    PLAN,
    SHARD,
    SHARDS,
    FOUND,                           /* version 1 ends before these */
    RMS = FOUND + ARITHMETIC_FIELDS, /* and version 2 before these */
    RMS_POWER,
    WEIGHT,
    ROW_LENGTH,
    INPUTS,
    REFUSAL,
    BINADE_ERRORS,
    COLUMNS
};

static const table_column first_columns[FOUND] = {
    {"format", true},  {"op", true},        {"dtype", true},   {"acc", true},    {"order", true},
    {"unit", true},    {"kernel", true},    {"data", true},    {"layout", true}, {"n", true},
    {"trials", true},  {"first", true},     {"count", true},   {"max", true},    {"sum", true},
    {"squares", true}, {"histogram", true}, {"backend", true}, {"device", true}, {"versions", true},
    {"seed", true},    {"plan", true},      {"shard", true},   {"shards", true},
};

static const table_column last_columns[COLUMNS - RMS] = {
    {"rms", false},    {"rms_power", false}, {"weight", false},  {"row_length", false},
    {"inputs", false}, {"refusal", false},   {"binades", false},
};

#define FORMAT_NAME "measurements"
#define NEWEST_VERSION 3

static table_layout lay_out(int version, table_column columns[COLUMNS])
{
    memcpy(columns, first_columns, sizeof first_columns);
    name_found_columns(columns + FOUND);
    memcpy(columns + RMS, last_columns, sizeof last_columns);
    const int counts[NEWEST_VERSION] = {FOUND, RMS, COLUMNS};
    return (table_layout){columns, counts[version - 1], FORMAT_NAME, version};
}

/* The oldest that can hold the row. */
static int version_of(const measurement *m)
{
    if (m->function || m->c.refusal || is_fused(m->c.op) || m->c.layout == LAYOUT_COLUMNS)
        return 3;
    return is_probed(&m->c.found) ? 2 : 1;
}

measurement *add_measurement(measurement_list *list, const measurement *m)
{
    measurement *const added = APPEND(list);
    *added = *m;
    if (m->function) {
        added->function = allocate(1, sizeof *added->function);
        *added->function = *m->function;
    }
    return added;
}

void free_measurements(measurement_list *list)
{
    for (int64_t i = 0; i < list->count; i++)
        free(list->items[i].function);
    free(list->items);
    *list = (measurement_list){0};
}

void merge_measurement(measurement *into, const measurement *from)
{
    tally_merge(&into->tally, &from->tally);
    if (from->function && !into->function)
        into->function = allocate(1, sizeof *into->function);
    if (from->function)
        merge_function_tallies(into->function, from->function);
    if (!into->c.refusal)
        into->c.refusal = from->c.refusal;
}

int compare_origins(const origin *x, const origin *y)
{
    int order = strcmp(x->backend, y->backend);
    order = order ? order : strcmp(x->device, y->device);
    order = order ? order : strcmp(x->versions, y->versions);
    return order ? order : (x->seed > y->seed) - (x->seed < y->seed);
}

/* The cells op to unit. */
static bool read_kernel_words(const place *at, const char *const cells[5], test_case *c)
{
    const word_set *const sets[] = {&tolcal_dtypes, &tolcal_dtypes, &tolcal_orders, &tolcal_units};
    int values[COUNT_OF(sets)];
    if (!parse_op(at, cells[0], &c->op, &c->own_op))
        return false;
    for (int i = 0; i < COUNT_OF(sets); i++)
        if (!parse_word(at, sets[i], cells[i + 1], &values[i]))
            return false;
    c->dtype = (tolcal_dtype)values[0];
    c->acc = (tolcal_dtype)values[1];
    c->order = (tolcal_order)values[2];
    c->unit = (tolcal_unit)values[3];
    return true;
}

bool read_origin(const place *at, const char *const cells[4], origin *o)
{
    copy_plain_text(o->backend, sizeof o->backend, cells[0]);
    copy_plain_text(o->device, sizeof o->device, cells[1]);
    copy_plain_text(o->versions, sizeof o->versions, cells[2]);
    return parse_count(at, "seed", cells[3], 0, INT64_MAX, &o->seed);
}

void write_origin(FILE *out, const origin *o)
{
    write_cell(out, o->backend);
    write_cell(out, o->device);
    write_cell(out, o->versions);
    fprintf(out, ",%" PRId64, o->seed);
}

/* Moments are hexadecimal behind an x, because a spreadsheet would round a number to 15 digits. */
static bool read_moment(const place *at, const char *what, const char *cell, wide_integer *value)
{
    const char *const hex = "0123456789abcdef";
    const bool negative = *cell && cell[1] == '-';
    const char *digit = *cell ? cell + 1 + negative : cell;
    bool ok = tolower((unsigned char)*cell) == 'x' && *digit;
    for (*value = 0; ok && *digit; digit++) {
        ok = isxdigit((unsigned char)*digit) && *value >> 123 == 0;
        *value = ok ? *value * 16 + (strchr(hex, tolower((unsigned char)*digit)) - hex) : 0;
    }
    *value = negative ? -*value : *value;
    return ok || fail_at(at, "%s is '%.40s', which is not an x and up to 32 hexadecimal digits",
                         what, cell);
}

static void write_moment(FILE *out, wide_integer value)
{
    const wide_integer size = value < 0 ? -value : value;
    fputs(value < 0 ? ",x-" : ",x", out);
    if (size >> 64)
        fprintf(out, "%" PRIx64 "%016" PRIx64, (uint64_t)(size >> 64), (uint64_t)size);
    else
        fprintf(out, "%" PRIx64, (uint64_t)size);
}

static bool read_tally(const place *at, const char *const *cells, tally *t)
{
    char item[ITEM_SIZE];
    const char *histogram = cells[HISTOGRAM];
    double max = 0;
    int64_t total = 0;
    int bins = 0;
    if (!parse_count(at, "count", cells[COUNT], 0, MAX_TRIALS, &t->count) ||
        !parse_real(at, "max", cells[MAX], &max) || !read_moment(at, "sum", cells[SUM], &t->sum) ||
        !read_moment(at, "squares", cells[SQUARES], &t->squares))
        return false;
    if (max < 0 || max > MAX_ERROR)
        return fail_at(at, "max is %s; it must be from 0 to 2^28", cells[MAX]);
    t->max = (float)max;
    /* It is written with the nine digits of a float, and it places the histogram's bins. */
    if (fabs(t->max - max) > 5e-9 * max && tolcal_significant_digits(max, 9) < WEIGHT_DIGITS)
        return fail_at(at,
                       "max is %s, which has lost digits, as when a spreadsheet saves numbers as "
                       "it shows them",
                       cells[MAX]);
    for (; next_item(&histogram, " ", item); bins++) {
        if (bins == TALLY_BINS)
            return fail_at(at, "the histogram has over %d bins", TALLY_BINS);
        if (!parse_count(at, "a bin", item, 0, MAX_TRIALS, &t->bins[bins]))
            return false;
        total += t->bins[bins];
    }
    if (total != t->count)
        return fail_at(at, "the histogram holds %" PRId64 " errors, but count is %" PRId64, total,
                       t->count);
    return tally_is_consistent(t) ||
           fail_at(at, "sum, squares, max and the histogram contradict each other");
}

static bool read_output_scale(const place *at, const char *const *cells, output_scale *s)
{
    if (!parse_real(at, "rms", cells[RMS], &s->rms) ||
        !parse_real(at, "rms_power", cells[RMS_POWER], &s->rms_power) ||
        !parse_real(at, "weight", cells[WEIGHT], &s->weight) ||
        !parse_count(at, "row_length", cells[ROW_LENGTH], 0, MAX_TERMS, &s->row_length))
        return false;
    return (s->rms >= 0 && s->weight >= 0 && s->rms * s->weight <= LARGEST_FACTOR &&
            fabs(s->rms_power) <= STEEPEST_POWER) ||
           fail_at(at, "rms, rms_power or weight is out of range");
}

/* What version 3 adds. */
static bool read_last_cells(const place *at, const char *const *cells, measurement *m)
{
    if (version_in(cells[FORMAT]) < 3)
        return !is_fused(m->c.op) || fail_at(at, "unknown op '%.40s'", cells[OP]);
    if (*cells[REFUSAL])
        m->c.refusal = kept_remark(cells[REFUSAL]);
    if (is_fused(m->c.op)) {
        m->c.inputs = kept_remark(cells[INPUTS]);
        return read_output_scale(at, cells, &m->c.outputs);
    }
    if (!is_function(m->c.op))
        return true;
    m->function = allocate(1, sizeof *m->function);
    return read_function_tally(at, cells[BINADE_ERRORS], m->function);
}

static bool take_row(void *context, const place *at, const char *const *cells)
{
    measurement *const m = APPEND((measurement_list *)context);
    int64_t plan = 0;
    int64_t shard = 0;
    int64_t shards = 0;
    copy_plain_text(m->c.kernel, sizeof m->c.kernel, cells[KERNEL]);
    if (!read_kernel_words(at, cells + OP, &m->c) ||
        !parse_word(at, &data_words, cells[DATA], &m->c.data) ||
        !parse_word(at, &layout_words, cells[LAYOUT], &m->c.layout) ||
        !parse_count(at, "n", cells[N], 1, MAX_TERMS, &m->c.n) ||
        !parse_count(at, "trials", cells[TRIALS], 1, MAX_TRIALS, &m->c.trials) ||
        !parse_count(at, "first", cells[FIRST], 0, m->c.trials, &m->first) ||
        !read_tally(at, cells, &m->tally) || !read_origin(at, cells + BACKEND, &m->origin) ||
        !read_found(at, cells[FORMAT], cells + FOUND, &m->c.found) ||
        !read_last_cells(at, cells, m) ||
        !parse_count(at, "plan", cells[PLAN], 0, UINT32_MAX, &plan) ||
        !parse_count(at, "shards", cells[SHARDS], 1, INT32_MAX, &shards) ||
        !parse_count(at, "shard", cells[SHARD], 1, shards, &shard))
        return false;
    m->plan = (uint32_t)plan;
    m->shard = (int)shard;
    m->shards = (int)shards;
    return m->first + m->tally.count <= m->c.trials || fail_at(at, "first + count is over trials");
}

bool parse_measurements(const file_view *file, measurement_list *list)
{
    table_column columns[COLUMNS];
    const table_layout layout = lay_out(NEWEST_VERSION, columns);
    return read_table(file, &layout, take_row, list);
}

bool read_measurements(const char *path, measurement_list *list)
{
    file_view file;
    const bool ok = map_file(path, &file) && parse_measurements(&file, list);
    unmap_file(&file);
    return ok;
}

bool read_measurements_in(const char *folder, measurement_list *list)
{
    char *const path = text_of("%s/" MEASUREMENTS_FILE, folder);
    const bool ok = read_measurements(path, list);
    free(path);
    return ok;
}

static int by_origin_case_first(const void *x, const void *y)
{
    const measurement *const a = x;
    const measurement *const b = y;
    int order = compare_origins(&a->origin, &b->origin);
    order = order ? order : compare_cases(&a->c, &b->c);
    order = order ? order : (a->first > b->first) - (a->first < b->first);
    return order ? order : (a->tally.count > b->tally.count) - (a->tally.count < b->tally.count);
}

void sort_measurements(measurement_list *list)
{
    if (list->count)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_origin_case_first);
}

static void print_last_cells(FILE *out, const measurement *m)
{
    const test_case *const c = &m->c;
    if (is_fused(c->op))
        fprintf(out, ",%.3g,%.3g,%.3g,%" PRId64, c->outputs.rms, c->outputs.rms_power,
                c->outputs.weight, c->outputs.row_length);
    else
        fputs(",,,,", out);
    write_cell(out, c->inputs ? c->inputs : "");
    write_cell(out, c->refusal ? c->refusal : "");
    if (m->function)
        write_function_tally(out, m->function);
    else
        fputc(',', out);
}

static void print_row(FILE *out, const measurement *m, int table_version)
{
    const test_case *const c = &m->c;
    char kernel[KERNEL_NAME_SIZE];
    int bins = TALLY_BINS;
    while (bins > 1 && !m->tally.bins[bins - 1])
        bins--;
    fprintf(out, "%s-%d,%s,%s,%s,%s,%s", FORMAT_NAME, version_of(m), case_op_name(c),
            dtype_name(c->dtype), dtype_name(c->acc), order_name(c->order), unit_name(c->unit));
    copy_plain_text(kernel, sizeof kernel, c->kernel);
    write_cell(out, kernel);
    fprintf(out, ",%s,%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%.9g",
            data_table[c->data].word.name, layout_table[c->layout].word.name, c->n, c->trials,
            m->first, m->tally.count, (double)m->tally.max);
    write_moment(out, m->tally.sum);
    write_moment(out, m->tally.squares);
    for (int i = 0; i < bins; i++)
        fprintf(out, "%c%" PRId64, i ? ' ' : ',', m->tally.bins[i]);
    write_origin(out, &m->origin);
    fprintf(out, ",%" PRIu32 ",%d,%d", m->plan, m->shard, m->shards);
    if (table_version > 1)
        write_found(out, &c->found);
    if (table_version > 2)
        print_last_cells(out, m);
    fputc('\n', out);
}

void print_measurements(FILE *out, const measurement_list *list)
{
    int version = 1;
    for (int64_t i = 0; i < list->count; i++)
        version = (int)max_i64(version, version_of(&list->items[i]));
    table_column columns[COLUMNS];
    const table_layout layout = lay_out(version, columns);
    write_header(out, &layout);
    for (int64_t i = 0; i < list->count; i++)
        print_row(out, &list->items[i], version);
}

bool write_measurements(const char *path, const measurement_list *list)
{
    new_file file;
    if (!begin_file(path, &file))
        return false;
    print_measurements(file.stream, list);
    return finish_files(&file, 1, true);
}
