/* Running trials on a back end that takes arrays. Its kernels are not ours, so each result is held
 * against what rounding can do at the very worst: a broken kernel must not become a loose table. */
#include "calibrate/measure/sample_arrays.h"

#include <inttypes.h>

#include "calibrate/measure/cores.h"
#include "calibrate/measure/workload.h"
#include "calibrate/store/found.h"
#include "calibrate/store/refusal.h"
#include "core/spec.h"
#include "core/worst_case.h"
#include "io/diag.h"

#define PROBLEM_TERMS (1 << 18)

static int64_t trials_per_problem(const test_case *c)
{
    if (layout_table[c->layout].rows)
        return trial_granule(c);
    /* A power of two, so that a trial's place in its problem does not depend on the shard. */
    int64_t rows = MAX_BLOCK;
    while (rows > 1 && rows * c->n > (rows > TRIAL_ALIGNMENT ? PROBLEM_TERMS : 16 * PROBLEM_TERMS))
        rows /= 2;
    return rows;
}

static workload_recipe recipe_for(const case_group *group, int64_t problem_number, fill_rule fill)
{
    const test_case *const c = group->cases;
    const layout_info *const layout = &layout_table[c->layout];
    workload_recipe r = {.problem = problem_of(c),
                         .source = group->draw.source,
                         .fill = fill,
                         .transpose_a = layout->transpose_a,
                         .transpose_b = layout->transpose_b,
                         .strided = layout->strided,
                         .found = c->found,
                         .even_rows = true};
    r.problem.rows = layout->rows ? layout->rows : trials_per_problem(c);
    r.problem.columns = layout->rows ? layout->columns : 1;
    r.problem.n = c->n;
    r.first = problem_number * r.problem.rows;
    if (layout->form > TOLCAL_DENSE) { /* rows of n entries, in a matrix wide enough to be sparse */
        r.problem.entries = r.problem.rows * c->n;
        r.problem.n = 4 * c->n + 64;
    }
    return r;
}

static bool refuse(const test_case *c, const workload *w, const char *fault,
                   const outcome *outcomes, int64_t output)
{
    char input[INPUT_TEXT_SIZE];
    return refuse_kernel(c, "gave %.17g instead of %.17g for %s, so it %s", outcomes[output].result,
                         outcomes[output].exact.high, describe_input(w, output, input), fault);
}

/* A correct RDNA3 is a step or two off even on small integers, and `tensor` in a plug-in may be
 * such a unit. But a term that is dropped, repeated or misplaced puts a sum off by a whole number,
 * so a slip of up to a quarter cannot hide one.
 */
static double slip_allowed(const test_case *c, const outcome *o)
{
    const core_list cores = tolcal_cores_of(TOLCAL_RDNA3, c->dtype, c->acc);
    const tolcal_spec spec = {.op = c->op, .acc = c->acc, .unit = TOLCAL_RDNA3};
    if (!cores.count || (c->unit != TOLCAL_RDNA3 && c->unit != TOLCAL_TENSOR))
        return 0;
    return fmin(tolcal_worst_case(&spec, &cores, TOLCAL_SERIAL, (double)c->n) * o->magnitude, 0.25);
}

#define INEXACT                                                                                  \
    "does not sum exactly summable inputs exactly, as when a term is dropped, repeated or read " \
    "from the wrong place"

/* The first output that is wrong, or -1. */
static int64_t first_inexact(const test_case *c, const workload *w, const outcome *outcomes)
{
    for (int64_t i = 0; i < w->problem.rows * w->problem.columns; i++)
        if (!(fabs(outcomes[i].result - outcomes[i].exact.high) <= slip_allowed(c, &outcomes[i])))
            return i;
    return -1;
}

/* Ones show most such faults too, and anybody can type those in. Refuses the kernel if they do. */
static void try_ones(const sampler *s, const test_case *c, workload_recipe recipe)
{
    const int bits = is_probed(&c->found) ? sum_bits(&c->found) : format_of(c->acc)->precision;
    if ((double)c->n > power_of_two(bits) || !is_float(c->dtype))
        return;
    workload w;
    recipe.fill = FILL_ONES;
    make_workload(&recipe, &w);
    outcome *const outcomes = run_workload(s->backend, c, &w);
    const int64_t wrong = outcomes ? first_inexact(c, &w, outcomes) : -1;
    if (wrong >= 0)
        refuse_kernel(c,
                      "adds %" PRId64 " ones up to %.17g in output %" PRId64 " of %" PRId64
                      ", so it " INEXACT,
                      outcomes[wrong].n, outcomes[wrong].result, wrong,
                      w.problem.rows * w.problem.columns);
    free(outcomes);
    free_workload(&w);
}

