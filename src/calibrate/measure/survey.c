/* Trying out the kernels of a plan. */
#include "calibrate/measure/survey.h"

#include "calibrate/fused/prepare.h"
#include "calibrate/measure/arithmetic.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/store/found.h"
#include "calibrate/store/refusal.h"
#include "io/diag.h"

/* Whether two cases run one kernel, whatever their data and size. A sum down columns is another
 * kernel than a sum along rows. */
static bool share_a_kernel(const test_case *x, const test_case *y)
{
    return share_op_and_type(x, y) && x->acc == y->acc && x->unit == y->unit &&
           x->order == y->order && !strcmp(x->kernel, y->kernel) &&
           (x->layout == LAYOUT_COLUMNS) == (y->layout == LAYOUT_COLUMNS);
}

tolcal_unit unit_for(const test_case *c, const arithmetic *found)
{
    const bool is_matrix_unit = c->op == TOLCAL_DOT && has_biased_sums(found);
    return is_matrix_unit ? TOLCAL_TENSOR : TOLCAL_FMA;
}

/* tolcal's own kernels need no probe. But a narrow product is usually taken to be a tensor core's,
 * so one that is not must say what it is, to become its profile's default. */
static void mark_own_kernel(test_case *c)
{
    if (c->op == TOLCAL_DOT && c->unit == TOLCAL_FMA && c->acc == TOLCAL_F32 &&
        is_float(c->dtype) && format_of(c->dtype)->precision < format_of(c->acc)->precision)
        c->found = tolcal_ieee_arithmetic(c->dtype, c->acc, c->order);
}

/* `c` is the kernel's largest case, whose arithmetic is the coarsest. */
static void report(const backend *b, const test_case *c)
{
    char text[FOUND_TEXT_SIZE];
    const char *const order = order_name((tolcal_order)c->found.order);
    if (describe_found(c->op, c->dtype, c->acc, &c->found, text))
        note("%s%s", c->layout == LAYOUT_COLUMNS ? "down columns, " : "", text);
    if (c->op == TOLCAL_SUM && is_framework(b))
        note("the order of %s sums %s is %s", dtype_name(c->dtype),
             c->layout == LAYOUT_COLUMNS ? "down columns" : "along rows", order);
    else if (is_reduction(c->op) && !is_framework(b) && c->found.order > (int)c->order)
        note("kernel %s (%s %s) is declared %s, but its order is %s; it is filed under that",
             c->kernel, op_name(c->op), dtype_name(c->dtype), order_name(c->order), order);
}

/* Once for each layout and size, since summable inputs do not depend on a case's data. */
static bool prove_all_exact(const backend *b, test_case *const *cases, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t first = 0;
        while (cases[first]->layout != cases[i]->layout || cases[first]->n != cases[i]->n)
            first++;
        if (first == i && !prove_exact(&(sampler){.backend = b}, cases[i]))
            return false;
    }
    return true;
}

static bool survey_kernel(const backend *b, test_case *const *cases, int64_t count)
{
    const test_case *const kernel = cases[0];
    const bool is_own = b->calls->generator != NULL;
    const test_case *largest = kernel;
    for (int64_t i = 0; i < count; i++) {
        largest = cases[i]->n > largest->n ? cases[i] : largest;
        if (is_own)
            mark_own_kernel(cases[i]);
        else if (is_function(kernel->op) || is_fused(kernel->op)) /* they are its own device's */
            cases[i]->found = tolcal_ieee_arithmetic(kernel->dtype, kernel->acc, TOLCAL_SERIAL);
    }
    if (is_function(kernel->op))
        return probe_function(b, kernel);
    if (is_fused(kernel->op))
        return prepare_fused(b, cases, count);
    if (!is_own && is_float(kernel->dtype)) {
        if (!find_arithmetic(b, cases, count))
            return false;
        report(b, largest);
    }
    return prove_all_exact(b, cases, count);
}

static int by_case(const void *x, const void *y)
{
    const test_case *const a = x;
    const test_case *const b = y;
    const int order = compare_cases(a, b);
    return order ? order : (a->trials < b->trials) - (a->trials > b->trials);
}

/* A plug-in picks its kernel by the order that it is asked for, so it is still asked for that. */
static void file_as_found(const backend *b, test_case *c, bool choose_units)
{
    if (c->found.order > (int)c->order) {
        c->asked_order = is_framework(b) ? TOLCAL_ORDER_DEFAULT : c->order;
        c->order = (tolcal_order)c->found.order;
    }
    if (choose_units && is_framework(b))
        c->unit = unit_for(c, &c->found);
}

/* Drops the cases that were declined. A framework computes the same whatever a case declares, so
 * several of its cases may have become one. */
static void tidy(const backend *b, case_list *cases)
{
    if (is_framework(b))
        qsort(cases->items, (size_t)cases->count, sizeof *cases->items, by_case);
    int64_t kept = 0;
    for (int64_t i = 0; i < cases->count; i++) {
        const bool is_repeat = is_framework(b) && kept > 0 &&
                               !compare_cases(&cases->items[kept - 1], &cases->items[i]);
        if (cases->items[i].trials > 0 && !is_repeat)
            cases->items[kept++] = cases->items[i];
    }
    cases->count = kept;
}

bool survey_cases(const backend *b, case_list *cases, bool choose_units)
{
    test_case **const own = (test_case **)allocate(cases->count, sizeof(test_case *));
    bool *const is_done = allocate(cases->count, sizeof *is_done);
    bool ok = true;
    for (int64_t i = 0; ok && i < cases->count; i++) {
        if (is_done[i] || cases->items[i].refusal)
            continue;
        int64_t count = 0;
        for (int64_t j = i; j < cases->count; j++)
            if (share_a_kernel(&cases->items[j], &cases->items[i])) {
                own[count++] = &cases->items[j];
                is_done[j] = true;
            }
        show_progress("probing the kernels", (double)i / (double)cases->count);
        ok = survey_kernel(b, own, count) || mark_refused(cases, &cases->items[i]);
    }
    for (int64_t i = 0; ok && i < cases->count; i++)
        file_as_found(b, &cases->items[i], choose_units);
    tidy(b, cases);
    free(is_done);
    free((void *)own);
    return ok;
}
