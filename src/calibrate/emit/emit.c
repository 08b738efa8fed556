/* The registry of output formats, and what they share. */
#include "calibrate/emit/emit.h"

#include <ctype.h>

#include "calibrate/store/found.h"
#include "io/file.h"

const output_format output_formats[] = {
    {{"c", "h header"}, emit_c},
    {{"json", NULL}, emit_json},
    {{"nvfuser", NULL}, emit_nvfuser},
};

const word_set output_format_words = WORD_SET("format", output_formats);

static bool needs_naming(tolcal_unit unit)
{
    return tolcal_unit_table[unit].kind == UNIT_CORE && !tolcal_unit_table[unit].in_tensor;
}

static bool has_curve(const tolcal_profile *profile, const tolcal_spec *s)
{
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        if (strcmp(c->op, op_name(s->op)) != 0 || strcmp(c->dtype, dtype_name(s->dtype)) != 0 ||
            strcmp(c->order, order_name(s->order)) != 0)
            continue;
        const int unit = tolcal_word_find(&tolcal_units, c->unit);
        if (unit > 0 && (s->unit ? unit == (int)s->unit : !needs_naming((tolcal_unit)unit)))
            return true;
    }
    return false;
}

const tolcal_profile *fallback_for(const tolcal_profile *profile)
{
    /* A new `portable` must not depend on the one that it replaces. */
    return strcmp(profile->name, "portable") != 0 ? tolcal_find_profile("portable") : NULL;
}

static bool has_default_order(const tolcal_spec *s)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    tolcal_spec open = *s;
    open.order = TOLCAL_ORDER_DEFAULT;
    return is_pointwise(s->op) || (!tolcal_resolve_spec(&open, unused) && open.order == s->order);
}

/* The worst case of a sum that rounds outwards is exponential in n. Neither C nor JSON has a
 * literal for infinity. */
static void make_finite(tolcal_tolerance *t)
{
    double *const figures[] = {&t->atol, &t->rtol, &t->rms, &t->typical_max};
    for (int i = 0; i < COUNT_OF(figures); i++)
        *figures[i] = fmin(*figures[i], 1e300);
}

static bool next_among(const tolcal_profile *profile, int units, int *cursor,
                       tolerance_table *table)
{
    const int orders = tolcal_orders.count;
    const int dtypes = tolcal_dtypes.count;
    const int each = tolcal_ops.count * dtypes * orders;
    while (++*cursor < units * each) {
        tolcal_spec s = {.unit = (tolcal_unit)(*cursor / each),
                         .op = (tolcal_op)(*cursor % each / orders / dtypes),
                         .dtype = (tolcal_dtype)(*cursor / orders % dtypes),
                         .order = (tolcal_order)(*cursor % orders),
                         .profile = profile};
        if (!s.op || !s.dtype || !s.order || (s.unit && !needs_naming(s.unit)) ||
            !has_curve(profile, &s))
            continue;
        table->spec = s;
        table->is_default = has_default_order(&s);
        table->count = is_pointwise(s.op) ? 1 : TABLE_ROWS;
        bool ok = true;
        for (int row = 0; ok && row < table->count; row++) {
            s.n = INT64_C(1) << row;
            ok = tolcal_answer(&s, fallback_for(profile), &table->rows[row]) == TOLCAL_OK;
            make_finite(&table->rows[row]);
        }
        if (ok)
            return true;
    }
    return false;
}

bool next_table(const tolcal_profile *profile, int *cursor, tolerance_table *table)
{
    return next_among(profile, 1, cursor, table);
}

bool next_table_of_any_unit(const tolcal_profile *profile, int *cursor, tolerance_table *table)
{
    return next_among(profile, tolcal_units.count, cursor, table);
}