static bool sums_exactly(const sampler *s, const test_case *c, const workload_recipe *recipe,
                         bool may_decline)
{
    workload w;
    bool declined = false;
    make_workload(recipe, &w);
    outcome *const outcomes =
        may_decline ? try_workload(s->backend, c, &w, &declined) : run_workload(s->backend, c, &w);
    const int64_t wrong = outcomes ? first_inexact(c, &w, outcomes) : -1;
    if (wrong >= 0) {
        try_ones(s, c, *recipe);
        refuse(c, &w, INEXACT, outcomes, wrong);
    }
    const bool ok = declined || (outcomes && wrong < 0);
    free(outcomes);
    free_workload(&w);
    return ok;
}

bool prove_exact(const sampler *s, const test_case *c)
{
    if (is_generated(s->backend, c) || !is_reduction(c->op))
        return true;
    const case_group group = group_at(s, c, 1, 1);
    const workload_recipe recipe = recipe_for(&group, 0, FILL_SUMMABLE);
    return sums_exactly(s, c, &recipe, false);
}

static int64_t odd_below(int64_t extent)
{
    return max_i64(extent - 1 - extent % 2, 1);
}

bool prove_exact_at_odd_shape(const sampler *s, const test_case *planned)
{
    test_case c = *planned;
    if (s->backend->calls->generator || !is_reduction(c.op))
        return true;
    c.n = odd_below(c.n);
    const case_group group = group_at(s, &c, 1, 1);
    workload_recipe recipe = recipe_for(&group, 0, FILL_SUMMABLE);
    recipe.problem.rows = odd_below(recipe.problem.rows);
    recipe.problem.columns = odd_below(recipe.problem.columns);
    return sums_exactly(s, &c, &recipe, true);
}

static bool within_reason(const sampler *s, const case_group *group, const workload *w,
                          const outcome *outcomes, int64_t start, const sample_block *block)
{
    const test_case *const c = group->cases;
    const tolcal_spec spec = {.op = c->op, .dtype = c->dtype, .acc = c->acc, .unit = c->unit};
    core_list cores = tolcal_cores_of(c->unit, c->dtype, c->acc);
    cores.found = c->found;
    /* Two more roundings, for inputs wider than the accumulator; doubled, for hardware that
     * truncates. */
    double relative = 2 * tolcal_worst_case(&spec, &cores, TOLCAL_SERIAL, (double)c->n + 2);
    if (is_gpu(s->backend) && is_tensor(c->unit))
        relative = fmax(relative, any_core_error(c->acc, c->n));
    double underflow = (double)c->n * step_at(format_of(c->acc), 0);
    if (c->found.flushes) /* each product and each sum; and a result in the inputs' type */
        underflow = 2 * (double)c->n * power_of_two(format_of(c->acc)->min_exponent) +
                    power_of_two(format_of(c->dtype)->min_exponent);
    underflow += (double)c->n * tolcal_narrow_underflow(&c->found, c->dtype, c->acc);
    double ulps[MAX_BLOCK] = {0};
    if (is_pointwise(c->op))
        scaled_errors(group, block, 0, ulps);
    for (int64_t i = 0; i < block->count; i++) {
        const outcome *const o = &outcomes[start + i];
        const double flushed = c->found.flushes ? o->flushable : 0;
        const double beyond = fabs(error_of(o->result, o->exact)) - underflow - flushed;
        if (is_pointwise(c->op) ? !(fabs(ulps[i]) <= allowed_ulps(&c->found, c->acc))
                                : !(beyond <= relative * o->magnitude ||
                                    beyond <= relative * magnitude_of(w, outcomes, start + i)))
            return refuse(c, w, "is further off than rounding can explain", outcomes, start + i);
    }
    return true;
}

/* Trials from `start` to `end` of one problem. */
static bool sample_problem(const sampler *s, const case_group *group, int64_t number, int64_t start,
                           int64_t end, block_reader *reader, void *context)
{
    const test_case *const c = group->cases;
    workload_recipe recipe = recipe_for(group, number, FILL_DRAWN);
    /* A curve is of rounding alone, at any scale. A query adds what flushing can lose. */
    recipe.no_subnormals = c->found.flushes && !is_pointwise(c->op) && !s->keeps_subnormals;
    workload w;
    make_workload(&recipe, &w);
    w.defers_magnitudes = true;
    outcome *const outcomes = run_workload(s->backend, c, &w);
    double results[MAX_BLOCK];
    exact_sum exact[MAX_BLOCK];
    const sample_block block = {end - start, {results}, exact};
    for (int64_t i = 0; outcomes && i < block.count; i++) {
        results[i] = outcomes[start + i].result;
        exact[i] = outcomes[start + i].exact;
    }
    const bool ok =
        outcomes && within_reason(s, group, &w, outcomes, start, &block) && reader(context, &block);
    free(outcomes);
    free_workload(&w);
    return ok;
}

bool sample_arrays(const sampler *s, const case_group *group, int64_t first, int64_t count,
                   block_reader *reader, void *context)
{
    const int64_t size = trials_per_problem(group->cases);
    const int64_t end = first + count;
    bool ok = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : ok)
    for (int64_t number = first / size; number < ceil_div(end, size); number++)
        ok = ok && sample_problem(s, group, number, max_i64(first - number * size, 0),
                                  min_i64(end - number * size, size), reader, context);
    return ok;
}
