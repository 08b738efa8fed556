/* A header's limits: atol in its two parts, so that it is right at any scale. */
#include "calibrate/emit/emit_limits.h"

#define VARIANTS 4 /* a peer or not, and zero-mean data or not */
/* At which the library is asked, since not every curve rises throughout. */
#define SIZES_IN_ROW 16
#define DIGITS_KEPT 3

/* Permanent, since two headers made by different releases may meet in one file. */
static const char shared_types[] =
    "\n"
    "#ifndef TOLCAL_LIMIT_V2\n"
    "#define TOLCAL_LIMIT_V2\n"
    "#ifdef __CUDACC__\n"
    "#define TOLCAL_ANYWHERE static inline __host__ __device__\n"
    "#else\n"
    "#define TOLCAL_ANYWHERE static inline\n"
    "#endif\n"
    "\n"
    "/* What a limit rests on. With none, there is no such table, and nothing passes. */\n"
    "enum {\n"
    "    TOLCAL_BASIS_NONE, TOLCAL_BASIS_MEASURED, TOLCAL_BASIS_MODELLED,\n"
    "    TOLCAL_BASIS_EXTRAPOLATED, TOLCAL_BASIS_WORST_CASE\n"
    "};\n"
    "\n"
    "/* The reference is another kernel in the same types; the terms have mean zero. */\n"
    "enum { TOLCAL_VS_PEER = 1, TOLCAL_ZERO_MEAN = 2 };\n"
    "\n"
    "struct tolcal_limit {\n"
    "    double atol, rtol;\n"
    "    int basis;\n"
    "};\n"
    "\n"
    "/* Through a volatile, since -ffast-math takes every number for finite. */\n"
    "TOLCAL_ANYWHERE unsigned long long tolcal_bits_of(double x)\n"
    "{\n"
    "    unsigned long long bits;\n"
    "    memcpy(&bits, &x, sizeof bits);\n"
    "    const volatile unsigned long long kept = bits;\n"
    "    return kept;\n"
    "}\n"
    "\n"
    "/* A NaN never passes, and an infinity only against the same one. */\n"
    "TOLCAL_ANYWHERE int tolcal_within(struct tolcal_limit limit, double actual, double expected)\n"
    "{\n"
    "    const unsigned long long a = tolcal_bits_of(actual), e = tolcal_bits_of(expected);\n"
    "    const unsigned long long infinity = 0x7ffULL << 52;\n"
    "    if ((a & infinity) == infinity || (e & infinity) == infinity)\n"
    "        return limit.basis && a == e && a << 1 == infinity << 1;\n"
    "    const double error = actual > expected ? actual - expected : expected - actual;\n"
    "    const double allowed = limit.atol + limit.rtol * (expected < 0 ? -expected : expected);\n"
    "    return limit.basis && error <= allowed && error <= DBL_MAX;\n"
    "}\n"
    "\n"
    "struct tolcal_entry_v2 {\n"
    "    double per_scale, floor, rtol; /* atol = per_scale * scale + floor */\n"
    "    int basis;\n"
    "};\n"
    "\n"
    "struct tolcal_table_v2 {\n"
    "    const char *op, *dtype, *order, *unit; /* no order: pointwise. No unit: the default */\n"
    "    const struct tolcal_entry_v2 (*rows)[4]; /* by log2 n, and then by the flags */\n"
    "};\n"
    "#endif\n"
    "\n"
    "/* A basis too: the profile lacks a curve, so the limit is portable's, not its device's. */\n"
    "#ifndef TOLCAL_BASIS_BORROWED\n"
    "#define TOLCAL_BASIS_BORROWED 5\n"
    "#endif\n";

static const char functions[] =
    "\n"
    "/* For n terms of RMS `scale`, on a unit such as \"cdna3\"; NULL is the default one. */\n"
    "static inline struct tolcal_limit @_limit_on(\n"
    "    const char *unit, const char *op, const char *dtype, const char *order, long long n,\n"
    "    double scale, int flags)\n"
    "{\n"
    "    struct tolcal_limit limit = {0, 0, TOLCAL_BASIS_NONE};\n"
    "    int row = 0;\n"
    "    while (row <= 40 && (1LL << row) < n)\n"
    "        row++;\n"
    "    if (n < 0 || row > 40 || !(scale >= 0 && scale <= DBL_MAX) || flags < 0 || flags > 3)\n"
    "        return limit;\n"
    "    if (!order)\n"
    "        order = @_default_order(op, dtype);\n"
    "    for (const struct tolcal_table_v2 *t = @_limits; t->op; t++) {\n"
    "        if (strcmp(t->op, op) != 0 || strcmp(t->dtype, dtype) != 0 ||\n"
    "            (t->order && (!order || strcmp(t->order, order) != 0)) ||\n"
    "            strcmp(t->unit ? t->unit : \"\", unit ? unit : \"\") != 0)\n"
    "            continue;\n"
    "        const struct tolcal_entry_v2 *entry = &t->rows[t->order ? row : 0][flags];\n"
    "        limit.atol = entry->per_scale * scale + entry->floor;\n"
    "        limit.rtol = entry->rtol;\n"
    "        limit.basis = entry->basis;\n"
    "    }\n"
    "    return limit;\n"
    "}\n"
    "\n"
    "static inline struct tolcal_limit @_limit(\n"
    "    const char *op, const char *dtype, const char *order, long long n, double scale, int "
    "flags)\n"
    "{\n"
    "    return @_limit_on(NULL, op, dtype, order, n, scale, flags);\n"
    "}\n";

