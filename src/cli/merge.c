/* tolcal merge */
#include "calibrate/store/merge.h"
#include "calibrate/fit/calibration.h"
#include "calibrate/store/whole.h"
#include "cli/commands.h"

static bool join_shards(const arguments *args, const char *into)
{
    measurement_list *const shards = allocate(args->operand_count, sizeof *shards);
    measurement_list whole = {0};
    bool ok = true;
    for (int i = 0; ok && i < args->operand_count; i++)
        ok = read_measurements_in(args->operands[i], &shards[i]);
    ok = ok && merge_shards(shards, args->operands, args->operand_count, &whole) &&
         check_whole(args->operands[0], &whole) && store_tables(into, &whole, NULL);
    for (int i = 0; i < args->operand_count; i++)
        free_measurements(&shards[i]);
    free(shards);
    free_measurements(&whole);
    return ok;
}

static bool add_run(const calibration *run, const char *name, measurement_list *measurements,
                    curve_list *curves)
{
    const measurement *const first = run->measurements.items;
    for (int64_t i = 0; i < measurements->count; i++)
        if (measurements->items[i].plan == first->plan &&
            !compare_origins(&measurements->items[i].origin, &first->origin))
            return fail("%s repeats a run that is already in the envelope", name);
    if (first->shards > 1)
        return fail("%s is a shard; merge its run first", name);
    for (int64_t i = 0; i < run->measurements.count; i++)
        add_measurement(measurements, &run->measurements.items[i]);
    for (int64_t i = 0; i < run->curves.count; i++)
        *APPEND(curves) = run->curves.items[i];
    return true;
}

/* A query asks each member of a fleet in turn, so the union is the envelope. */
static bool make_envelope(const arguments *args, const char *into)
{
    measurement_list measurements = {0};
    curve_list curves = {0};
    bool ok = true;
    for (int i = 0; ok && i < args->operand_count; i++) {
        calibration run;
        ok = load_calibration(args->operands[i], &run) &&
             add_run(&run, args->operands[i], &measurements, &curves);
        free_calibration(&run);
    }
    if (args->operand_count > 1)
        number_members(&curves);
    ok = ok && store_tables(into, &measurements, &curves);
    free_measurements(&measurements);
    free(curves.items);
    return ok;
}

static int merge(arguments *args)
{
    const char *const into = text_flag(args, "into", NULL);
    if (!into)
        note("merge needs --into DIR");
    return into && (has_flag(args, "envelope") ? make_envelope(args, into)
                                               : join_shards(args, into))
               ? EXIT_FINE
               : EXIT_TROUBLE;
}

static const flag flags[] = {
    {"into", "DIR", "where the result goes", NULL, 0},
    {"envelope", NULL, "the folders are whole runs; make one profile that covers them all", NULL,
     0},
    {0},
};

const command merge_command = {
    .name = "merge",
    .operands = "DIR...",
    .fewest = 1,
    .most = INT32_MAX,
    .summary = "join the shards of a run, or the profiles of a fleet",
    .details = "Joins the shards of one run into exactly the measurements that the single run "
               "gives. Missing, repeated and foreign shards are refused.\n"
               "With --envelope it writes measurements and curves whose tolerances are at least "
               "those of every folder.",
    .flags = {flags},
    .run = merge,
};
