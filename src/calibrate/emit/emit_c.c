/* A profile as a C header that stands alone. */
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
    " *     struct tolcal_key key = {.op = \"matmul\", .dtype = \"f16\", .out = \"f32\", .n = "
    "4096};\n"
    " *     struct tolcal_limit limit = @_find(&key);\n"
    " *     tolcal_within(limit, actual, expected)    on the host, or in a CUDA kernel\n"
    " *\n"
    " * struct tolcal_key explains each field. If there is no table for a key, nothing passes.\n"
    " * @_limit() and @_lookup() are for a result that is stored in the\n"
    " * inputs' type. The second gives the rows below, for a scale of 1. Their atol must not be\n"
    " * scaled down: part of it is for underflow.\n";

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

/* So are these two, which repeat the rest of core/profile.h. */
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

static const char scope_types[] = "\n#ifndef TOLCAL_PROFILE_V3\n"
                                  "#define TOLCAL_PROFILE_V3\n"
                                  "struct tolcal_scope_v3 {\n"
                                  "    int member;\n"
                                  "    double low, high;\n"
                                  "    double absolute, absolute_power;\n"
                                  "    double row_length;\n"
                                  "    const char *remark;\n"
                                  "};\n"
                                  "\n"
                                  "struct tolcal_curve_v3 {\n"
                                  "    struct tolcal_curve_v2 device;\n"
                                  "    struct tolcal_scope_v3 scope;\n"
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
    for (int i = 0; i < row_count(table); i++) {
        tolcal_tolerance answer;
        const tolcal_tolerance *const row = &answer;
        answer_row(table, i, &answer);
        fprintf(out, "    {%13" PRId64 ", %.2e, %.2e, %.6e, %.6e},", INT64_C(1) << i, row->rms,
                row->typical_max, row->atol, row->rtol);
        if (strcmp(basis, basis_of(row)) != 0) {
            basis = basis_of(row);
            fprintf(out, " /* %s%s */", basis, i + 1 < row_count(table) ? " from here" : "");
        }
        fputc('\n', out);
    }
    fputs("};\n", out);
}

/* PREFIX_lookup() takes neither a unit nor a range, and has an answer at every size. */
static bool has_plain_rows(const tolerance_table *table)
{
    tolcal_tolerance unused;
    return !table->spec.unit && !is_fused(table->spec.op) && answer_row(table, 0, &unused);
}

static void write_tables(FILE *out, const emission *e)
{
    const char *const prefix = e->prefix;
    for (int64_t i = 0; i < e->tables.count; i++)
        if (has_plain_rows(&e->tables.items[i]))
            write_rows(out, prefix, &e->tables.items[i]);
    fprintf(out, "\nstatic const struct tolcal_table_v1 %s_tables[] = {\n", prefix);
    for (int64_t i = 0; i < e->tables.count; i++) {
        const tolcal_spec *const s = &e->tables.items[i].spec;
        if (!has_plain_rows(&e->tables.items[i]))
            continue;
        fprintf(out, "    {\"%s\", \"%s\", ", op_name(s->op), dtype_name(s->dtype));
        if (is_pointwise(s->op))
            fputs("NULL, 1, ", out);
        else
            fprintf(out, "\"%s\", %d, ", order_name(s->order), TABLE_ROWS);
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

static void write_scope(FILE *out, const curve_scope *s)
{
    fprintf(out, "     {%d, %.17g, %.17g, %.6g, %.3g, %.0f, ", s->member, s->low, s->high,
            s->absolute, s->absolute_power, s->row_length);
    write_string(out, s->remark, true);
    fputs("}},\n", out);
}

static void write_curve(FILE *out, const tolcal_profile *profile, size_t i)
{
    const curve *const c = curve_in(profile, i);
    const curve_scope scope = scope_in(profile, i);
    fprintf(out, "    %.*s", profile->version, "{{{");
    fprintf(out, "\"%s\", \"%s\", \"%s\", \"%s\", \"%s\", \"%s\", %d, %.0f, %.0f, %.4g,\n", c->op,
            c->dtype, c->acc, c->order, c->unit, c->kind, c->modelled, c->n_min, c->n_max,
            c->typical);
    write_weights(out, c->rms, ",");
    write_weights(out, c->knee, ",");
    write_weights(out, c->slope, "},");
    if (profile->version >= 2)
        write_arithmetic(out, (const device_curve *)c);
    if (profile->version >= 3)
        write_scope(out, &scope);
}

/* A type's answers also rest on the curves of its accumulator's type, and of any type that stands
 * in for it. Refusals stay, or those ops would be borrowed; and so does a curve of each member of a
 * fleet, or that member would be forgotten. */
static bool is_kept(const emission *e, size_t i)
{
    const curve *const c = curve_in(e->profile, i);
    const int member = scope_in(e->profile, i).member;
    if (kind_of_curve(c) == CURVE_REFUSED ||
        (member && (i == 0 || member != scope_in(e->profile, i - 1).member)))
        return true;
    bool is_needed = is_listed(&e->asked.dtypes, c->dtype);
    for (const tolerance_table *t = e->tables.items; t && t < e->tables.items + e->tables.count;
         t++)
        is_needed |= dtype_of_curve(c) == t->acc ||
                     dtype_of_curve(c) == tolcal_dtype_table[t->spec.dtype].multiplied_as;
    return is_needed && is_listed(&e->asked.ops, c->op);
}

static void write_curves(FILE *out, const emission *e)
{
    const tolcal_profile *const profile = e->profile;
    if (profile->version >= 2)
        fputs(device_types, out);
    if (profile->version >= 3)
        fputs(scope_types, out);
    fprintf(out,
            "\n/* For libtolcal: set spec.profile = &%s_profile. */\nstatic const struct "
            "tolcal_curve_v%d %s_curves[] = {\n",
            e->prefix, profile->version, e->prefix);
    size_t count = 0;
    for (size_t i = 0; i < profile->curve_count; i++)
        if (is_kept(e, i)) {
            write_curve(out, profile, i);
            count++;
        }
    fprintf(out, "};\n\nstatic const struct tolcal_profile %s_profile = {\n    %d, ", e->prefix,
            profile->version);
    write_string(out, profile->name, true);
    fputs(",\n    ", out);
    char origin[4096]; /* the longest literal that C99 promises to take */
    snprintf(origin, sizeof origin, "%s", profile->origin);
    write_string(out, origin, true);
    fprintf(out, ",\n    %zu, %s_curves};\n", count, e->prefix);
}

static void write_fused_inputs(FILE *out, const emission *e)
{
    for (size_t i = 0; i < e->profile->curve_count; i++) {
        const curve *const c = curve_in(e->profile, i);
        if (kind_of_curve(c) != CURVE_FUSED || !is_kept(e, i))
            continue;
        fprintf(out, " * The table for %s %s is for ", c->dtype, c->op);
        write_commented(out, scope_in(e->profile, i).remark);
        fputs(".\n", out);
    }
}

bool emit_c(FILE *out, const emission *e)
{
    write_banner(out, e, "Tolerance tables");
    write_fused_inputs(out, e);
    write_template(out, usage, e->prefix);
    fputs(" */\n", out);
    write_guard(out, e->prefix, "tables_h");
    fputs(shared_types, out);
    write_tables(out, e);
    write_template(out, lookup, e->prefix);
    write_limits(out, e);
    write_curves(out, e);
    fputs("\n#endif\n", out);
    return true;
}
