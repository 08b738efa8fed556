/* A profile's tables as JSON, for tests in other languages. */
#include <inttypes.h>

#include "calibrate/emit/emit.h"
#include "calibrate/store/found.h"

/* That of the profile's own device, if it answers. */
static void write_arithmetic(FILE *out, const tolcal_spec *spec)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (tolcal_model_init(&model, spec, NULL, unused) || !is_probed(&model.cores.found))
        return;
    fputs("\"arithmetic\": {", out);
    write_found_json(out, &model.cores.found);
    fputs("}, ", out);
}

static void write_rows(FILE *out, const tolerance_table *table)
{
    fputs("\"rows\": [", out);
    for (int i = 0, count = 0; i < row_count(table); i++) {
        tolcal_tolerance row;
        if (!answer_row(table, i, &row))
            continue;
        fprintf(out, "%s\n      {\"n\": %" PRId64 ", ", count++ ? "," : "", INT64_C(1) << i);
        fprintf(out, "\"rms\": %.2e, \"largest\": %.2e, ", row.rms, row.typical_max);
        fprintf(out, "\"atol\": %.6e, \"rtol\": %.6e, \"basis\": \"%s\"}", row.atol, row.rtol,
                basis_of(&row));
    }
    fputc(']', out);
}

static void write_ranges(FILE *out, const tolerance_table *table)
{
    const interval_list list = list_intervals(table, table->out);
    fputs(", \"ranges\": [", out);
    for (const interval *each = list.items; each < list.items + list.count; each++) {
        fprintf(out, "%s\n      {\"low\": %.17g, \"high\": %.17g, ", each > list.items ? "," : "",
                each->low, each->high);
        if (each->is_usable)
            fprintf(out, "\"usable\": true, \"atol\": %.6e, \"rtol\": %.6e}", each->answer.atol,
                    each->answer.rtol);
        else
            fputs("\"usable\": false}", out);
    }
    fputc(']', out);
    free(list.items);
}

static void write_inputs(FILE *out, const tolcal_spec *s)
{
    for (size_t i = 0; i < s->profile->curve_count; i++) {
        const curve *const c = curve_in(s->profile, i);
        if (kind_of_curve(c) == CURVE_FUSED && !strcmp(c->op, spec_op_name(s)) &&
            dtype_of_curve(c) == s->dtype) {
            fputs("\"inputs\": ", out);
            write_string(out, scope_in(s->profile, i).remark, false);
            fputs(", ", out);
            return;
        }
    }
}

static void write_table(FILE *out, const tolerance_table *table)
{
    const tolcal_spec *const s = &table->spec;
    fprintf(out, "    {\"op\": \"%s\", \"dtype\": \"%s\", \"out\": \"%s\", ", spec_op_name(s),
            dtype_name(s->dtype), dtype_name(table->out));
    if (is_reduction(s->op))
        fprintf(out, "\"order\": \"%s\", ", order_name(s->order));
    fprintf(out, "\"default\": %s, ", table->has_default_order ? "true" : "false");
    write_arithmetic(out, s);
    write_inputs(out, s);
    write_rows(out, table);
    if (is_function(s->op))
        write_ranges(out, table);
    fputc('}', out);
}

static void write_refusals(FILE *out, const tolcal_profile *profile)
{
    int count = 0;
    fputs("  \"refused\": [", out);
    for (size_t i = 0; i < profile->curve_count; i++) {
        const curve *const c = curve_in(profile, i);
        if (kind_of_curve(c) != CURVE_REFUSED)
            continue;
        fprintf(out, "%s\n    {\"op\": \"%s\", \"dtype\": \"%s\", \"why\": ", count++ ? "," : "",
                c->op, c->dtype);
        write_string(out, scope_in(profile, i).remark, false);
        fputc('}', out);
    }
    fputs("],\n", out);
}

bool emit_json(FILE *out, const emission *e)
{
    fputs("{\n  \"version\": 1,\n  \"profile\": ", out);
    write_string(out, e->profile->name, false);
    fputs(",\n  \"origin\": ", out);
    write_string(out, e->profile->origin, false);
    fputs(",\n  \"outputs\": 1000000,\n  \"false_alarm\": 1e-06,\n  \"scale\": 1,\n", out);
    write_refusals(out, e->profile);
    fputs("  \"tables\": [", out);
    for (int64_t i = 0; i < e->tables.count && !e->tables.items[i].spec.unit; i++) {
        fputs(i ? ",\n" : "\n", out);
        write_table(out, &e->tables.items[i]);
    }
    fputs("\n  ]\n}\n", out);
    return true;
}
