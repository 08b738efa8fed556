/* Running trials on any back end, and tallying their errors. */
#include "calibrate/measure/sample.h"

#include "calibrate/fused/trials.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/measure/sample_device.h"
#include "calibrate/measure/sweep.h"
#include "calibrate/store/refusal.h"
#include "io/diag.h"
#include "lanes.h"

static bool sample_on_cpu(const case_group *group, int64_t first, int64_t count,
                          block_reader *reader, void *context)
{
    const int64_t size = block_size(group->cases->n);
    bool ok = true;
#pragma omp parallel reduction(&& : ok)
    {
        double *const results = allocate(size * group->count, sizeof *results);
        trial_range range = range_of(group, 0, 0);
        range.exact = allocate(size, sizeof *range.exact);
        sample_block block = {.exact = range.exact};
        for (int k = 0; k < group->count; k++)
            block.results[k] = range.kernels[k].results = results + k * size;
#pragma omp for schedule(dynamic) nowait
        for (int64_t offset = 0; offset < count; offset += size) {
            range.first = first + offset;
            range.count = block.count = min_i64(count - offset, size);
            if (ok)
                lanes_for(range.acc)->run(&range);
            ok = ok && reader(context, &block);
        }
        free(range.exact);
        free(results);
    }
    return ok;
}

bool sample(sampler *s, const case_group *group, int64_t first, int64_t count, block_reader *reader,
            void *context)
{
    if (!is_generated(s->backend, group->cases))
        return sample_arrays(s, group, first, count, reader, context);
    if (s->backend->calls == &cpu_backend)
        return sample_on_cpu(group, first, count, reader, context);
    return sample_on_device(s, group, first, count, reader, context);
}

static bool refuse_wild(const test_case *c)
{
    return refuse_kernel(c, "overflowed or is wildly wrong on %s", data_table[c->data].word.name);
}

typedef struct {
    const case_group *group;
    tally *tallies;
} tallying;

static bool tally_block(void *context, const sample_block *block)
{
    const tallying *const t = context;
    double errors[MAX_BLOCK];
    for (int k = 0; k < t->group->count; k++) {
        tally own = {0};
        scaled_errors(t->group, block, k, errors);
        if (!tally_add(&own, errors, block->count))
            return refuse_wild(&t->group->cases[k]);
#pragma omp critical(tally)
        tally_merge(&t->tallies[k], &own);
    }
    return true;
}

static bool tally_on_device(sampler *s, const case_group *group, int64_t first, int64_t count,
                            tally *tallies)
{
    error_counts *const counts = allocate(group->count, sizeof *counts);
    error_unit units[MAX_KERNELS];
    for (int k = 0; k < group->count; k++)
        units[k] = curve_unit(group);
    bool ok = count_on_device(s, group, first, count, units, counts);
    for (int k = 0; ok && k < group->count; k++) {
        tallies[k] = tally_of(&counts[k]);
        ok = tallies[k].count == count || refuse_wild(&group->cases[k]);
    }
    free(counts);
    return ok;
}

bool tally_trials(sampler *s, const case_group *group, int64_t first, int64_t count, tally *tallies)
{
    memset(tallies, 0, (size_t)group->count * sizeof *tallies);
    if (is_fused(group->cases->op))
        return tally_fused(s->backend, group->cases, s->seed, first, count, tallies);
    if (s->device_reference && is_generated(s->backend, group->cases))
        return tally_on_device(s, group, first, count, tallies);
    return sample(s, group, first, count, tally_block, &(tallying){group, tallies});
}

bool add_trials(sampler *s, const case_group *group, int64_t count, measurement *rows)
{
    const int64_t first = rows->first + rows->tally.count;
    if (is_function(group->cases->op)) {
        function_tally errors = {0};
        if (!sweep_function(s, group->cases, first, count, &errors))
            return false;
        merge_measurement(
            rows, &(measurement){.tally = {.count = count, .bins = {count}}, .function = &errors});
        return true;
    }
    tally tallies[MAX_KERNELS];
    if (!tally_trials(s, group, first, count, tallies))
        return false;
    for (int k = 0; k < group->count; k++)
        tally_merge(&rows[k].tally, &tallies[k]);
    return true;
}