row_basis basis_in(uint64_t notes)
{
    if (notes & TOLCAL_FELL_BACK)
        return BASIS_BORROWED;
    if (notes & (TOLCAL_WORST_CASE | TOLCAL_UNCALIBRATED))
        return BASIS_WORST_CASE;
    if (notes & TOLCAL_EXTRAPOLATED)
        return BASIS_EXTRAPOLATED;
    return notes & TOLCAL_MODELLED ? BASIS_MODELLED : BASIS_MEASURED;
}

const char *basis_of(const tolcal_tolerance *row)
{
    static const char *const names[] = {NULL,           "measured",   "modelled",
                                        "extrapolated", "worst case", "borrowed"};
    return names[basis_in(row->notes)];
}

void write_template(FILE *out, const char *text, const char *prefix)
{
    for (; *text; text++)
        if (*text == '@')
            fputs(prefix, out);
        else
            fputc(*text, out);
}

void write_string(FILE *out, const char *text, bool for_c)
{
    fputc('"', out);
    for (; *text; text++)
        if (*text == '\n')
            fputs("\\n", out);
        else if (*text == '"' || *text == '\\' ||
                 (*text == '?' && for_c)) /* ?? starts a trigraph */
            fprintf(out, "\\%c", *text);
        else
            fputc(*text, out);
    fputc('"', out);
}

/* Nothing in the text may end the comment, start another, or splice its line. */
static void write_commented(FILE *out, const char *text)
{
    for (; *text; text++)
        if (*text == '\n')
            fputs("\n *         ", out);
        else
            fputc(strchr("*?\\", *text) ? '_' : *text, out);
}

/* NULL if the curve is unprobed, or its arithmetic is IEEE's. */
static const char *departure_of(const tolcal_profile *profile, size_t i, char text[FOUND_TEXT_SIZE])
{
    const device_curve *const d = device_curve_in(profile, i);
    if (!d)
        return NULL;
    const tolcal_op op = (tolcal_op)tolcal_word_find(&tolcal_ops, d->curve.op);
    return describe_found(op, dtype_of_curve(&d->curve), acc_of(&d->curve), &d->found, text);
}

void write_departures(FILE *out, const tolcal_profile *profile, const char *before,
                      const char *after)
{
    char last[FOUND_TEXT_SIZE] = ""; /* the curves of one op and type are neighbours */
    for (size_t i = 0; i < profile->curve_count; i++) {
        char text[FOUND_TEXT_SIZE];
        if (!departure_of(profile, i, text) || !strcmp(text, last))
            continue;
        fprintf(out, "%s%s%s", before, text, after);
        memcpy(last, text, sizeof last);
    }
}

void write_banner(FILE *out, const tolcal_profile *profile, const char *what)
{
    fprintf(out, "/* %s, from the tolcal profile \"", what);
    write_commented(out, profile->name);
    fputs("\".\n * Generated by `tolcal emit` from that profile's curves.csv. Do not edit.\n * "
          "SPDX-License-Identifier: MIT\n *\n * Origin: ",
          out);
    write_commented(out, profile->origin);
    fputc('\n', out);
    write_departures(out, profile, " * On this device ", ".\n");
}

static bool check_prefix(const char *prefix)
{
    bool ok = isalpha((unsigned char)*prefix);
    for (const char *c = prefix; *c; c++)
        ok = ok && (isalnum((unsigned char)*c) || *c == '_');
    if (!ok)
        return fail("the prefix '%.40s' is not a C identifier", prefix);
    if (!strcmp(prefix, "tolcal") || !strcmp(prefix, "tolcal_find"))
        return fail("%s_profile is a name in tolcal.h; choose another name or --prefix", prefix);
    return true;
}

bool emit_profile(const tolcal_profile *profile, int format, const char *prefix, const char *path)
{
    char *const own_prefix = text_of("tolcal_%s", profile->name);
    for (char *c = own_prefix; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? *c : '_');
    prefix = prefix ? prefix : own_prefix;
    new_file file;
    const bool ok =
        check_prefix(prefix) && begin_file(path, &file) &&
        finish_files(&file, 1, output_formats[format].write(file.stream, profile, prefix));
    free(own_prefix);
    return ok;
}
