/* Measuring a plan, with checkpoints and shards. */
#include "calibrate/measure/measure.h"

#include <glob.h>
#include <inttypes.h>
#include <omp.h>
#include <signal.h>
#include <unistd.h>

#include "calibrate/measure/filing.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/measure/survey.h"
#include "io/digest.h"

#define CHECKPOINT_SECONDS 2.0
#define LOG_SECONDS 5.0
/* For each thread, between looks at the clock: half a second. */
#define STEP_TERMS (INT64_C(1) << 27)
#define DEVICE_STEP_TERMS (INT64_C(1) << 36) /* and for a GPU that works alone */
#define TRIAL_OVERHEAD 8                     /* a trial's fixed cost, in terms */
#define ARRAY_SLOWDOWN 8                     /* a term's cost when inputs are passed as arrays */

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    interrupted = 1;
    signal(number, SIG_DFL); /* a second one ends the run at once */
}

/* Where this shard's trials start, or with `after` end. Which part it gets rotates from case to
 * case, so that cases too small to split are shared out too. */
static int64_t shard_edge(const measuring *m, const test_case *c, bool after)
{
    const uint64_t rotation = philox_64((uint64_t)c->n, (uint64_t)c->data, (uint64_t)c->dtype) >> 1;
    const int64_t part = (int64_t)((rotation + (uint64_t)m->shard) % (uint64_t)m->shards) + after;
    const int64_t granules = ceil_div(c->trials, trial_granule(c));
    return min_i64(granules * part / m->shards * trial_granule(c), c->trials);
}

static void start_results(measuring *m, const case_list *cases)
{
    uint32_t plan = DIGEST_START;
    for (int64_t i = 0; i < cases->count; i++)
        plan = digest_case(plan, &cases->items[i]);
    const backend *const b = m->sampler.backend;
    measurement blank = {.origin.seed = (int64_t)m->sampler.seed,
                         .plan = plan,
                         .shard = m->shard,
                         .shards = m->shards};
    origin *const o = &blank.origin;
    snprintf(o->backend, sizeof o->backend, "%s", b->name);
    snprintf(o->device, sizeof o->device, "%s", b->device);
    snprintf(o->versions, sizeof o->versions, "tolcal " TOLCAL_VERSION "%s / %s",
             m->sampler.device_reference ? " (GPU reference)" : "", b->versions);
    for (int64_t i = 0; i < cases->count; i++) {
        blank.c = cases->items[i];
        blank.first = shard_edge(m, &blank.c, false);
        *APPEND(&m->results) = blank;
    }
    char *const run = text_of("%s %s %s %" PRId64 " %d/%d", o->backend, o->device, o->versions,
                              o->seed, m->shard, m->shards);
    m->checkpoint =
        text_of("%s/checkpoint-%08" PRIx32 ".csv", m->folder, digest_bytes(plan, run, strlen(run)));
    free(run);
}

static bool resume(measuring *m)
{
    measurement_list saved = {0};
    bool ok = read_measurements(m->checkpoint, &saved) && saved.count == m->results.count;
    for (int64_t i = 0; ok && i < saved.count; i++) {
        measurement *const own = &m->results.items[i];
        ok = share_inputs(&own->c, &saved.items[i].c) && own->plan == saved.items[i].plan &&
             own->first == saved.items[i].first;
        own->tally = saved.items[i].tally;
    }
    free(saved.items);
    if (ok)
        note("resuming from %s", m->checkpoint);
    return ok || fail("cannot resume from %s; delete it to start afresh", m->checkpoint);
}

/* Saving at once shows an unwritable folder before the work, not after it. */
static bool start_afresh(const measuring *m)
{
    char *const pattern = text_of("%s/checkpoint-*.csv", m->folder);
    glob_t others = {0};
    if (glob(pattern, 0, NULL, &others) == 0)
        note("starting afresh, since %s is of another plan, seed, device or build",
             others.gl_pathv[0]);
    globfree(&others);
    free(pattern);
    return save_checkpoint(m);
}

bool save_checkpoint(const measuring *m)
{
    return write_measurements(m->checkpoint, &m->results);
}

