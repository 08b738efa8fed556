/* Finding the arithmetic of one kernel of a plan. */
#include "calibrate/measure/arithmetic.h"

#include <inttypes.h>

#include "calibrate/measure/sample.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/store/refusal.h"
#include "core/curve.h"
#include "io/diag.h"

#define TRIALS_AFTER_A_FAULT 4096
#define LONGEST_USUAL_PROBE 4096
#define LONGEST_VECTOR_PROBE 128 /* with a vector, each experiment is a call of its own */

/* A short sum cannot tell a few accumulators from a tree. At this size, 256 of them are told from
 * one. */
#define ORDER_PROBE 16384

/* A library picks its kernel by shape, so these are probed too wherever the plan has them. */
static bool is_probed_size(int64_t n)
{
    return n == 16 || n == 128 || n == 1024 || n == ORDER_PROBE;
}

/* Sparse products are not probed. */
static bool can_probe(const test_case *c)
{
    const layout_info *const layout = &layout_table[c->layout];
    return layout->form <= TOLCAL_DENSE && !(has_vector(layout) && c->n > LONGEST_VECTOR_PROBE);
}

static void add_shape(case_list *shapes, test_case c)
{
    for (int64_t i = 0; i < shapes->count; i++)
        if (shapes->items[i].layout == c.layout && shapes->items[i].n == c.n)
            return;
    *APPEND(shapes) = c;
}

/* The sizes and layouts at which to probe. They are the plan's own as far as possible, since a
 * plug-in may know no others. */
static case_list shapes_to_probe(test_case *const *cases, int64_t count)
{
    case_list shapes = {0};
    for (int layout = 0; layout < layout_words.count; layout++) {
        test_case longest = *cases[0];
        bool is_planned = false;
        longest.layout = layout;
        longest.n = 0;
        for (int64_t i = 0; i < count; i++) {
            const test_case *const c = cases[i];
            if (c->layout != layout || !can_probe(c))
                continue;
            is_planned = true;
            if (is_probed_size(c->n))
                add_shape(&shapes, *c);
            if (c->n <= LONGEST_USUAL_PROBE)
                longest.n = max_i64(longest.n, max_i64(c->n, FEWEST_PROBED_TERMS));
        }
        if (!longest.n)
            longest.n = LONGEST_USUAL_PROBE;
        if (is_planned)
            add_shape(&shapes, longest);
    }
    return shapes;
}

/* Held to IEEE's arithmetic, the kernel's results often say better than the probe what is wrong. */
bool refuse_fault(const backend *b, test_case c, const probe_result *result)
{
    note("no correct arithmetic explains kernel %s (%s %s, n = %" PRId64 "): %s", c.kernel,
         op_name(c.op), dtype_name(c.dtype), c.n, result->fault);
    c.found = result->found;
    sampler s = {.backend = b};
    const case_group group = group_at(&s, &c, 1, 1);
    tally unused[MAX_KERNELS];
    return prove_exact(&s, &c) && tally_trials(&s, &group, 0, TRIALS_AFTER_A_FAULT, unused) &&
           refuse_kernel(&c, "is not correct: %s", result->fault);
}

/* Sets shape->found. */
static bool probe_shape(const backend *b, test_case *shape)
{
    probe_result result;
    if (!(is_pointwise(shape->op) ? probe_binary(b, shape, &result)
                                  : probe_reduction(b, shape, &result)))
        return false;
    if (result.fault)
        return refuse_fault(b, *shape, &result);
    shape->found = result.found;
    return true;
}

static bool probe_long_sum(const backend *b, const case_list *shapes, arithmetic *found)
{
    for (const test_case *shape = shapes->items; shape < shapes->items + shapes->count; shape++)
        if (shape->n == ORDER_PROBE)
            return true;
    test_case longer = shapes->items[0];
    longer.n = ORDER_PROBE;
    if (order_held_to(found, longer.order) == TOLCAL_SERIAL || !can_probe(&longer))
        return true;
    probe_result result;
    if (!probe_unplanned(b, &longer, &result))
        return false;
    if (result.fault)
        return refuse_fault(b, longer, &result);
    found->order = (int)max_i64(found->order, result.found.order);
    return true;
}

