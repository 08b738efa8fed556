/* A header's limits. They are those before the result is rounded to its type, with atol in its two
 * parts, so that they are right for any type of result and at any scale. */
#include "calibrate/emit/emit_limits.h"

#include "core/own_device.h"

#define VARIANTS 4 /* a peer or not, and zero-mean data or not */
/* At which the library is asked, since not every curve rises throughout. */
#define SIZES_IN_ROW 16
#define DIGITS_KEPT 3

static double rounded_up(double x)
{
    if (x < 1e-300 || !isfinite(x))
        return x > 0 ? fmin(fmax(x, 1e-300), 1e300) : 0;
    const double unit = pow(10, floor(log10(x)) - (DIGITS_KEPT - 1));
    return (floor(x / unit) + 1) * unit;
}

/* A figure that does not rise to the row's end may peak between two of its sizes. None falls faster
 * than 1 / sqrt(n), which is by 3% over such a step. */
static double peak_of(double most, double at_end)
{
    return rounded_up(most > at_end ? 1.03 * most : most);
}

/* The model is chosen for the row's last size, and so has every curve that the row needs. */
static void write_entry(FILE *out, tolcal_spec spec, int64_t n_min, int row)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    const int64_t last = spec.n = INT64_C(1) << row;
    const int64_t first = max_i64(last / 2 + 1, n_min);
    if (tolcal_model_init(&model, &spec, fallback_for(spec.profile), unused)) {
        fputs("{0,0,0,0}", out);
        return;
    }
    const error_bound end = tolcal_model_at(&model, last);
    error_bound most = end;
    for (int i = 0; i < SIZES_IN_ROW && first < last; i++) {
        const error_bound b = tolcal_model_at(&model, first + (last - first) * i / SIZES_IN_ROW);
        most.per_scale = fmax(most.per_scale, b.per_scale);
        most.fixed = fmax(most.fixed, b.fixed);
        most.rtol = fmax(most.rtol, b.rtol);
    }
    fprintf(out, "{%.3g,%.3g,%.3g,%d}", peak_of(most.per_scale, end.per_scale),
            peak_of(most.fixed, end.fixed), peak_of(most.rtol, end.rtol),
            (int)basis_in(most.notes));
}

static void write_rows(FILE *out, const tolerance_table *table, int64_t promote_every)
{
    for (int row = 0; row < TABLE_ROWS; row++) {
        for (int flags = 0; flags < VARIANTS; flags++) {
            tolcal_spec s = table->spec;
            s.out = table->acc;
            s.promote_every = promote_every;
            s.reference = flags & 1 ? TOLCAL_PEER : TOLCAL_REFERENCE_DEFAULT;
            s.signs = flags & 2 ? TOLCAL_MIXED_SIGNS : TOLCAL_ANY_SIGNS;
            fputs(flags ? "," : "{", out);
            write_entry(out, s, table->n_min, row);
        }
        fputs("},\n", out);
    }
}

static void write_intervals(FILE *out, const tolerance_table *table)
{
    const interval_list list = list_intervals(table, table->acc);
    for (const interval *each = list.items; each < list.items + list.count; each++)
        if (each->is_usable)
            fprintf(out, "{%.17g,%.3g,%.3g,%d},\n", each->low, rounded_up(each->answer.atol),
                    rounded_up(each->answer.rtol), (int)basis_in(each->answer.notes));
        else
            fprintf(out, "{%.17g,0,0,0},\n", each->low);
    free(list.items);
}

/* The arrays that are written so far, as text. Many tables are alike before rounding, and share
 * one. */
typedef struct {
    char **items;
    int64_t count;
} array_texts;

typedef enum { ARRAY_OF_ROWS, ARRAY_OF_PROMOTED_ROWS, ARRAY_OF_INTERVALS, ARRAY_KINDS } array_kind;

static bool has_array(const tolerance_table *table, array_kind kind)
{
    if (kind == ARRAY_OF_PROMOTED_ROWS)
        return is_tensor(table->unit) && table->acc == TOLCAL_F32;
    return is_pointwise(table->spec.op) == (kind == ARRAY_OF_INTERVALS);
}

/* Returns the array's number. */
static int64_t write_array(FILE *out, const char *prefix, const tolerance_table *table,
                           array_kind kind, array_texts *written)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const body = or_exit(open_memstream(&text, &size));
    if (kind == ARRAY_OF_INTERVALS)
        write_intervals(body, table);
    else
        write_rows(body, table, kind == ARRAY_OF_PROMOTED_ROWS);
    fclose(body);
    for (int64_t i = 0; i < written->count; i++)
        if (!strcmp(written->items[i], or_exit(text))) {
            free(text);
            return i;
        }
    const bool has_rows = kind != ARRAY_OF_INTERVALS;
    fprintf(out, "\nstatic const struct tolcal_%s %s_data%d[]%s = {\n%s};\n",
            has_rows ? "entry_v2" : "interval_v3", prefix, (int)written->count,
            has_rows ? "[4]" : "", text);
    *APPEND(written) = text;
    return written->count - 1;
}

