/* Resuming a run from its checkpoint. Its name covers the plan, the seed, the device and a
 * plug-in's own file. But a library that the plug-in loads may have changed, so some cases are run
 * again. */
#include "calibrate/measure/checkpoint.h"

#include <glob.h>

#include "calibrate/store/refusal.h"

#define CHEAP_TERMS (INT64_C(1) << 23) /* a case that takes a twentieth of a second to repeat */
#define FEWEST_TELLING_TERMS 16        /* below this, most kernels add alike */

/* On a device whose runs differ, two RMS errors of k trials each differ by about 2 / sqrt(k) of
 * themselves, for a kurtosis of up to 9. This is five such deviations. */
#define RMS_SCATTER 10

static bool have_same_errors(const measurement *x, const measurement *y)
{
    for (int i = 0; x->function && y->function && i < BINADES; i++) {
        const binade_errors *const a = &x->function->binades[i];
        const binade_errors *const b = &y->function->binades[i];
        if (a->absolute != b->absolute || a->flushed != b->flushed ||
            a->faults.is_any != b->faults.is_any)
            return false;
    }
    return x->tally.sum == y->tally.sum && x->tally.squares == y->tally.squares;
}

/* False if the back end fails. */
static bool repeat(sampler *s, const test_case *c, const measurement *saved, bool *is_same)
{
    const case_group group = group_at(s, c, 1, 1);
    measurement runs[2] = {{.first = saved->first}, {.first = saved->first}};
    bool ok = add_trials(s, &group, saved->tally.count, &runs[0]);
    *is_same = ok && have_same_errors(saved, &runs[0]);
    if (ok && !*is_same)
        ok = add_trials(s, &group, saved->tally.count, &runs[1]);
    if (ok && !*is_same && !have_same_errors(&runs[0], &runs[1])) {
        const double ratio = tally_rms(&runs[0].tally) / tally_rms(&saved->tally);
        *is_same = fabs(log(ratio)) <= RMS_SCATTER / sqrt((double)saved->tally.count);
    }
    free(runs[0].function);
    free(runs[1].function);
    return ok || take_refusal(); /* which a fresh run will meet again */
}

static bool are_of_one_series(const test_case *x, const test_case *y)
{
    return share_op_and_type(x, y) && x->layout == y->layout && x->order == y->order &&
           !strcmp(x->kernel, y->kernel);
}

static int64_t cost_of(const measurement *m)
{
    const double terms = (double)m->c.n * (double)m->tally.count;
    return (int64_t)fmin(terms, 0x1p62);
}

/* Of the rows from `first` on that are of its series: the cheapest that can tell two kernels apart,
 * and the longest that is cheap. Either may be -1. */
static void choose_rows(const measurement_list *saved, int64_t first, int64_t chosen[2])
{
    const measurement *const rows = saved->items;
    chosen[0] = chosen[1] = -1;
    for (int64_t i = first; i < saved->count; i++) {
        if (!rows[i].tally.count || !are_of_one_series(&rows[i].c, &rows[first].c))
            continue;
        const bool is_telling = rows[i].c.n >= FEWEST_TELLING_TERMS || !is_reduction(rows[i].c.op);
        if (is_telling && (chosen[0] < 0 || cost_of(&rows[i]) < cost_of(&rows[chosen[0]])))
            chosen[0] = i;
        if (cost_of(&rows[i]) <= CHEAP_TERMS &&
            (chosen[1] < 0 || rows[i].c.n > rows[chosen[1]].c.n))
            chosen[1] = i;
    }
    if (chosen[1] == chosen[0])
        chosen[1] = -1;
}

static bool starts_series(const measurement_list *saved, int64_t i)
{
    for (int64_t before = i - 1; before >= 0; before--)
        if (are_of_one_series(&saved->items[before].c, &saved->items[i].c))
            return false;
    return true;
}

/* A sweep of all f32 takes minutes. The 16-bit sweeps go through the same code, and stand for it.
 */
static bool is_too_dear(const measurement *m)
{
    return is_function(m->c.op) && cost_of(m) > CHEAP_TERMS;
}

static bool repeat_some(sampler *s, const case_list *cases, const measurement_list *saved,
                        bool *is_same)
{
    bool ok = true;
    *is_same = true;
    for (int64_t i = 0; ok && *is_same && i < saved->count; i++) {
        int64_t chosen[2];
        if (cases->items[i].refusal || !starts_series(saved, i))
            continue;
        choose_rows(saved, i, chosen);
        for (int k = 0; ok && *is_same && k < COUNT_OF(chosen); k++)
            if (chosen[k] >= 0 && !is_too_dear(&saved->items[chosen[k]]))
                ok = repeat(s, &cases->items[chosen[k]], &saved->items[chosen[k]], is_same);
    }
    return ok;
}

static bool is_of_this_run(const measurement_list *saved, const measurement_list *results)
{
    bool ok = saved->count == results->count;
    for (int64_t i = 0; ok && i < saved->count; i++) {
        const measurement *const own = &results->items[i];
        ok = share_inputs(&own->c, &saved->items[i].c) && own->plan == saved->items[i].plan &&
             own->first == saved->items[i].first;
    }
    return ok;
}

static void mention_others(const char *folder)
{
    char *const pattern = text_of("%s/checkpoint-*.csv", folder);
    glob_t others = {0};
    if (glob(pattern, 0, NULL, &others) == 0)
        note("starting afresh, since %s is of another plan, seed, device or build",
             others.gl_pathv[0]);
    globfree(&others);
    free(pattern);
}

bool resume_if_same(sampler *s, const case_list *cases, const char *folder, const char *path,
                    measurement_list *results)
{
    if (!file_exists(path)) {
        mention_others(folder);
        return true;
    }
    measurement_list saved = {0};
    bool is_same = true; /* tolcal's own kernels change only with its version */
    bool ok = (read_measurements(path, &saved) && is_of_this_run(&saved, results)) ||
              fail("cannot resume from %s; delete it to start afresh", path);
    if (ok && !s->backend->calls->generator)
        ok = repeat_some(s, cases, &saved, &is_same);
    if (ok && is_same)
        note("resuming from %s", path);
    else if (ok)
        note("starting afresh, since the device no longer gives the results that are in %s", path);
    for (int64_t i = 0; ok && is_same && i < saved.count; i++)
        if (!saved.items[i].c.refusal) /* it may have been mended */
            merge_measurement(&results->items[i], &saved.items[i]);
    free_measurements(&saved);
    return ok;
}