/* The coarsest arithmetic of the shapes up to that size. */
static arithmetic coarsest_up_to(const case_list *shapes, const test_case *kernel, int64_t n)
{
    arithmetic found = tolcal_ieee_arithmetic(kernel->dtype, kernel->acc, TOLCAL_TREE);
    for (int64_t i = 0; i < shapes->count; i++)
        if (shapes->items[i].n <= n)
            found = tolcal_coarser(&found, &shapes->items[i].found);
    return found;
}

/* The least planned size above n, or INT64_MAX. */
static int64_t next_size(test_case *const *cases, int64_t count, int64_t n)
{
    int64_t next = INT64_MAX;
    for (int64_t i = 0; i < count; i++)
        if (cases[i]->n > n)
            next = min_i64(next, cases[i]->n);
    return next;
}

/* A library may turn coarser only on long sums, as when it splits K into 16-bit parts. Then the
 * planned sizes are probed from the least on, to find the last that is still fine. It is 0 if there
 * is none. */
static bool find_last_fine_size(const backend *b, test_case *const *cases, int64_t count,
                                case_list *shapes, int64_t *last_fine)
{
    const arithmetic all = coarsest_up_to(shapes, cases[0], INT64_MAX);
    bool has_finer_shape = false;
    for (int64_t i = 0; i < shapes->count; i++)
        has_finer_shape |= keeps_fewer_bits(&all, &shapes->items[i].found);
    *last_fine = 0;
    for (int64_t n = next_size(cases, count, FEWEST_PROBED_TERMS - 1);
         has_finer_shape && n <= ORDER_PROBE; n = next_size(cases, count, n)) {
        for (int64_t i = 0; i < count; i++) {
            if (cases[i]->n != n)
                continue;
            if (!can_probe(cases[i]))
                return true;
            const int64_t known = shapes->count;
            add_shape(shapes, *cases[i]);
            if (shapes->count > known && !probe_shape(b, &shapes->items[known]))
                return false;
        }
        const arithmetic so_far = coarsest_up_to(shapes, cases[0], n);
        if (!keeps_fewer_bits(&all, &so_far))
            return true;
        *last_fine = n;
    }
    return true;
}

static arithmetic arithmetic_at(const case_list *shapes, const test_case *c, int64_t last_fine,
                                int order)
{
    arithmetic found = coarsest_up_to(shapes, c, c->n <= last_fine ? last_fine : INT64_MAX);
    found.order = (int)max_i64(found.order, order);
    return found;
}

/* The experiments touch only a few terms. These touch all, at an odd shape and on random data. */
static bool try_out(const backend *b, const test_case *shape)
{
    sampler s = {.backend = b};
    const case_group group = group_at(&s, shape, 1, 1);
    tally unused[MAX_KERNELS];
    return prove_exact_at_odd_shape(&s, shape) && prove_exact(&s, shape) &&
           tally_trials(&s, &group, 0, trial_granule(shape), unused);
}

bool find_arithmetic(const backend *b, test_case *const *cases, int64_t count)
{
    case_list shapes = {0};
    if (is_pointwise(cases[0]->op))
        add_shape(&shapes, *cases[0]);
    else
        shapes = shapes_to_probe(cases, count);
    bool ok = true;
    for (int64_t i = 0; ok && i < shapes.count; i++)
        ok = probe_shape(b, &shapes.items[i]);

    const int64_t usual_shapes = shapes.count;
    arithmetic all = coarsest_up_to(&shapes, cases[0], INT64_MAX);
    int64_t last_fine = 0;
    if (ok && shapes.count && is_reduction(cases[0]->op))
        ok = probe_long_sum(b, &shapes, &all) &&
             find_last_fine_size(b, cases, count, &shapes, &last_fine);
    all.order = (int)max_i64(all.order, coarsest_up_to(&shapes, cases[0], INT64_MAX).order);
    for (int64_t i = 0; ok && i < count; i++)
        cases[i]->found = arithmetic_at(&shapes, cases[i], last_fine, all.order);
    for (int64_t i = 0; ok && i < usual_shapes; i++) {
        test_case shape = shapes.items[i];
        shape.found = arithmetic_at(&shapes, &shape, last_fine, all.order);
        ok = try_out(b, &shape);
    }
    free(shapes.items);
    return ok;
}
