/* Measuring a plan, with checkpoints and shards. */
#include "calibrate/measure/measure.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "calibrate/fused/judge.h"
#include "calibrate/measure/checkpoint.h"
#include "calibrate/measure/filing.h"
#include "calibrate/measure/survey.h"
#include "calibrate/store/refusal.h"
#include "io/digest.h"
#include "io/threads.h"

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
    /* A child may be hung, and is not waited for. */
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it only sets a flag and calls kill()
    interrupt_exchange();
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
        measurement *const row = add_measurement(&m->results, &blank);
        if (is_function(row->c.op))
            row->function = allocate(1, sizeof *row->function);
    }
    char *const run = text_of("%s %s %s %" PRId64 " %d/%d", o->backend, o->device, o->versions,
                              o->seed, m->shard, m->shards);
    m->checkpoint =
        text_of("%s/checkpoint-%08" PRIx32 ".csv", m->folder, digest_bytes(plan, run, strlen(run)));
    free(run);
}

static int64_t trials_left(const measuring *m, const measurement *row)
{
    if (row->c.refusal)
        return 0;
    return shard_edge(m, &row->c, true) - row->first - row->tally.count;
}

bool save_checkpoint(const measuring *m)
{
    return write_measurements(m->checkpoint, &m->results);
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
    const int64_t step = granules * trial_granule(c) * (on_gpu ? 1 : thread_count());
    char doing[CASE_TEXT_SIZE];
    snprintf(doing, sizeof doing, "%s %s %s n=%" PRId64, case_op_name(c), dtype_name(c->dtype),
             data_table[c->data].word.name, c->n);
    while (trials_left(m, rows) > 0) {
        const int64_t count = min_i64(trials_left(m, rows), step);
        show_progress(doing, p->done / p->total);
        log_progress(p);
        if (!add_trials(&m->sampler, group, count, rows) || interrupted)
            return false;
        p->done += (double)count * (double)trial_cost(m, c) * group->count;
        if (seconds_now() - p->saved_at >= CHECKPOINT_SECONDS) {
            if (!save_checkpoint(m))
                return false;
            p->saved_at = seconds_now();
        }
    }
    return true;
}

/* A refusal that the survey did not meet. tolcal's own kernels are never broken, so theirs ends the
 * run: it is the plan that asks too much. */
static bool go_on_without(measuring *m, case_list *cases, const test_case *c)
{
    if (interrupted || m->sampler.backend->calls->generator || !mark_refused(cases, c))
        return false;
    for (int64_t i = 0; i < cases->count; i++)
        m->results.items[i].c.refusal = cases->items[i].refusal;
    return true;
}

/* A fused op was judged at a few sizes only. A mistake at any other would stand out by its errors,
 * so the size with the largest is judged too. */
static bool judge_worst_sizes(measuring *m, case_list *cases)
{
    for (int64_t i = 0; i < cases->count; i++) {
        const test_case *const c = &cases->items[i];
        bool is_worst = is_fused(c->op) && !c->refusal && m->results.items[i].tally.count > 0;
        for (int64_t j = 0; is_worst && j < cases->count; j++)
            if (share_op_and_type(c, &cases->items[j]) &&
                !strcmp(c->kernel, cases->items[j].kernel))
                is_worst = j == i || m->results.items[j].tally.max < m->results.items[i].tally.max;
        if (is_worst && !judge_fused(&(fused_op){.backend = m->sampler.backend, .c = c}) &&
            !go_on_without(m, cases, c))
            return false;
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
    bool ok =
        resume_if_same(&m->sampler, &cases, m->folder, m->checkpoint, &m->results) &&
        save_checkpoint(m); /* which shows an unwritable folder before the work, not after it */

    progress p = {.saved_at = seconds_now(), .logged_at = seconds_now()};
    for (int64_t i = 0; i < cases.count; i++)
        p.total +=
            (double)trials_left(m, &m->results.items[i]) * (double)trial_cost(m, &cases.items[i]);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    for (int64_t i = 0; ok && i < cases.count;) {
        const case_group group = group_at(&m->sampler, cases.items + i, cases.count - i, 1);
        ok = measure_group(m, &group, m->results.items + i, &p) ||
             go_on_without(m, &cases, group.cases);
        i += group.count;
    }
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    show_progress("", 1);
    if (interrupted && save_checkpoint(m))
        note("interrupted; the same command resumes from %s", m->checkpoint);
    ok = ok && !interrupted && judge_worst_sizes(m, &cases);
    free(cases.items);
    return ok;
}

void finish_measuring(measuring *m, bool stored)
{
    if (stored && m->checkpoint)
        remove(m->checkpoint);
    free(m->checkpoint);
    free_measurements(&m->results);
}
