/* The orders of addition of sums.cu, on the CPU, bit for bit. Terms arrive a tile at a time and
 * feed every kernel, so memory does not grow with n. The includer defines `real`. */
#ifndef TOLCAL_LANES_SUM_H
#define TOLCAL_LANES_SUM_H

#include "lanes_draw.h"
#include "tensor.h"

typedef struct {
    /* serial and atomic: [0]. warp: one for each thread. tree: a finished subtree of each height */
    _Alignas(64) real sums[TREE_LEVELS][LANES];
    double tensor[LANES];
    int64_t runs;
} running_sum;

/* `narrows` is a constant in each caller, so f32 and f64 pay nothing for the 16-bit types. */
typedef struct {
    bool narrows;
    narrowing to;
} lane_arithmetic;

HOST_DEVICE real rounded(lane_arithmetic acc, real x)
{
    return acc.narrows ? (real)narrow_overflowing(acc.to, (float)x) : x;
}

/* sum += rows[0] + rows[stride] + ..., one at a time. */
HOST_DEVICE void add_rows(lane_arithmetic acc, real sum[LANES], real rows[][LANES], int count,
                          int stride)
{
    real local[LANES];
    memcpy(local, sum, sizeof local);
    for (int i = 0; i < count; i += stride) {
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            local[lane] = rounded(acc, local[lane] + rows[i][lane]);
    }
    memcpy(sum, local, sizeof local);
}

/* A binary tree over neighbours, as shuffles by 1, 2, 4 ... make. The GPU pads with zeros, which
 * is the same as passing an odd one up. The sum ends in scratch[0]; scratch may be rows. */
HOST_DEVICE void add_pairwise(lane_arithmetic acc, real scratch[][LANES], real rows[][LANES],
                              int count)
{
    for (; count % 4 == 0; rows = scratch, count /= 4) /* two levels at a time, while it can */
        for (int i = 0; i < count; i += 4)
            EACH_LANE (lane) {
                const real left = rounded(acc, rows[i][lane] + rows[i + 1][lane]);
                const real right = rounded(acc, rows[i + 2][lane] + rows[i + 3][lane]);
                scratch[i / 4][lane] = rounded(acc, left + right);
            }
    do {
        for (int i = 0; i < count; i += 2)
            if (i + 1 < count)
                EACH_LANE (lane)
                    scratch[i / 2][lane] = rounded(acc, rows[i][lane] + rows[i + 1][lane]);
            else
                EACH_LANE (lane)
                    scratch[i / 2][lane] = rows[i][lane];
        rows = scratch;
        count = (count + 1) / 2;
    } while (count > 1);
}

/* Finished subtrees merge like the digits of a binary counter. */
HOST_DEVICE void add_run(lane_arithmetic acc, running_sum *sum, real terms[][LANES], int count)
{
    real run[LANES] = {0};
    add_rows(acc, run, terms, count, 1);
    int level = 0;
    for (; sum->runs >> level & 1; level++)
        add_rows(acc, run, &sum->sums[level], 1, 1);
    memcpy(sum->sums[level], run, sizeof run);
    sum->runs++;
}

HOST_DEVICE void add_tile(lane_arithmetic acc, sum_kernel kernel, running_sum *sum,
                          real terms[][LANES], int count)
{
    _Alignas(64) real scratch[TILE / 2][LANES];
    if (kernel == KERNEL_TREE) {
        for (int i = 0; i < count; i += TREE_RUN)
            add_run(acc, sum, terms + i, (int)min_i64(count - i, TREE_RUN));
    } else if (kernel == KERNEL_WARP) {
        for (int i = 0; i < count && i < WARP_WIDTH; i++)
            if (count == TILE) /* a constant count unrolls */
                add_rows(acc, sum->sums[i], terms + i, TILE, WARP_WIDTH);
            else
                add_rows(acc, sum->sums[i], terms + i, count - i, WARP_WIDTH);
    } else if (kernel == KERNEL_ATOMIC) {
        add_pairwise(acc, scratch, terms, count);
        if (sizeof(real) == sizeof(float) && !acc.narrows)
            EACH_LANE (lane)
                sum->sums[0][lane] = atomic_sum((float)sum->sums[0][lane], (float)scratch[0][lane]);
        else
            add_rows(acc, sum->sums[0], scratch, 1, 1);
    } else {
        add_rows(acc, sum->sums[0], terms, count, 1);
    }
}

/* Leaves the result in sums[0]. */
HOST_DEVICE void finish_sum(lane_arithmetic acc, sum_kernel kernel, running_sum *sum, int64_t n)
{
    if (kernel == KERNEL_WARP) {
        add_pairwise(acc, sum->sums, sum->sums, (int)min_i64(n, WARP_WIDTH));
    } else if (kernel == KERNEL_TREE) {
        real total[LANES] = {0};
        for (int level = 0; sum->runs >> level; level++)
            if (sum->runs >> level & 1)
                add_rows(acc, total, &sum->sums[level], 1, 1);
        memcpy(sum->sums[0], total, sizeof total);
    }
}