static int64_t trials_left(const measuring *m, const measurement *row)
{
    return shard_edge(m, &row->c, true) - row->first - row->tally.count;
}

static int64_t trial_cost(const measuring *m, const test_case *c)
{
    return (c->n + TRIAL_OVERHEAD) * (is_generated(m->sampler.backend, c) ? 1 : ARRAY_SLOWDOWN);
}

typedef struct {
    double total, done; /* cost */
    double saved_at;
    double logged_at, logged_share;
} progress;

/* A log has no bar, so it gets a line for each tenth of a run that takes a while. */
static void log_progress(progress *p)
{
    const double share = p->done / p->total;
    if (isatty(STDERR_FILENO) || share < p->logged_share + 0.1 ||
        seconds_now() - p->logged_at < LOG_SECONDS)
        return;
    note("measured %.0f%%", floor(100 * share));
    p->logged_share = share;
    p->logged_at = seconds_now();
}

static bool measure_group(measuring *m, const case_group *group, measurement *rows, progress *p)
{
    const test_case *const c = group->cases;
    const bool on_gpu = m->sampler.device_reference && is_generated(m->sampler.backend, c);
    const int64_t step_terms = on_gpu ? DEVICE_STEP_TERMS : STEP_TERMS;
    const int64_t granules = ceil_div(step_terms / trial_cost(m, c) + 1, trial_granule(c));
    const int64_t step = granules * trial_granule(c) * (on_gpu ? 1 : omp_get_max_threads());
    char doing[CASE_TEXT_SIZE];
    snprintf(doing, sizeof doing, "%s %s %s n=%" PRId64, op_name(c->op), dtype_name(c->dtype),
             data_table[c->data].word.name, c->n);
    if (trials_left(m, rows) > 0 && !prove_exact(&m->sampler, group))
        return false;
    while (trials_left(m, rows) > 0) {
        const int64_t count = min_i64(trials_left(m, rows), step);
        show_progress(doing, p->done / p->total);
        log_progress(p);
        tally tallies[MAX_KERNELS];
        if (!tally_trials(&m->sampler, group, rows->first + rows->tally.count, count, tallies))
            return false;
        for (int k = 0; k < group->count; k++)
            tally_merge(&rows[k].tally, &tallies[k]);
        p->done += (double)count * (double)trial_cost(m, c) * group->count;
        if (interrupted || seconds_now() - p->saved_at >= CHECKPOINT_SECONDS) {
            if (!save_checkpoint(m))
                return false;
            p->saved_at = seconds_now();
        }
        if (interrupted)
            return fail("interrupted; the same command resumes from %s", m->checkpoint);
    }
    return true;
}

bool measure_plan(measuring *m, const case_list *plan)
{
    case_list cases = {0};
    for (int64_t i = 0; i < plan->count; i++)
        add_kernels(m->sampler.backend, &plan->items[i], &cases);
    case_list filed = {0};
    if (!survey_cases(m->sampler.backend, &cases, m->choose_units) ||
        !file_cases(m->sampler.backend, &cases, &filed)) {
        free(filed.items);
        free(cases.items);
        return false;
    }
    start_results(m, &filed);
    free(filed.items);
    bool ok = file_exists(m->checkpoint) ? resume(m) : start_afresh(m);

    progress p = {.saved_at = seconds_now(), .logged_at = seconds_now()};
    for (int64_t i = 0; i < cases.count; i++)
        p.total +=
            (double)trials_left(m, &m->results.items[i]) * (double)trial_cost(m, &cases.items[i]);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    for (int64_t i = 0; ok && i < cases.count;) {
        const case_group group = group_at(&m->sampler, cases.items + i, cases.count - i, 1);
        ok = measure_group(m, &group, m->results.items + i, &p);
        i += group.count;
    }
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    show_progress("", 1);
    free(cases.items);
    return ok;
}

void finish_measuring(measuring *m, bool stored)
{
    if (stored && m->checkpoint)
        remove(m->checkpoint);
    free(m->checkpoint);
    free(m->results.items);
}
