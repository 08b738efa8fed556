/* Cases that run together, and the unit of their errors. */
#include "calibrate/measure/group.h"

#include "backend/builtin.h"

#define BLOCK_TERMS (1 << 19) /* about a millisecond's work */

static bool can_join(const test_case *first, const test_case *other)
{
    return share_inputs(first, other) && first->trials == other->trials &&
           first->dtype_b == other->dtype_b;
}

/* A device that keeps f16's bits of a sum, or of its parts, may well have f16's range too. */
static double room_for_sums(const test_case *c)
{
    const number_format *const half = format_of(TOLCAL_F16);
    if (is_probed(&c->found) && is_reduction(c->op) && sum_bits(&c->found) == half->precision)
        return half->max;
    return INFINITY;
}

/* Halving changes no rounding. */
double gain_that_fits(const test_case *c, double gain)
{
    while (largest_sum(choose_streams(c->data, c->op, c->dtype, c->n, 0, gain).scale, c->n) >
           room_for_sums(c))
        gain /= 2;
    return gain;
}

case_group group_at(const sampler *s, const test_case *cases, int64_t available, double gain)
{
    const test_case *const c = &cases[0];
    const int64_t most = is_generated(s->backend, c) ? min_i64(available, MAX_KERNELS) : 1;
    case_group group = {.cases = cases, .count = 1};
    while (group.count < most && can_join(c, &cases[group.count]))
        group.count++;
    group.draw = choose_streams(c->data, c->op, c->dtype, c->n, s->seed, gain_that_fits(c, gain));
    if (c->dtype_b)
        group.draw.source.b.storage = narrowing_to(c->dtype_b);
    return group;
}

trial_range range_of(const case_group *group, int64_t first, int64_t count)
{
    const test_case *const c = group->cases;
    trial_range range = {.source = group->draw.source,
                         .n = c->n,
                         .first = first,
                         .count = count,
                         .dtype = c->dtype,
                         .acc = c->acc,
                         .dtype_b = c->dtype_b,
                         .acc_narrowing = narrowing_to(c->acc),
                         .kernel_count = group->count};
    for (int k = 0; k < group->count; k++) {
        range.kernels[k].kernel = sum_kernel_named(c[k].kernel);
        range.kernels[k].unit = c[k].unit;
        range.kernels[k].name = c[k].kernel;
    }
    return range;
}

int64_t block_size(int64_t n)
{
    return min_i64(ceil_div(ceil_div(BLOCK_TERMS, n), TRIAL_ALIGNMENT) * TRIAL_ALIGNMENT,
                   MAX_BLOCK);
}

error_unit curve_unit(const case_group *group)
{
    const test_case *const c = group->cases;
    const number_format *const acc = format_of(c->acc);
    if (data_table[c->data].family != DATA_SAME_SIGN)
        return (error_unit){.absolute =
                                unit_roundoff(acc) * group->draw.scale * sqrt((double)c->n)};
    /* Where a product underflows, atol has it covered. Elsewhere the floor only keeps 0 / 0 away.
     */
    const bool products = c->op == TOLCAL_DOT || group->draw.source.rule == TERM_IS_A_SQUARED;
    const double underflow = (double)c->n * power_of_two(acc->min_exponent);
    return (error_unit){.relative = unit_roundoff(acc), .floor = products ? underflow : 0x1p-900};
}

/* Results that are rightly NaN or infinite count as exact. */
static double ulps_of(const test_case *c, double result, double exact)
{
    const number_format *const acc = format_of(c->acc);
    if (!is_float(c->acc) || (isnan(result) && isnan(exact)) ||
        (isinf(result) && result == round_to(acc, exact)))
        return 0;
    const double error = result - exact;
    const double absolute = loss_of(c->found.absolute_bits); /* core/pointwise.c allows for it */
    if (fabs(error) <= absolute)
        return 0;
    return (error - copysign(absolute, error)) / step_at(acc, exact);
}

VECTORISED void scaled_errors(const case_group *group, const sample_block *block, int k,
                              double errors[MAX_BLOCK])
{
    const test_case *const c = &group->cases[k];
    const double *const results = block->results[k];
    if (is_pointwise(c->op) || !is_float(c->acc)) {
        for (int64_t i = 0; i < block->count; i++)
            errors[i] = ulps_of(c, results[i], block->exact[i].high);
        return;
    }
    const error_unit unit = curve_unit(group);
    for (int64_t i = 0; i < block->count; i++)
        errors[i] = error_in(unit, results[i], block->exact[i]);
}
