/* The CPU's sums against plain descriptions of their orders, on the portable and the fast path. */
#include "data.h"
#include "lanes.h"
#include "support/testing.h"

#define TRIALS 19

static double add(tolcal_dtype acc, double x, double y)
{
    return round_to(format_of(acc), x + y);
}

static double chain(tolcal_dtype acc, const double *terms, int64_t count, int64_t stride)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i += stride)
        sum = add(acc, sum, terms[i]);
    return sum;
}

/* Over `width` values, a power of two, of which those past `count` are 0. */
static double tree(tolcal_dtype acc, const double *values, int64_t count,
                   int64_t width) // NOLINT(misc-no-recursion)
{
    if (count <= 0 || width == 1)
        return count > 0 ? values[0] : 0;
    const double left = tree(acc, values, count, width / 2);
    return count > width / 2
               ? add(acc, left, tree(acc, values + width / 2, count - width / 2, width / 2))
               : left;
}

static double described(sum_kernel kernel, tolcal_dtype acc, const double *terms, int64_t n)
{
    double *const parts = scratch(n + 32, sizeof *parts);
    switch (kernel) {
    case KERNEL_TREE:
        for (int64_t i = 0; i < n; i += 32)
            parts[i / 32] = chain(acc, terms + i, min_i64(n - i, 32), 1);
        return tree(acc, parts, ceil_div(n, 32), 1 << 20);
    case KERNEL_WARP:
        for (int64_t i = 0; i < min_i64(n, 32); i++)
            parts[i] = chain(acc, terms + i, n - i, 32);
        return tree(acc, parts, 32, 32);
    case KERNEL_ATOMIC:
        for (int64_t i = 0; i < n; i += 128)
            parts[i / 128] = tree(acc, terms + i, n - i, 128);
        return chain(acc, parts, ceil_div(n, 128), 1);
    default:
        return chain(acc, terms, n, 1);
    }
}

static void compare_trial(const trial_range *r, int64_t trial)
{
    double *const terms = scratch(r->n, sizeof *terms);
    /* Taking the answer off as the sum goes keeps the rounding of long double itself small. */
    long double off = 0;
    long double size = 0;
    const long double share =
        ((long double)r->exact[trial].high + r->exact[trial].low) / (long double)r->n;
    for (int64_t i = 0; i < r->n; i++) {
        double a[4];
        double b[4];
        draw_four(&r->source.a, r->first + trial, i / 4, a);
        draw_four(r->source.rule == TERM_IS_A_SQUARED ? &r->source.a : &r->source.b,
                  r->first + trial, i / 4, b);
        const double x = a[i % 4];
        const double y = r->source.rule == TERM_IS_A ? 1 : b[i % 4];
        const bool sum = r->source.rule == TERM_IS_A_PLUS_B;
        const double term = sum ? x + y : x * y;
        terms[i] = round_to(format_of(r->acc), r->acc == TOLCAL_F64 ? term : (float)term);
        off += (sum ? (long double)x + y : (long double)x * y) - share;
        size += fabs(term);
    }
    for (int k = 0; k < r->kernel_count; k++)
        assert_true(r->kernels[k].results[trial] ==
                    described(r->kernels[k].kernel, r->acc, terms, r->n));
    assert_between((double)(fabsl(off) / size), 0,
                   r->acc == TOLCAL_F64 ? 0x1p-60 : (double)r->n * 0x1p-53);
}

TEST(each_kernel_adds_in_its_order)
{
    static const tolcal_dtype types[][2] = {{TOLCAL_F32, TOLCAL_F32},
                                            {TOLCAL_F64, TOLCAL_F64},
                                            {TOLCAL_F16, TOLCAL_F32},
                                            {TOLCAL_F16, TOLCAL_F16},
                                            {TOLCAL_BF16, TOLCAL_BF16}};
    static const int64_t sizes[] = {1, 2, 31, 32, 33, 127, 129, 1025, 9001};
    static const int data[] = {DATA_RANDN, DATA_RANDN, DATA_UNIFORM, DATA_SQUARE};
    for (int i = 0; i < COUNT_OF(types) * COUNT_OF(sizes) * COUNT_OF(data); i++) {
        const tolcal_dtype *const type = types[i % COUNT_OF(types)];
        const int64_t n = sizes[i / COUNT_OF(types) % COUNT_OF(sizes)];
        const int which = i / COUNT_OF(types) / COUNT_OF(sizes);
        for (int path = 0; lanes_at(path, type[1]); path++) {
            trial_range r = {.source =
                                 choose_streams(data[which], which == 1 ? TOLCAL_DOT : TOLCAL_SUM,
                                                type[0], n, 3, 1)
                                     .source,
                             .n = n,
                             .first = 32,
                             .count = TRIALS,
                             .dtype = type[0],
                             .acc = type[1],
                             .acc_narrowing = narrowing_to(type[1]),
                             .kernel_count = KERNEL_TENSOR,
                             .exact = scratch(TRIALS, sizeof(exact_sum))};
            for (int k = 0; k < r.kernel_count; k++) {
                r.kernels[k].kernel = (sum_kernel)k;
                r.kernels[k].results = scratch(TRIALS, sizeof(double));
            }
            lanes_at(path, type[1])->run(&r);
            compare_trial(&r, 5);
            compare_trial(&r, TRIALS - 1);
        }
        free_scratch(NULL);
    }
}

TEST(both_paths_model_tensor_cores_alike)
{
    double results[2][TRIALS];
    for (int unit = TOLCAL_V100; unit <= TOLCAL_B200; unit++) {
        trial_range r = {.source =
                             choose_streams(DATA_RANDN, TOLCAL_DOT, TOLCAL_F16, 300, 3, 1).source,
                         .n = 300,
                         .count = TRIALS,
                         .dtype = TOLCAL_F16,
                         .acc = TOLCAL_F32,
                         .kernel_count = 1,
                         .kernels = {{KERNEL_TENSOR, (tolcal_unit)unit, .results = results[0]}}};
        lanes_f32.run(&r);
        r.kernels[0].results = results[1];
        lanes_for(TOLCAL_F32)->run(&r);
        assert_memory_equal(results[0], results[1], sizeof results[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(each_kernel_adds_in_its_order),
        LISTED(both_paths_model_tensor_cores_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
