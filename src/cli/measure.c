/* tolcal measure */
#include "calibrate/measure/plan.h"
#include "calibrate/measure/settle.h"
#include "calibrate/store/stored.h"
#include "cli/commands.h"
#include "cli/running.h"

#define MAX_SHARDS 100000

/* In the order of a plan's columns, from PLAN_OP. */
static const flag flags[] = {
    {"op", "OPS", "what to compute (sum)", &tolcal_ops, 0},
    {"dtype", "TYPES", "the inputs' type (f32)", &tolcal_dtypes, 0},
    {"order", "ORDERS", "of the additions (parallel; serial for dot)", &tolcal_orders, 0},
    {"sizes", "SIZES", "values of n; A..B is A and its doublings (4..2^21)", NULL, 0},
    {"trials", "N", "at each size (100000, within 2^26 terms)", NULL, 0},
    {"unit", "UNITS", "the arithmetic (fma)", &tolcal_units, 0},
    {"acc", "TYPES", "the accumulator (f32; f64 for f64)", &tolcal_dtypes, 0},
    {"data", "DATA", "the inputs' distribution (randn)", &data_words, 0},
    {"layout", "LAYOUTS", "of the operands (rows)", &layout_words, 0},
    {"terms", "N", "caps n * trials at each size", NULL, 0},
    {"shard", "I/N", "measure only the I-th of N parts, from 1; `tolcal merge` joins them", NULL,
     0},
    {"into", "DIR", "where measurements.csv goes; an older one is replaced", NULL, 0},
    {0},
};

static bool read_cases(arguments *args, measuring *m, case_list *plan)
{
    const char *cells[PLAN_COLUMNS] = {""};
    bool any = false;
    for (int i = PLAN_OP; i < PLAN_COLUMNS; i++) {
        cells[i] = text_flag(args, flags[i - PLAN_OP].name, "");
        any |= *cells[i] != '\0';
    }
    if (!any)
        return read_chosen_plan(args, m, plan);
    if (has_flag(args, "plan") || word_flag(args, "mode", MODE_DEEP) != MODE_DEEP)
        return fail(
            "name the cases either with --plan and --mode or with flags such as --op, not both");
    m->choose_units = !*cells[PLAN_UNIT];
    if (!*cells[PLAN_SIZES] && !tolcal_is_own_name(cells[PLAN_OP])) /* which has sizes of its own */
        cells[PLAN_SIZES] = "4..2^21";
    if (!*cells[PLAN_TRIALS] && !*cells[PLAN_TERMS])
        cells[PLAN_TERMS] = "2^26";
    if (!*cells[PLAN_TRIALS])
        cells[PLAN_TRIALS] = "100000";
    const plan_choice choice = {
        MODE_SHORT, .has_own_ops = framework_file(text_flag(args, "backend", "")) != NULL};
    if (!expand_plan_row(NULL, cells, choice, plan))
        return false;
    apply_exhaustive(args, plan);
    return true;
}

static bool read_shard(const char *text, measuring *m)
{
    const char *const slash = strchr(text, '/');
    char index[ITEM_SIZE];
    int64_t shard = 0;
    int64_t shards = 0;
    if (!slash)
        return fail("--shard is '%.40s'; write it as I/N, such as 1/4", text);
    snprintf(index, sizeof index, "%.*s", (int)(slash - text), text);
    if (!parse_count(NULL, "the N of --shard I/N", slash + 1, 1, MAX_SHARDS, &shards) ||
        !parse_count(NULL, "the I of --shard I/N", index, 1, shards, &shard))
        return false;
    m->shard = (int)shard;
    m->shards = (int)shards;
    return true;
}

static int measure(arguments *args)
{
    const bool dry_run = has_flag(args, "dry-run");
    measuring m = {.folder = text_flag(args, "into", NULL)};
    case_list plan = {0};
    backend b = {0};
    bool ok = (m.folder || dry_run || fail("measure needs --into DIR")) &&
              read_shard(text_flag(args, "shard", "1/1"), &m) && read_cases(args, &m, &plan) &&
              start_sampler(args, "auto", 1, &b, &m.sampler) && settle_plan(&b, &plan, dry_run);
    if (ok && dry_run)
        print_plan(&plan);
    else
        ok = ok && measure_and_time(&m, &plan) && store_tables(m.folder, &m.results, NULL);
    int status = ok ? EXIT_FINE : EXIT_TROUBLE;
    for (int64_t i = 0; ok && i < m.results.count; i++)
        if (m.results.items[i].c.refusal)
            status = EXIT_DIFFERENT;
    finish_measuring(&m, ok);
    close_backend(&b);
    free(plan.items);
    return status;
}

const command measure_command = {
    .name = "measure",
    .operands = "",
    .summary = "measure rounding errors",
    .details = "Runs kernels against a reference in higher precision, and writes "
               "DIR/measurements.csv. The cases come from a plan, or from flags, each of which "
               "may list alternatives with commas. The seed defaults to 1.\n"
               "A run that is interrupted leaves the old file alone, and the same command resumes "
               "it.\nExits 1 if an op is broken. It is then refused, and the others are measured.",
    .flags = {flags, plan_flags, backend_flags},
    .run = measure,
};
