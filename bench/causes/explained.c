/* Faults with a cause that can be named. */
#include "problem.h"

static void sum_serially(const problem *p, float *out)
{
    for (int64_t i = 0; i < p->outputs; i++) {
        float sum = 0;
        for (int64_t k = 0; k < p->n; k++)
            sum += term_of(p, i, k);
        out[i] = finish(p, sum);
    }
}

/* A dot's default order is serial, which would make a serial loop correct. */
static void declare_better_than_serial(problem *p)
{
    if (p->spec.order == TOLCAL_ORDER_DEFAULT)
        p->spec.order = TOLCAL_PARALLEL;
    snprintf(p->detail, sizeof p->detail, ", %s declared", order_name(p->spec.order));
}

static void serial_kernel(problem *p)
{
    declare_better_than_serial(p);
    sum_serially(p, p->result);
}

static void serial_reference(problem *p)
{
    declare_better_than_serial(p);
    if (p->spec.order == TOLCAL_PARALLEL)
        p->sum = sum_64_lanes;
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] = finish(p, sum_between(p, i, 0, p->n));
    p->reference = scratch(p->outputs, sizeof *p->reference);
    sum_serially(p, p->reference);
}

/* Interpolates between 32 entries per unit. */
static void table_tanh(problem *p)
{
    for (int64_t i = 0; i < p->outputs; i++) {
        const float place = fabsf(p->a[i]) * 32;
        const float entry = floorf(place);
        const float low = tanhf(entry / 32);
        const float high = tanhf((entry + 1) / 32);
        p->result[i] = copysignf(low + (place - entry) * (high - low), p->a[i]);
    }
}

/* (e^2x - 1) / (e^2x + 1), with a reciprocal that is good to 11 bits. */
static void reciprocal_tanh(problem *p)
{
    for (int64_t i = 0; i < p->outputs; i++) {
        const float e = expm1f(2 * p->a[i]);
        p->result[i] = e * nearest(TOLCAL_TF32, 1 / (e + 2));
    }
}

static void fast_exp(problem *p)
{
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] = exp2f(p->a[i] * 1.44269504F);
}

typedef double rounding(const number_format *f, double x);

static float *as_tf32(rounding *narrow, const float *values, int64_t count)
{
    float *const out = scratch(count, sizeof *out);
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)narrow(format_of(TOLCAL_TF32), values[i]);
    return out;
}

static void multiply_in_tf32(problem *p, rounding *narrow)
{
    const float *const a = as_tf32(narrow, p->a, p->rows * p->n);
    const float *const b = as_tf32(narrow, p->b, p->columns * p->n);
    p->result = multiply(p->sum, a, b, p->rows, p->n, p->columns);
}

static void tf32_rounded(problem *p)
{
    multiply_in_tf32(p, round_to);
}

static void tf32_truncated(problem *p)
{
    multiply_in_tf32(p, truncate_to);
}

static void narrow_partials(problem *p)
{
    static const int splits[] = {2, 3, 4, 6, 8, 12, 16};
    const int parts = splits[draw_below(p, COUNT_OF(splits))];
    snprintf(p->detail, sizeof p->detail, ", %d in %s", parts, dtype_name(p->narrow));
    for (int64_t i = 0; i < p->outputs; i++) {
        float sum = 0;
        for (int64_t j = 0; j < parts; j++)
            sum += nearest(p->narrow, sum_between(p, i, p->n * j / parts, p->n * (j + 1) / parts));
        p->result[i] = finish(p, sum);
    }
}

/* count is a power of two, up to 32. */
static void accumulate_narrowly(problem *p, int count)
{
    snprintf(p->detail, sizeof p->detail, " in %s", dtype_name(p->narrow));
    for (int64_t i = 0; i < p->outputs; i++) {
        float lanes[32] = {0};
        for (int64_t k = 0; k < p->n; k++) {
            float *const lane = &lanes[k & (count - 1)];
            *lane = nearest(p->narrow, *lane + term_of(p, i, k));
        }
        for (int half = count / 2; half > 0; half /= 2)
            for (int j = 0; j < half; j++)
                lanes[j] = nearest(p->narrow, lanes[j] + lanes[j + half]);
        p->result[i] = finish(p, lanes[0]);
    }
}

static void narrow_accumulator(problem *p)
{
    accumulate_narrowly(p, 1);
}

static void narrow_lanes(problem *p)
{
    accumulate_narrowly(p, 32);
}

static void truncating_cast(problem *p)
{
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] = (float)truncate_to(format_of(p->spec.dtype), p->result[i]);
}

static void through_16_bits(problem *p)
{
    snprintf(p->detail, sizeof p->detail, " %s", dtype_name(p->narrow));
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] = nearest(p->narrow, p->result[i]);
}

static void through_f16(problem *p)
{
    p->narrow = TOLCAL_F16;
    through_16_bits(p);
}

