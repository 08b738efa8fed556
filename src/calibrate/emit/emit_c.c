/* A profile as a C header that stands alone. */
#include <ctype.h>
#include <inttypes.h>

#include "calibrate/emit/emit_limits.h"
#include "io/diag.h"

static const char usage[] =
    " *\n"
    " * An output passes when |actual - expected| <= atol + rtol * |expected|. A correct kernel "
    "fails\n"
    " * a check of a million outputs once in a million runs at most, given random inputs, an f32\n"
    " * accumulator and a wider reference (for f64: an f64 accumulator and an f64 reference).\n"
    " *\n"
    " *     struct tolcal_limit limit = @_limit(\"dot\", \"f16\", \"serial\", 4096, scale, 0);\n"
    " *     tolcal_within(limit, actual, expected)    on the host, or in a CUDA kernel\n"
    " *\n"
    " * The scale is the terms' RMS: for a dot, the product of its operands'. An order of NULL is\n"
    " * the one that @_default_order() gives. The last argument takes\n"
    " * TOLCAL_VS_PEER and TOLCAL_ZERO_MEAN. @_lookup() gives the rows for a scale of 1,\n"
    " * whose atol must not be scaled down: part of it is for underflow.\n"
    " */\n";

/* Permanent, since two headers made by different releases may meet in one file. The first part
 * repeats core/profile.h. */
static const char shared_types[] =
    "\n#include <float.h>\n"
    "#include <stddef.h>\n"
    "#include <string.h>\n"
    "\n"
    "#ifndef TOLCAL_PROFILE_V1\n"
    "#define TOLCAL_PROFILE_V1\n"
    "struct tolcal_curve_v1 {\n"
    "    const char *op, *dtype, *acc, *order, *unit, *kind;\n"
    "    int modelled;\n"
    "    double n_min, n_max, typical;\n"
    "    double rms[18], knee[18], slope[18];\n"
    "};\n"
    "\n"
    "struct tolcal_profile {\n"
    "    int version;\n"
    "    const char *name, *origin;\n"
    "    size_t curve_count;\n"
    "    const void *curves;\n"
    "};\n"
    "#endif\n"
    "\n"
    "#ifndef TOLCAL_TABLE_V1\n"
    "#define TOLCAL_TABLE_V1\n"
    "struct tolcal_row_v1 {\n"
    "    long long n;\n"
    "    double rms, largest; /* the measured error, smoothed: RMS and typical maximum */\n"
    "    double atol, rtol;\n"
    "};\n"
    "\n"
    "struct tolcal_table_v1 {\n"
    "    const char *op, *dtype, *order; /* a pointwise op has one row, and no order */\n"
    "    size_t row_count;\n"
    "    const struct tolcal_row_v1 *rows;\n"
    "};\n"
    "#endif\n";

/* So is this, which repeats the rest of core/profile.h. */
static const char device_types[] = "\n#ifndef TOLCAL_PROFILE_V2\n"
                                   "#define TOLCAL_PROFILE_V2\n"
                                   "struct tolcal_arithmetic_v2 {\n"
                                   "    int input_bits, input_rounding, term_bits;\n"
                                   "    int accumulator_bits, partial_bits, rounding, order;\n"
                                   "    int absolute_bits, flushes;\n"
                                   "};\n"
                                   "\n"
                                   "struct tolcal_curve_v2 {\n"
                                   "    struct tolcal_curve_v1 curve;\n"
                                   "    struct tolcal_arithmetic_v2 found;\n"
                                   "    int is_default;\n"
                                   "};\n"
                                   "#endif\n";

static const char lookup[] =
    "\n/* The first row for n terms or more. NULL if there is no such table, or n > 2^40. */\n"
    "static inline const struct tolcal_row_v1 *\n"
    "@_lookup(const char *op, const char *dtype, const char *order, long long n)\n"
    "{\n"
    "    for (const struct tolcal_table_v1 *table = @_tables; table->op; table++) {\n"
    "        if (strcmp(table->op, op) != 0 || strcmp(table->dtype, dtype) != 0)\n"
    "            continue;\n"
    "        if (!table->order)\n"
    "            return table->rows;\n"
    "        for (size_t i = 0; i < table->row_count && strcmp(table->order, order) == 0; i++)\n"
    "            if (table->rows[i].n >= n)\n"
    "                return &table->rows[i];\n"
    "    }\n"
    "    return NULL;\n"
    "}\n";

