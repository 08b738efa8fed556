/* tolcal calibrate */
#include <ctype.h>
#include <glob.h>
#include <inttypes.h>

#include "calibrate/emit/emit.h"
#include "calibrate/fit/fit.h"
#include "calibrate/measure/settle.h"
#include "calibrate/store/stored.h"
#include "cli/commands.h"
#include "cli/running.h"

#define LONGEST_NAME 64

static bool check_name(const char *name)
{
    const size_t plain =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (name[plain] || strchr("-.", *name) || plain > LONGEST_NAME)
        return fail("--name '%.80s' must be up to %d letters, digits, _, - and ., and start with "
                    "neither - nor .",
                    name, LONGEST_NAME);
    return strcmp(name, "find") != 0 || fail("--name find would clash with tolcal_find_profile()");
}

/* A header's guard is its name in capitals, with _ for all but letters and digits. */
static bool share_a_guard(const char *name, const char *other, size_t other_length)
{
    for (size_t i = 0; i < other_length; i++) {
        const bool both_marks =
            !isalnum((unsigned char)name[i]) && !isalnum((unsigned char)other[i]);
        if (!name[i] ||
            (!both_marks && toupper((unsigned char)name[i]) != toupper((unsigned char)other[i])))
            return false;
    }
    return !name[other_length];
}

static bool check_against(const char *name, const char *other, size_t length)
{
    if (!share_a_guard(name, other, length) || !strncmp(name, other, length))
        return true;
    return fail("--name %s would clash with the profile %.*s, since their headers cannot share a "
                "file; use that name, or one that differs in more than case and punctuation",
                name, (int)length, other);
}

static bool check_name_is_free(const char *name)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"tables/", "/curves.csv"}, {"gen/tolcal_", ".h"}};
    bool ok = check_against(name, "portable", strlen("portable"));
    for (int i = 0; i < COUNT_OF(places); i++) {
        char *const pattern = text_of("%s*%s", places[i].before, places[i].after);
        glob_t found = {0};
        glob(pattern, 0, NULL, &found);
        for (size_t k = 0; ok && k < found.gl_pathc; k++) {
            const char *const other = found.gl_pathv[k] + strlen(places[i].before);
            ok = check_against(name, other, strlen(other) - strlen(places[i].after));
        }
        globfree(&found);
        free(pattern);
    }
    return ok;
}

/* Returns whether any is borrowed. */
static bool print_rows(const tolerance_table *table, const int *rows, int count)
{
    bool is_borrowed = false;
    for (int i = 0; i < count; i++) {
        tolcal_tolerance row;
        if (answer_row(table, rows[i], &row))
            printf("  %.1e / %.1e", row.atol, row.rtol);
        else
            printf("  %-17s", is_function(table->spec.op) ? "needs a range" : "none");
        is_borrowed |= basis_in(row.notes) == BASIS_BORROWED;
    }
    if (is_borrowed)
        fputs("  borrowed", stdout);
    return is_borrowed;
}

/* A few rows of each table; the header has them all. */
static void print_tables(const tolcal_profile *profile)
{
    static const int shown[] = {4, 8, 14, 20};
    const emission e = {.profile = profile};
    const table_list tables = list_tables(profile, &e.asked);
    bool any_borrowed = false;
    printf("atol / rtol for a million outputs of scale 1, at a false-alarm rate of 1e-6\n%-24s",
           "");
    for (int i = 0; i < COUNT_OF(shown); i++)
        printf("  n = %-*" PRId64, i + 1 < COUNT_OF(shown) ? 13 : 0, INT64_C(1) << shown[i]);
    for (int64_t i = 0; i < tables.count && !tables.items[i].spec.unit; i++) {
        const tolcal_spec *const s = &tables.items[i].spec;
        printf("\n%-9s %-5s %-8s", spec_op_name(s), dtype_name(s->dtype),
               is_reduction(s->op) ? order_name(s->order) : "");
        any_borrowed |=
            print_rows(&tables.items[i], shown, is_pointwise(s->op) ? 1 : COUNT_OF(shown));
    }
    free(tables.items);
    putchar('\n');
    if (any_borrowed)
        puts("A borrowed row takes curves that the plan lacks from portable, and may not hold on "
             "this device.");
    write_departures(stdout, &e, false);
}

static int fit_and_emit(const measuring *m, const char *name)
{
    curve_list curves = {0};
    char *const header = text_of("gen/tolcal_%s.h", name);
    tolcal_profile *profile = NULL;
    if (!fit_curves(&m->results, NULL, &curves)) {
        if (save_checkpoint(m))
            note("the old tables are untouched; the new measurements are in %s", m->checkpoint);
    } else if (store_tables(m->folder, &m->results, &curves)) {
        /* Read back, so that the header is what `tolcal emit` would write. */
        profile = load_profile(m->folder);
    }
    const bool ok = profile && emit_profile((emission){.profile = profile}, 0, header);
    if (ok) {
        print_tables(profile);
        fflush(stdout);
        note("wrote %s/ and %s", m->folder, header);
    } else if (profile) {
        note("%s/ has the new tables, but %s is as it was: `tolcal emit` writes it", m->folder,
             header);
    }
    const int status = ok ? report_refusals(&curves) : EXIT_TROUBLE;
    free(profile);
    free(header);
    free(curves.items);
    return status;
}

static int calibrate(arguments *args)
{
    const char *const name = text_flag(args, "name", "local");
    char *const folder = text_of("tables/%s", name);
    measuring m = {.folder = folder, .shard = 1, .shards = 1};
    case_list plan = {0};
    backend b = {0};
    const bool ok = check_name(name) && check_name_is_free(name) &&
                    read_chosen_plan(args, &m, &plan) &&
                    start_sampler(args, "auto", 1, &b, &m.sampler) &&
                    settle_plan(&b, &plan, has_flag(args, "dry-run"));
    int status = ok ? EXIT_FINE : EXIT_TROUBLE;
    if (ok && has_flag(args, "dry-run"))
        print_plan(&plan);
    else if (ok)
        status = measure_and_time(&m, &plan) ? fit_and_emit(&m, name) : EXIT_TROUBLE;
    finish_measuring(&m, status != EXIT_TROUBLE);
    close_backend(&b);
    free(plan.items);
    free(folder);
    return status;
}

static const flag flags[] = {{"name", "NAME", "of the profile (local)", NULL, 0}, {0}};

const command calibrate_command = {
    .name = "calibrate",
    .operands = "",
    .summary = "measure, fit and emit a profile",
    .details = "Probes the device's arithmetic, measures a plan, fits it, and writes tables/NAME/ "
               "and gen/tolcal_NAME.h under the "
               "current folder. On two CPU cores the built-in plan takes under a minute with "
               "--mode short, and under an hour with --mode long. --mode deep is for GPUs. "
               "The seed defaults to 1.\n"
               "A run that is interrupted leaves the old tables alone, and the same command "
               "resumes it.\n"
               "Exits 1 if an op is broken. It is then refused, and the other tables are written.",
    .flags = {flags, plan_flags, backend_flags},
    .run = calibrate,
};
