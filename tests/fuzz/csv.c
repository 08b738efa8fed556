/* Any bytes as a plan, as measurements and as curves. What is accepted is then put to use. */
#include "calibrate/emit/emit.h"
#include "calibrate/emit/page.h"
#include "calibrate/fit/fit.h"
#include "calibrate/measure/plan.h"
#include "calibrate/measure/settle.h"
#include "calibrate/store/stored.h"
#include "calibrate/verify/drift.h"
#include "fuzz.h"

static void as_plan(const file_view *file)
{
    case_list cases = {0};
    backend cpu;
    if (read_plan(file, (plan_choice){.mode = MODE_SHORT}, &cases) && open_backend("cpu", 0, &cpu))
        settle_plan(&cpu, &cases, false);
    free(cases.items);
}

/* Whatever the weights, a tolerance is a number. */
static void use_curves(FILE *sink, const curve_list *curves, const measurement_list *measurements)
{
    tolcal_profile *const profile = make_profile("fuzzed", curves);
    const table_list tables = list_tables(profile, &(selection){0});
    for (int64_t i = 0; i < tables.count; i++) {
        const tolerance_table *const table = &tables.items[i];
        tolcal_tolerance t;
        for (int row = 0; row < row_count(table); row++)
            require(!answer_row(table, row, &t) || (t.atol >= 0 && t.rtol >= 0));
        if (is_pointwise(table->spec.op))
            free(list_intervals(table, table->out).items);
    }
    free(tables.items);
    print_curves(sink, curves);
    write_page(sink, profile, measurements, curves);
    if (measurements->count)
        print_drift(sink, measurements, profile, measurements, true);
    free(profile);
}

static void in_the_library(const file_view *file)
{
    char message[TOLCAL_MESSAGE_SIZE];
    tolcal_profile *profile = NULL;
    tolcal_tolerance t;
    if (tolcal_read_profile("fuzzed", file->bytes, file->size, &profile, message))
        return;
    require(tolcal_query(&(tolcal_spec){.n = 1000, .profile = profile}, &t) || t.atol >= 0);
    tolcal_profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *sink;
    const file_view file = {"fuzzed", (const char *)data, size};
    measurement_list measurements = {0};
    curve_list curves = {0};
    sink = sink ? sink : fopen("/dev/null", "w");
    as_plan(&file);
    in_the_library(&file);
    if (parse_measurements(&file, &measurements)) {
        print_measurements(sink, &measurements);
        if (fit_curves(&measurements, sink, &curves))
            use_curves(sink, &curves, &measurements);
    } else if (parse_curves(&file, &curves)) {
        use_curves(sink, &curves, &(measurement_list){0});
    }
    free_measurements(&measurements);
    free(curves.items);
    return 0;
}