static void write_table_name(FILE *out, const char *prefix, const tolcal_spec *s)
{
    fprintf(out, "%s_%s_%s", prefix, op_name(s->op), dtype_name(s->dtype));
    if (!is_pointwise(s->op))
        fprintf(out, "_%s", order_name(s->order));
}

static void write_rows(FILE *out, const char *prefix, const tolerance_table *table)
{
    const char *basis = "";
    fputs("\nstatic const struct tolcal_row_v1 ", out);
    write_table_name(out, prefix, &table->spec);
    fputs("[] = {\n    /*          n  rms error   largest         atol         rtol */\n", out);
    for (int i = 0; i < table->count; i++) {
        const tolcal_tolerance *const row = &table->rows[i];
        fprintf(out, "    {%13" PRId64 ", %.2e, %.2e, %.6e, %.6e},", INT64_C(1) << i, row->rms,
                row->typical_max, row->atol, row->rtol);
        if (strcmp(basis, basis_of(row)) != 0) {
            basis = basis_of(row);
            fprintf(out, " /* %s%s */", basis, i + 1 < table->count ? " from here" : "");
        }
        fputc('\n', out);
    }
    fputs("};\n", out);
}

static void write_tables(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    tolerance_table table;
    for (int cursor = 0; next_table(profile, &cursor, &table);)
        write_rows(out, prefix, &table);
    fprintf(out, "\nstatic const struct tolcal_table_v1 %s_tables[] = {\n", prefix);
    for (int cursor = 0; next_table(profile, &cursor, &table);) {
        const tolcal_spec *const s = &table.spec;
        fprintf(out, "    {\"%s\", \"%s\", ", op_name(s->op), dtype_name(s->dtype));
        if (is_pointwise(s->op))
            fputs("NULL, 1, ", out);
        else
            fprintf(out, "\"%s\", %d, ", order_name(s->order), table.count);
        write_table_name(out, prefix, s);
        fputs("},\n", out);
    }
    fputs("    {NULL, NULL, NULL, 0, NULL},\n};\n", out);
}

static void write_weights(FILE *out, const double weights[TERM_COUNT], const char *end)
{
    int count = TERM_COUNT;
    while (count > 1 && weights[count - 1] == 0)
        count--;
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%.6g", i ? ", " : "     {", weights[i]);
    fprintf(out, "}%s\n", end);
}

static void write_arithmetic(FILE *out, const device_curve *c)
{
    for (int i = 0; i < ARITHMETIC_FIELDS; i++)
        fprintf(out, "%s%d", i ? ", " : "     {", field_value(&c->found, i));
    fprintf(out, "}, %d},\n", c->is_default);
}

static void write_curves(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    const bool has_arithmetic = profile->version > 1;
    if (has_arithmetic)
        fputs(device_types, out);
    fprintf(out,
            "\n/* For libtolcal: set spec.profile = &%s_profile. */\nstatic const struct "
            "tolcal_curve_v%d %s_curves[] = {\n",
            prefix, profile->version, prefix);
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        fputs(has_arithmetic ? "    {{" : "    {", out);
        fprintf(out, "\"%s\", \"%s\", \"%s\", \"%s\", \"%s\", \"%s\", %d, %.0f, %.0f, %.4g,\n",
                c->op, c->dtype, c->acc, c->order, c->unit, c->kind, c->modelled, c->n_min,
                c->n_max, c->typical);
        write_weights(out, c->rms, ",");
        write_weights(out, c->knee, ",");
        write_weights(out, c->slope, "},");
        if (has_arithmetic)
            write_arithmetic(out, (const device_curve *)profile->curves + i);
    }
    fprintf(out, "};\n\nstatic const struct tolcal_profile %s_profile = {\n    %d, ", prefix,
            profile->version);
    write_string(out, profile->name, true);
    fputs(",\n    ", out);
    char origin[4096]; /* the longest literal that C99 promises to take */
    snprintf(origin, sizeof origin, "%s", profile->origin);
    write_string(out, origin, true);
    fprintf(out, ",\n    %zu, %s_curves};\n", profile->curve_count, prefix);
}

bool emit_c(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    char *const guard = text_of("%s_TABLES_H", prefix);
    for (char *c = guard; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    write_banner(out, profile, "Tolerance tables");
    write_template(out, usage, prefix);
    fprintf(out, "#ifndef %s\n#define %s\n%s", guard, guard, shared_types);
    write_tables(out, profile, prefix);
    write_template(out, lookup, prefix);
    write_limits(out, profile, prefix);
    write_curves(out, profile, prefix);
    fputs("\n#endif\n", out);
    free(guard);
    return true;
}
