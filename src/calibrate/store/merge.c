/* Joining the shards of one run. */
#include "calibrate/store/merge.h"

/* How a row differs from one of the run, or NULL. */
static const char *foreign(const measurement *m, const measurement *run)
{
    if (m->origin.seed != run->origin.seed)
        return "seed";
    if (compare_origins(&m->origin, &run->origin))
        return "back end, device or version";
    if (m->plan != run->plan)
        return "plan";
    return m->shards != run->shards ? "number of shards" : NULL;
}

static bool check_shards(const measurement_list *shards, char *const *names, int count)
{
    const measurement *const run = shards[0].items;
    for (int i = 0; i < count; i++) {
        for (int64_t row = 0; row < shards[i].count; row++) {
            const char *const what = foreign(&shards[i].items[row], run);
            if (what)
                return fail("%s is not from the same run as %s: it has another %s. To cover "
                            "several runs, use --envelope",
                            names[i], names[0], what);
        }
        for (int j = 0; j < i; j++)
            if (shards[j].items->shard == shards[i].items->shard)
                return fail("%s and %s are both shard %d/%d", names[j], names[i],
                            shards[i].items->shard, run->shards);
    }
    for (int shard = 1; shard <= run->shards; shard++) {
        int i = 0;
        while (i < count && shards[i].items->shard != shard)
            i++;
        if (i == count)
            return fail("shard %d/%d is missing", shard, run->shards);
    }
    return true;
}

static int by_case(const void *x, const void *y)
{
    return compare_cases(&((const measurement *)x)->c, &((const measurement *)y)->c);
}

/* A shard has a row for every case, in the order in which the single run has them. */
static void add_in_order_of(const measurement_list *shard, const measurement_list *sorted,
                            measurement_list *whole)
{
    for (int64_t i = 0; sorted->items && i < shard->count; i++)
        add_measurement(whole, bsearch(&shard->items[i], sorted->items, (size_t)sorted->count,
                                       sizeof *sorted->items, by_case));
}

bool merge_shards(const measurement_list *shards, char *const *names, int count,
                  measurement_list *whole)
{
    measurement_list rows = {0}; /* which only borrows from the shards */
    measurement_list sums = {0};
    bool ok = check_shards(shards, names, count);
    for (int i = 0; ok && i < count; i++)
        for (int64_t row = 0; row < shards[i].count; row++)
            *APPEND(&rows) = shards[i].items[row];
    sort_measurements(&rows);

    for (int64_t i = 0; ok && i < rows.count; i += count) {
        measurement *const sum = APPEND(&sums);
        char text[CASE_TEXT_SIZE];
        bool is_unbroken = true;
        *sum = (measurement){.c = rows.items[i].c,
                             .origin = rows.items[i].origin,
                             .plan = rows.items[i].plan,
                             .shard = 1,
                             .shards = 1};
        for (int64_t part = i; ok && part < i + count; part++) {
            ok = part < rows.count && !compare_cases(&rows.items[part].c, &sum->c);
            is_unbroken = is_unbroken && ok && rows.items[part].first == sum->tally.count;
            if (ok)
                merge_measurement(sum, &rows.items[part]);
        }
        /* A shard stops measuring an op once it has refused it. */
        const bool is_whole = is_unbroken && sum->tally.count == sum->c.trials;
        if (!ok || !(is_whole || sum->c.refusal))
            ok = fail("the shards do not cover the trials of %s exactly once; one is unfinished or "
                      "was edited",
                      describe_case(&sum->c, text));
    }
    if (ok)
        add_in_order_of(&shards[0], &sums, whole);
    free_measurements(&sums);
    free(rows.items);
    return ok;
}
