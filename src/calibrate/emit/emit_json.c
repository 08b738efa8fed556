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

static void write_table(FILE *out, const tolerance_table *table)
{
    const tolcal_spec *const s = &table->spec;
    fprintf(out, "    {\"op\": \"%s\", \"dtype\": \"%s\", ", op_name(s->op), dtype_name(s->dtype));
    if (!is_pointwise(s->op))
        fprintf(out, "\"order\": \"%s\", ", order_name(s->order));
    fprintf(out, "\"default\": %s, ", table->is_default ? "true" : "false");
    write_arithmetic(out, s);
    fputs("\"rows\": [", out);
    for (int i = 0; i < table->count; i++) {
        const tolcal_tolerance *const row = &table->rows[i];
        fprintf(out, "%s\n      {\"n\": %" PRId64 ", ", i ? "," : "", INT64_C(1) << i);
        fprintf(out, "\"rms\": %.2e, \"largest\": %.2e, ", row->rms, row->typical_max);
        fprintf(out, "\"atol\": %.6e, \"rtol\": %.6e, \"basis\": \"%s\"}", row->atol, row->rtol,
                basis_of(row));
    }
    fputs("]}", out);
}

bool emit_json(FILE *out, const tolcal_profile *profile, const char *prefix)
{
    tolerance_table table;
    (void)prefix;
    fputs("{\n  \"version\": 1,\n  \"profile\": ", out);
    write_string(out, profile->name, false);
    fputs(",\n  \"origin\": ", out);
    write_string(out, profile->origin, false);
    fputs(",\n  \"outputs\": 1000000,\n  \"false_alarm\": 1e-06,\n  \"scale\": 1,\n  \"tables\": [",
          out);
    for (int cursor = 0, count = 0; next_table(profile, &cursor, &table); count++) {
        fputs(count ? ",\n" : "\n", out);
        write_table(out, &table);
    }
    fputs("\n  ]\n}\n", out);
    return true;
}