typedef struct {
    _Alignas(64) real a[TILE][LANES], b[TILE][LANES], terms[TILE][LANES];
    _Alignas(64) double high[LANES], low[LANES];
} tile_inputs;

HOST_DEVICE void make_terms_by(term_rule rule, lane_arithmetic acc, tile_inputs *in, int count)
{
    double high[LANES]; /* copies, which can live in registers */
    double low[LANES];
    memcpy(high, in->high, sizeof high);
    memcpy(low, in->low, sizeof low);
    for (int i = 0; i < count; i++)
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++) {
            const real a = in->a[i][lane];
            const real b = uses_b(rule) ? in->b[i][lane] : a;
            const real term = rule == TERM_IS_A_PLUS_B ? a + b : a * b;
            in->terms[i][lane] = rounded(acc, rule == TERM_IS_A ? a : term);
            add_to_reference(rule, sizeof(real) == sizeof(double), a, b, &high[lane], &low[lane]);
        }
    memcpy(in->high, high, sizeof high);
    memcpy(in->low, low, sizeof low);
}

HOST_DEVICE void make_terms(lane_arithmetic acc, const term_source *source, tile_inputs *in,
                            int64_t trial, int64_t index, int count)
{
    draw_reals(&source->a, trial, index, count, in->a);
    if (uses_b(source->rule))
        draw_reals(&source->b, trial, index, count, in->b);
    if (source->rule == TERM_IS_A)
        make_terms_by(TERM_IS_A, acc, in, count);
    else if (source->rule == TERM_IS_A_PLUS_B)
        make_terms_by(TERM_IS_A_PLUS_B, acc, in, count);
    else if (source->rule == TERM_IS_A_TIMES_B)
        make_terms_by(TERM_IS_A_TIMES_B, acc, in, count);
    else
        make_terms_by(TERM_IS_A_SQUARED, acc, in, count);
}

static void add_tensor_tile(const trial_range *r, int k, running_sum *sum, tile_inputs *in,
                            int count)
{
    /* Tensor cores never accumulate in f64, so this runs only where real is float. */
    void *const b = r->source.rule == TERM_IS_A_SQUARED ? in->a : in->b;
    tensor_product product = tensor_product_of(r->kernels[k].unit, r->dtype, r->acc);
    if (r->dtype_b)
        product.dtype_b = r->dtype_b;
    tensor_accumulate(&product, (void *)in->a, b, count, sum->tensor);
}

HOST_DEVICE void hand_over(const trial_range *r, int64_t offset, int lanes, const running_sum *sums,
                           const tile_inputs *in)
{
    for (int k = 0; k < r->kernel_count; k++) {
        double *const results = r->kernels[k].results + offset;
        for (int lane = 0; lane < lanes; lane++)
            results[lane] = sums[k].sums[0][lane];
        if (r->kernels[k].kernel == KERNEL_TENSOR)
            memcpy(results, sums[k].tensor, (size_t)lanes * sizeof *results);
    }
    exact_sum *const exact = r->exact;
    for (int lane = 0; exact && lane < lanes; lane++)
        exact[offset + lane] = (exact_sum){in->high[lane], in->low[lane]};
}

/* gcc makes a memset of this size into `rep stos`, which is slow to start. */
HOST_DEVICE void clear(double lanes[LANES])
{
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = 0;
}

HOST_DEVICE void run_lanes(lane_arithmetic acc, const trial_range *r, int64_t offset)
{
    tile_inputs in;
    running_sum sums[MAX_KERNELS];
    clear(in.high);
    clear(in.low);
    for (int k = 0; k < r->kernel_count; k++) {
        const int64_t used = r->kernels[k].kernel == KERNEL_WARP ? min_i64(r->n, WARP_WIDTH) : 1;
        memset(sums[k].sums, 0, (size_t)used * sizeof sums[k].sums[0]);
        clear(sums[k].tensor);
        sums[k].runs = 0;
    }
    for (int64_t index = 0; index < r->n; index += TILE) {
        const int count = (int)min_i64(r->n - index, TILE);
        make_terms(acc, &r->source, &in, r->first + offset, index, count);
        for (int k = 0; k < r->kernel_count; k++)
            if (r->kernels[k].kernel == KERNEL_TENSOR)
                add_tensor_tile(r, k, &sums[k], &in, count);
            else
                add_tile(acc, r->kernels[k].kernel, &sums[k], in.terms, count);
    }
    for (int k = 0; k < r->kernel_count; k++)
        finish_sum(acc, r->kernels[k].kernel, &sums[k], r->n);
    if (r->count - offset >= LANES)
        hand_over(r, offset, LANES, sums, &in);
    else
        hand_over(r, offset, (int)(r->count - offset), sums, &in);
}

static void run_trials(const trial_range *range)
{
    for (int64_t offset = 0; offset < range->count; offset += LANES)
        if (sizeof(real) == sizeof(float) && range->acc_narrowing.lift)
            run_lanes((lane_arithmetic){true, range->acc_narrowing}, range, offset);
        else
            run_lanes((lane_arithmetic){false, {0}}, range, offset);
}

#endif
