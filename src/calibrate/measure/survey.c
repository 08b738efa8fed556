/* Probing the kernels of a plan. */
#include "calibrate/measure/survey.h"

#include <inttypes.h>

#include "calibrate/measure/sample.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/store/found.h"
#include "io/diag.h"

#define TRIALS_AFTER_A_FAULT 4096
#define LONGEST_USUAL_PROBE 4096
#define LONGEST_VECTOR_PROBE 128 /* with a vector, each experiment is a call of its own */

/* Whether two cases run one kernel, whatever their data, layout and size. */
static bool share_a_kernel(const test_case *x, const test_case *y)
{
    return x->op == y->op && x->dtype == y->dtype && x->acc == y->acc && x->unit == y->unit &&
           x->order == y->order && !strcmp(x->kernel, y->kernel);
}

/* A library picks its kernel by shape, so these are probed too wherever the plan has them. */
static bool is_probed_size(int64_t n)
{
    return n == 16 || n == 128 || n == 1024 || n == 16384;
}

static void add_shape(case_list *shapes, test_case c)
{
    for (int64_t i = 0; i < shapes->count; i++)
        if (shapes->items[i].layout == c.layout && shapes->items[i].n == c.n)
            return;
    *APPEND(shapes) = c;
}

/* The sizes and layouts at which to probe a kernel. They are the plan's own as far as possible,
 * since a plug-in may know no others. Sparse products are not probed. */
static case_list shapes_to_probe(const case_list *cases, const test_case *kernel)
{
    case_list shapes = {0};
    if (is_pointwise(kernel->op)) {
        add_shape(&shapes, *kernel);
        return shapes;
    }
    for (int layout = 0; layout < layout_words.count; layout++) {
        test_case longest = *kernel;
        bool is_planned = false;
        longest.layout = layout;
        longest.n = 0;
        for (const test_case *c = cases->items; c < cases->items + cases->count; c++) {
            if (c->layout != layout || layout_table[layout].form > TOLCAL_DENSE ||
                !share_a_kernel(c, kernel))
                continue;
            if (has_vector(&layout_table[layout]) && c->n > LONGEST_VECTOR_PROBE)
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
    if (prove_exact(&s, &group) && tally_trials(&s, &group, 0, TRIALS_AFTER_A_FAULT, unused))
        note("refused: kernel %s of back end %s is not correct", c.kernel, b->name);
    return false;
}

/* The coarsest arithmetic at any shape. */
static bool probe_kernel(const backend *b, const case_list *cases, const test_case *kernel,
                         arithmetic *found)
{
    const case_list shapes = shapes_to_probe(cases, kernel);
    bool ok = true;
    *found = tolcal_ieee_arithmetic(kernel->dtype, kernel->acc, TOLCAL_TREE);
    for (int64_t i = 0; ok && i < shapes.count; i++) {
        const test_case *const c = &shapes.items[i];
        probe_result result;
        ok = is_pointwise(c->op) ? probe_function(b, c, &result) : probe_reduction(b, c, &result);
        if (ok && result.fault)
            ok = refuse_fault(b, *c, &result);
        *found = tolcal_coarser(found, &result.found);
    }
    for (int64_t i = 0; ok && i < shapes.count; i++) {
        shapes.items[i].found = *found;
        ok = prove_exact_at_odd_shape(&(sampler){.backend = b}, &shapes.items[i]);
    }
    free(shapes.items);
    return ok;
}

tolcal_unit unit_for(const test_case *c, const arithmetic *found)
{
    const bool is_matrix_unit = c->op == TOLCAL_DOT && has_biased_sums(found);
    return is_matrix_unit ? TOLCAL_TENSOR : TOLCAL_FMA;
}

/* tolcal's own kernels need no probe. But a narrow product is usually taken to be a tensor core's,
 * so one that is not must say what it is, to become its profile's default. */
static void mark_own_kernels(case_list *cases)
{
    for (test_case *c = cases->items; c < cases->items + cases->count; c++)
        if (c->op == TOLCAL_DOT && c->unit == TOLCAL_FMA && c->acc == TOLCAL_F32 &&
            is_float(c->dtype) && format_of(c->dtype)->precision < format_of(c->acc)->precision)
            c->found = tolcal_ieee_arithmetic(c->dtype, c->acc, c->order);
}

static void report(const backend *b, const test_case *kernel, const arithmetic *found)
{
    char text[FOUND_TEXT_SIZE];
    if (describe_found(kernel->op, kernel->dtype, kernel->acc, found, text))
        note("%s", text);
    if (!is_framework(b) && found->order > (int)kernel->order)
        note("kernel %s (%s %s) is declared %s, but its order is %s; it is held to that",
             kernel->kernel, op_name(kernel->op), dtype_name(kernel->dtype),
             order_name(kernel->order), order_name((tolcal_order)found->order));
}

static int by_case(const void *x, const void *y)
{
    const test_case *const a = x;
    const test_case *const b = y;
    const int order = compare_cases(a, b);
    return order ? order : (a->trials < b->trials) - (a->trials > b->trials);
}

/* A framework computes the same whatever a case declares, so several cases may become one. */
static void file_as_found(case_list *cases, bool choose_units)
{
    for (test_case *c = cases->items; c < cases->items + cases->count; c++) {
        c->order = (tolcal_order)max_i64(c->order, c->found.order);
        if (choose_units)
            c->unit = unit_for(c, &c->found);
    }
    qsort(cases->items, (size_t)cases->count, sizeof *cases->items, by_case);
    int64_t kept = 0;
    for (int64_t i = 0; i < cases->count; i++)
        if (kept == 0 || compare_cases(&cases->items[kept - 1], &cases->items[i]))
            cases->items[kept++] = cases->items[i];
    cases->count = kept;
}

bool survey_cases(const backend *b, case_list *cases, bool choose_units)
{
    if (b->calls->generator) {
        mark_own_kernels(cases);
        return true;
    }
    for (int64_t i = 0; i < cases->count; i++) {
        const test_case kernel = cases->items[i];
        arithmetic found;
        if (is_probed(&kernel.found) || !is_float(kernel.dtype))
            continue;
        show_progress("probing the arithmetic", (double)i / (double)cases->count);
        if (!probe_kernel(b, cases, &kernel, &found))
            return false;
        report(b, &kernel, &found);
        for (int64_t j = i; j < cases->count; j++)
            if (share_a_kernel(&cases->items[j], &kernel))
                cases->items[j].found = found;
    }
    if (is_framework(b))
        file_as_found(cases, choose_units);
    return true;
}