static void write_word(FILE *out, const char *word)
{
    if (word)
        fprintf(out, "\"%s\", ", word);
    else
        fputs("NULL, ", out);
}

/* `arrays` has -1 for those that it lacks. */
static void write_table(FILE *out, const char *prefix, const tolerance_table *t,
                        const int64_t arrays[ARRAY_KINDS])
{
    const tolcal_spec *const s = &t->spec;
    const char *const words[] = {spec_op_name(s),
                                 dtype_name(s->dtype),
                                 dtype_name(t->acc),
                                 dtype_name(t->out),
                                 is_reduction(s->op) ? order_name(s->order) : NULL,
                                 unit_name(t->unit)};
    fputs("    {", out);
    for (int i = 0; i < COUNT_OF(words); i++)
        write_word(out, words[i]);
    fprintf(out, "%d, %d, %lld, ", t->has_default_order, !s->unit, (long long)t->n_min);
    for (int kind = 0; kind < ARRAY_KINDS; kind++)
        if (arrays[kind] < 0)
            write_word(out, NULL);
        else
            fprintf(out, "%s_data%d, ", prefix, (int)arrays[kind]);
    if (arrays[ARRAY_OF_INTERVALS] < 0)
        fputs("0},\n", out);
    else
        fprintf(out, "sizeof %s_data%d / sizeof(struct tolcal_interval_v3)},\n", prefix,
                (int)arrays[ARRAY_OF_INTERVALS]);
}

static bool is_used_op(const emission *e, tolcal_op op)
{
    for (int64_t i = 0; i < e->tables.count; i++)
        if (e->tables.items[i].spec.op == measured_as(op))
            return true;
    return false;
}

static void write_spellings(FILE *out, const emission *e)
{
    const word_set *const sets[] = {&tolcal_ops, &tolcal_dtypes, &tolcal_orders, &tolcal_units};
    fprintf(out, "\nstatic const struct tolcal_word_v3 %s_words[] = {\n", e->prefix);
    for (int k = 0; k < COUNT_OF(sets); k++)
        for (int value = 1; value < sets[k]->count; value++) {
            const spelling *const word = tolcal_spelling(sets[k], value);
            const bool is_float_type = sets[k] == &tolcal_dtypes && is_float((tolcal_dtype)value);
            if (sets[k] == &tolcal_ops && !is_used_op(e, (tolcal_op)value))
                continue;
            fprintf(out, "    {\"%s\", \"%s%s%s\", ", word->name, word->name,
                    word->aliases ? " " : "", word->aliases ? word->aliases : "");
            if (is_float_type) {
                const number_format *const f = format_of(storage_of((tolcal_dtype)value));
                fprintf(out, "%.17g, %.17g},\n", unit_roundoff(f), power_of_two(f->min_exponent));
            } else {
                fputs("0, 0},\n", out);
            }
        }
    fputs("    {NULL, NULL, 0, 0},\n};\n", out);
}

void write_limits(FILE *out, const emission *e)
{
    array_texts written = {0};
    int64_t(*const arrays)[ARRAY_KINDS] = allocate(e->tables.count, sizeof *arrays);
    fprintf(out, "\n%s", shared_limits.bytes);
    for (int64_t i = 0; i < e->tables.count; i++)
        for (int kind = 0; kind < ARRAY_KINDS; kind++) {
            const tolerance_table *const table = &e->tables.items[i];
            arrays[i][kind] = has_array(table, (array_kind)kind)
                                  ? write_array(out, e->prefix, table, (array_kind)kind, &written)
                                  : -1;
        }
    fprintf(out, "\nstatic const struct tolcal_table_v3 %s_limits[] = {\n", e->prefix);
    for (int64_t i = 0; i < e->tables.count; i++)
        write_table(out, e->prefix, &e->tables.items[i], arrays[i]);
    fputs("    {NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, NULL, NULL, NULL, 0},\n};\n", out);
    write_spellings(out, e);
    write_template(out, "\nstatic const struct tolcal_index_v3 @_index = {@_words, @_limits};\n\n",
                   e->prefix);
    write_template(out, find_functions.bytes, e->prefix);
    for (int64_t i = 0; i < written.count; i++)
        free(written.items[i]);
    free((void *)written.items);
    free((void *)arrays);
}