static void rounded_before_dividing(problem *p)
{
    /* Dividing by a power of two is exact, and would leave only one rounding. So cut the same
     * values into rows that are one term shorter. */
    if ((p->n & (p->n - 1)) == 0 && p->narrow == p->spec.dtype) {
        p->n--;
        for (int64_t i = 0; i < p->outputs; i++)
            p->exact[i] = sum_exactly(row_of(p, i), NULL, p->n) / (double)p->n;
    }
    snprintf(p->detail, sizeof p->detail, " to %s", dtype_name(p->narrow));
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] = finish(p, nearest(p->narrow, sum_between(p, i, 0, p->n)));
}

static void scale_by(problem *p, double gain)
{
    snprintf(p->detail, sizeof p->detail, ", times %.6f", gain);
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] *= (float)gain;
}

/* No smaller than the output's type can show. */
static double draw_gain_error(problem *p)
{
    return draw_size(p, fmax(5e-5, unit_roundoff(format_of(p->spec.dtype))), 0.05);
}

static void scale_too_high(problem *p)
{
    scale_by(p, 1 + draw_gain_error(p));
}

static void scale_too_low(problem *p)
{
    scale_by(p, 1 - draw_gain_error(p));
}

static void divisor_one_short(problem *p)
{
    scale_by(p, (double)p->n / (double)(p->n - 1));
}

static void divisor_padded(problem *p)
{
    const int64_t padded = (p->n / 64 + 1) * 64;
    scale_by(p, (double)p->n / (double)padded);
}

const family explained_families[] = {
    {"serial loop", KNOWN_ORDER, 12, serial_kernel, REDUCTIONS, IN_F32, USUAL, 4096},
    {"serial loop", KNOWN_ORDER, 6, serial_kernel, SUMS | MEANS, IN_F32, 1 << RANDN, 4096},
    {"serial loop", KNOWN_ORDER, 8, serial_kernel, SUMS | MEANS, IN_F32, 1 << UNIFORM, 4096},
    {"serial loop", KNOWN_ORDER, 10, serial_kernel, REDUCTIONS, IN_F32, 1 << CONSTANT, 1000},
    {"serial reference", KNOWN_REFERENCE, 24, serial_reference, REDUCTIONS, IN_F32, USUAL, 4096},
    {"serial reference", KNOWN_REFERENCE, 6, serial_reference, REDUCTIONS, IN_F32, 1 << CONSTANT,
     1000},
    {"tanh from a table", KNOWN_APPROX, 7, table_tanh, TANHS, IN_F32, USUAL, 0},
    {"tanh by a fast reciprocal", KNOWN_APPROX, 7, reciprocal_tanh, TANHS, IN_F32, USUAL, 0},
    {"exp by exp2", KNOWN_APPROX, 10, fast_exp, EXPS, IN_F32, 1 << WIDE, 0},
    {"rounded to tf32", KNOWN_TF32, 15, tf32_rounded, DOTS, IN_F32, USUAL, 0},
    {"truncated to tf32", KNOWN_TF32, 15, tf32_truncated, DOTS, IN_F32, USUAL, 0},
    {"partials", KNOWN_PARTIALS, 24, narrow_partials, DOTS, IN_ANY, USUAL, 130},
    {"partials", KNOWN_PARTIALS, 16, narrow_partials, SUMS | MEANS, IN_ANY, USUAL, 130},
    {"one accumulator", KNOWN_ACCUMULATOR, 20, narrow_accumulator, REDUCTIONS, IN_ANY, USUAL, 0},
    {"32 accumulators", KNOWN_ACCUMULATOR, 20, narrow_lanes, REDUCTIONS, IN_ANY, USUAL, 0},
    {"truncating cast", KNOWN_TRUNCATION, 20, truncating_cast, REDUCTIONS, IN_16_BITS, USUAL, 0},
    {"truncating cast", KNOWN_TRUNCATION, 10, truncating_cast, POINTWISE, IN_16_BITS, USUAL, 0},
    {"through", KNOWN_EXTRA_ROUNDING, 12, through_16_bits, REDUCTIONS, IN_F32, USUAL, 0},
    {"through", KNOWN_EXTRA_ROUNDING, 5, through_16_bits, POINTWISE, IN_F32, USUAL, 0},
    {"through", KNOWN_EXTRA_ROUNDING, 7, through_f16, REDUCTIONS | EXPS, IN_BF16, USUAL, 0},
    {"sum rounded", KNOWN_EXTRA_ROUNDING, 11, rounded_before_dividing, MEANS, IN_ANY, USUAL, 0},
    {"high scale", KNOWN_GAIN, 10, scale_too_high, REDUCTIONS, IN_ANY, USUAL, 0},
    {"high scale", KNOWN_GAIN, 4, scale_too_high, POINTWISE, IN_ANY, USUAL, 0},
    {"low scale", KNOWN_GAIN, 11, scale_too_low, REDUCTIONS | TANHS, IN_ANY, USUAL, 0},
    {"divisor n - 1", KNOWN_GAIN, 6, divisor_one_short, MEANS, IN_F32, USUAL, 0},
    {"padded divisor", KNOWN_GAIN, 4, divisor_padded, MEANS, IN_ANY, USUAL, 130},
    {0},
};
