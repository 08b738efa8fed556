/* What a tensor core computes, for LANES dot products at once. The model is that of Khattak and
 * Mikaitis (see core/tensor_core.h). Every value below is exact in double. */
#ifndef TOLCAL_TENSOR_H
#define TOLCAL_TENSOR_H

#include "core/tensor_core.h"
#include "lanes.h"
#include "matrix_cores.h"

typedef struct {
    const tensor_core *core;
    tolcal_dtype dtype, dtype_b, acc;
} tensor_product;

/* Its core is NULL if the unit cannot multiply that type into that accumulator. */
static inline tensor_product tensor_product_of(tolcal_unit unit, tolcal_dtype dtype,
                                               tolcal_dtype acc)
{
    return (tensor_product){tolcal_tensor_core(unit, dtype, acc), dtype, dtype, acc};
}

/* 2^e, with e as stored: a subnormal has the format's lowest, and a zero takes no part. */
HOST_DEVICE double stored_exponent(double x, double lowest)
{
    return x == 0 ? 0 : larger(binade(x), lowest);
}

static inline void nvidia_accumulate(const tensor_product *p, float a[][LANES], float b[][LANES],
                                     int count, double sums[LANES])
{
    const tensor_core *const core = p->core;
    const tolcal_dtype acc = p->acc;
    const bool half = acc == TOLCAL_F16;
    const double lowest_a = power_of_two(format_of(p->dtype)->min_exponent);
    const double lowest_b = power_of_two(format_of(p->dtype_b)->min_exponent);
    const double lowest_sum = power_of_two(format_of(acc)->min_exponent);
    const double max_sum = format_of(acc)->max;
    const double lowest_top =
        power_of_two((int)max_i64(half ? core->floor_f16 : core->floor_f32, -900));
    const double aligned = power_of_two(core->aligned_bits);
    const double kept = power_of_two(half ? -10 : -core->result_bits);

    for (int start = 0; start < count; start += core->block) {
        const int end = (int)min_i64(start + core->block, count);
        /* The largest exponent of the block. A product's is the sum of its factors'. */
        double top[LANES];
        EACH_LANE (lane)
            top[lane] = larger(stored_exponent(sums[lane], lowest_sum), lowest_top);
        for (int i = start; i < end; i++)
            EACH_LANE (lane)
                top[lane] = larger(top[lane], stored_exponent(a[i][lane], lowest_a) *
                                                  stored_exponent(b[i][lane], lowest_b));

        /* Each term, the accumulator too, is cut toward zero on one grid; then all add exactly. */
        double grid[LANES];
        double total[LANES];
        EACH_LANE (lane) {
            grid[lane] = aligned / top[lane];
            total[lane] = trunc(sums[lane] * grid[lane]);
        }
        for (int i = start; i < end; i++)
            EACH_LANE (lane)
                total[lane] += trunc((double)a[i][lane] * b[i][lane] * grid[lane]);

        /* One rounding: f32 truncates, f16 goes to nearest. Adding 0 makes a zero positive. */
        EACH_LANE (lane) {
            const double sum = total[lane] / grid[lane];
            const double step = larger(binade(sum), lowest_sum) * kept;
            const double nearest = rint(sum / step);
            const double cut = trunc(sum / step);
            const double result = (half ? nearest : cut) * step + 0.0;
            const double finished = fabs(result) > max_sum ? result * INFINITY : result;
            sums[lane] = fabs(sums[lane]) > max_sum ? sums[lane] : finished;
        }
    }
}

/* One lane's next block, of which `count` terms are there. */
static inline double amd_block(const tensor_product *p, float a[][LANES], float b[][LANES],
                               int lane, int count, double c)
{
    const block_rule rule = p->core->rule;
    const double lowest_a = power_of_two(format_of(p->dtype)->min_exponent);
    const double lowest_b = power_of_two(format_of(p->dtype_b)->min_exponent);
    const double flushed = rule == ADDS_AS_RDNA3 ? SMALLEST_NORMAL : 0;
    const double overflows = rule == ADDS_AS_CDNA3 ? 0x1p128 : INFINITY;
    block_products products = {.count = p->core->block};
    double plain = c;
    for (int i = 0; i < products.count; i++) {
        double x = i < count ? a[i][lane] : 0;
        double y = i < count ? b[i][lane] : 0;
        x = fabs(x) < flushed ? copysign(0, x) : x;
        y = fabs(y) < flushed ? copysign(0, y) : y;
        products.values[i] = fabs(x * y) >= overflows ? x * y * INFINITY : x * y;
        products.exponents[i] = stored_exponent(x, lowest_a) * stored_exponent(y, lowest_b);
        plain += products.values[i];
    }
    if (!isfinite(plain))
        return plain;
    switch (rule) { /* no default, so that a new rule without a case stops the build */
    case ADDS_AS_CDNA3:
        return cdna3_block(&products, c, format_of(p->dtype)->bytes == 1);
    case ADDS_AS_RDNA3:
        return rdna3_block(&products, c);
    case ADDS_AS_RDNA4:
        return rdna4_block(&products, c);
    case ADDS_AS_NVIDIA:
        break;
    }
    return NAN;
}

/* sums[lane] += a[0][lane] * b[0][lane] + ... Chained calls must pass whole blocks. */
static inline void tensor_accumulate(const tensor_product *p, float a[][LANES], float b[][LANES],
                                     int count, double sums[LANES])
{
    if (p->core->rule == ADDS_AS_NVIDIA) {
        nvidia_accumulate(p, a, b, count, sums);
        return;
    }
    for (int start = 0; start < count; start += p->core->block)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] = amd_block(p, a + start, b + start, lane, count - start, sums[lane]);
}

#endif