static double rounded_up(double x)
{
    if (x < 1e-300 || !isfinite(x))
        return x > 0 ? fmin(fmax(x, 1e-300), 1e300) : 0;
    const double unit = pow(10, floor(log10(x)) - (DIGITS_KEPT - 1));
    return (floor(x / unit) + 1) * unit;
}

static void write_entry(FILE *out, const error_model *model, int row)
{
    const int64_t last = INT64_C(1) << row;
    const int64_t first = last / 2 + 1;
    error_bound most = tolcal_model_at(model, last);
    for (int i = 0; i < SIZES_IN_ROW && first < last; i++) {
        const error_bound b = tolcal_model_at(model, first + (last - first) * i / SIZES_IN_ROW);
        most.per_scale = fmax(most.per_scale, b.per_scale);
        most.fixed = fmax(most.fixed, b.fixed);
        most.rtol = fmax(most.rtol, b.rtol);
    }
    fprintf(out, "{%.3g, %.3g, %.3g, %d}", rounded_up(most.per_scale), rounded_up(most.fixed),
            rounded_up(most.rtol), (int)basis_in(most.notes));
}

static void write_name(FILE *out, const char *prefix, const tolcal_spec *s)
{
    fprintf(out, "%s_%s_%s_%s_limits", prefix, op_name(s->op), dtype_name(s->dtype),
            s->unit ? unit_name(s->unit) : order_name(s->order));
}

static void write_rows(FILE *out, const char *prefix, const tolerance_table *table)
{
    error_model models[VARIANTS];
    char unused[TOLCAL_MESSAGE_SIZE]; /* next_table() has had its answers */
    for (int flags = 0; flags < VARIANTS; flags++) {
        tolcal_spec s = table->spec;
        s.reference = flags & 1 ? TOLCAL_PEER : TOLCAL_REFERENCE_DEFAULT;
        s.signs = flags & 2 ? TOLCAL_MIXED_SIGNS : TOLCAL_ANY_SIGNS;
        tolcal_model_init(&models[flags], &s, fallback_for(s.profile), unused);
    }
    fputs("\nstatic const struct tolcal_entry_v2 ", out);
    write_name(out, prefix, &table->spec);
    fputs("[][4] = {\n", out);
    for (int row = 0; row < table->count; row++) {
        for (int flags = 0; flags < VARIANTS; flags++) {
            fputs(flags ? ", " : "    {", out);
            write_entry(out, &models[flags], row);
        }
        fputs("},\n", out);
    }
    fputs("};\n", out);
}

static void write_word(FILE *out, const char *word)
{
    fprintf(out, word ? "\"%s\", " : "%s, ", word ? word : "NULL");
}

static void write_default_orders(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    tolerance_table table;
    fprintf(out,
            "\n/* The order of the profile's own device, or else the usual one; NULL if it has no "
            "such table. */\n"
            "static inline const char *%s_default_order(const char *op, const char *dtype)\n{\n"
            "    static const char *const orders[][3] = {\n",
            prefix);
    for (int cursor = 0; next_table(profile, &cursor, &table);) {
        const tolcal_spec *const s = &table.spec;
        if (table.is_default && !is_pointwise(s->op))
            fprintf(out, "        {\"%s\", \"%s\", \"%s\"},\n", op_name(s->op),
                    dtype_name(s->dtype), order_name(s->order));
    }
    fputs("        {NULL, NULL, NULL}};\n"
          "    int i = 0;\n"
          "    while (orders[i][0] && (strcmp(orders[i][0], op) != 0 || strcmp(orders[i][1], "
          "dtype) != 0))\n"
          "        i++;\n"
          "    return orders[i][2];\n"
          "}\n",
          out);
}

void write_limits(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    tolerance_table table;
    fputs(shared_types, out);
    for (int cursor = 0; next_table_of_any_unit(profile, &cursor, &table);)
        write_rows(out, prefix, &table);
    fprintf(out, "\nstatic const struct tolcal_table_v2 %s_limits[] = {\n", prefix);
    for (int cursor = 0; next_table_of_any_unit(profile, &cursor, &table);) {
        const tolcal_spec *const s = &table.spec;
        fputs("    {", out);
        write_word(out, op_name(s->op));
        write_word(out, dtype_name(s->dtype));
        write_word(out, is_pointwise(s->op) ? NULL : order_name(s->order));
        write_word(out, unit_name(s->unit));
        write_name(out, prefix, s);
        fputs("},\n", out);
    }
    fputs("    {NULL, NULL, NULL, NULL, NULL},\n};\n", out);
    write_default_orders(out, profile, prefix);
    write_template(out, functions, prefix);
}
