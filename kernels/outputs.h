/* One output of a matrix product or a pointwise op. The CPU calls these in a loop, and the GPU
 * gives each call a thread. */
#ifndef TOLCAL_OUTPUTS_H
#define TOLCAL_OUTPUTS_H

#include "core/format.h"
#include "tolcal_backend.h"

/* A problem with its formats looked up, since the GPU cannot read the registry. */
typedef struct {
    tolcal_problem problem;
    number_format a, b, acc, partial;
    int truncate_tf32; /* libraries differ in how they cut f32 inputs to tf32 */
} typed_problem;

HOST_DEVICE int64_t output_count(const tolcal_problem *p)
{
    return p->batch * p->rows * p->columns;
}

HOST_DEVICE int64_t offset_in(const tolcal_operand *x, int64_t h, int64_t i, int64_t j)
{
    return h * x->batch_stride + i * x->row_stride + j * x->column_stride;
}

HOST_DEVICE double load_factor(const typed_problem *t, const number_format *f, const void *data,
                               int64_t i)
{
    const double x = load_number(f, data, i);
    if (!f->padded)
        return x;
    return t->truncate_tf32 ? truncate_to(f, x) : round_to(f, x);
}

/* a * b + c with one rounding, to the accumulator's format. */
HOST_DEVICE double fused(const number_format *acc, double a, double b, double c)
{
    if (acc->bytes == 4)
        return fmaf((float)a, (float)b, (float)c);
    return round_to(acc, fma(a, b, c));
}

HOST_DEVICE void store_scaled(const typed_problem *t, int64_t output, double sum)
{
    const tolcal_problem *const p = &t->problem;
    const int64_t row = output / p->columns;
    const int64_t at = offset_in(&p->c, row / p->rows, row % p->rows, output % p->columns);
    double result = fused(&t->acc, round_to(&t->acc, p->alpha), sum, 0);
    if (p->beta != 0)
        result =
            fused(&t->acc, round_to(&t->acc, p->beta), load_number(&t->acc, p->c.data, at), result);
    store_number(&t->acc, p->out, output, result);
}

HOST_DEVICE void dense_integer_output(const typed_problem *t, int64_t output, int64_t h, int64_t i,
                                      int64_t j)
{
    const tolcal_problem *const p = &t->problem;
    uint64_t sum = 0;
    for (int64_t k = 0; k < p->n; k++)
        sum += (uint64_t)load_integer(&t->a, p->a.data, offset_in(&p->a, h, i, k)) *
               (uint64_t)load_integer(&t->b, p->b.data, offset_in(&p->b, h, k, j));
    sum *= (uint64_t)(int64_t)p->alpha;
    if (p->beta != 0)
        sum += (uint64_t)(int64_t)p->beta *
               (uint64_t)load_integer(&t->acc, p->c.data, offset_in(&p->c, h, i, j));
    store_bits(&t->acc, p->out, output, sum);
}

/* One accumulator for each of split_k slices of the terms. */
HOST_DEVICE void dense_output(const typed_problem *t, int64_t output)
{
    const tolcal_problem *const p = &t->problem;
    const int64_t h = output / p->columns / p->rows;
    const int64_t i = output / p->columns % p->rows;
    const int64_t j = output % p->columns;
    if (t->acc.kind != NUMBER_FLOAT) {
        dense_integer_output(t, output, h, i, j);
        return;
    }
    const int64_t slice = ceil_div(p->n, p->split_k);
    double total = 0;
    for (int64_t start = 0; start < p->n; start += slice) {
        double sum = 0;
        for (int64_t k = start; k < min_i64(start + slice, p->n); k++)
            sum = fused(&t->acc, load_factor(t, &t->a, p->a.data, offset_in(&p->a, h, i, k)),
                        load_factor(t, &t->b, p->b.data, offset_in(&p->b, h, k, j)), sum);
        total = fused(&t->acc, 1, round_to(&t->partial, sum), total);
    }
    store_scaled(t, output, total);
}

/* sum + (a sparse entry times its partner in one column of b) */
HOST_DEVICE double add_entry(const typed_problem *t, int64_t entry, int64_t column, double sum)
{
    const tolcal_problem *const p = &t->problem;
    return fused(&t->acc, load_number(&t->a, p->a.data, entry),
                 load_number(&t->b, p->b.data, offset_in(&p->b, 0, p->column_index[entry], column)),
                 sum);
}

HOST_DEVICE void csr_output(const typed_problem *t, int64_t output)
{
    const tolcal_problem *const p = &t->problem;
    const int64_t row = output / p->columns;
    double sum = 0;
    for (int64_t entry = p->row_index[row]; entry < p->row_index[row + 1]; entry++)
        sum = add_entry(t, entry, output % p->columns, sum);
    store_number(&t->acc, p->out, output, sum);
}

/* Of add, mul and bitor. */
HOST_DEVICE uint64_t integer_pointwise(tolcal_op op, uint64_t x, uint64_t y)
{
    if (op == TOLCAL_ADD)
        return x + y;
    return op == TOLCAL_MUL ? x * y : x | y;
}

/* C has no rsqrt. */
HOST_DEVICE float reciprocal_root(float x)
{
#ifdef __CUDA_ARCH__
    return rsqrtf(x);
#else
    return 1 / sqrtf(x);
#endif
}

/* In f32, with the device's own maths library, and by the formulas that kernels commonly use. */
HOST_DEVICE float float_pointwise(tolcal_op op, float x, float y)
{
    switch (op) {
    case TOLCAL_ADD:
        return x + y;
    case TOLCAL_MUL:
        return x * y;
    case TOLCAL_EXP:
        return expf(x);
    case TOLCAL_EXP2:
        return exp2f(x);
    case TOLCAL_EXPM1:
        return expm1f(x);
    case TOLCAL_LOG:
        return logf(x);
    case TOLCAL_LOG1P:
        return log1pf(x);
    case TOLCAL_SQRT:
        return sqrtf(x);
    case TOLCAL_RSQRT:
        return reciprocal_root(x);
    case TOLCAL_SIN:
        return sinf(x);
    case TOLCAL_COS:
        return cosf(x);
    case TOLCAL_TANH:
        return tanhf(x);
    case TOLCAL_ERF:
        return erff(x);
    case TOLCAL_SIGMOID:
        return 1 / (1 + expf(-x));
    case TOLCAL_SILU:
        return x / (1 + expf(-x));
    case TOLCAL_GELU:
        return 0.5F * x * (1 + erff(0.70710678F * x)); /* 1 / sqrt(2) */
    case TOLCAL_GELU_TANH:
        return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))); /* sqrt(2 / pi) */
    case TOLCAL_RELU:
        return x < 0 ? 0 : x;
    case TOLCAL_NEG:
        return -x;
    case TOLCAL_ABS:
        return fabsf(x);
    case TOLCAL_ROUND:
        return rintf(x);
    case TOLCAL_FLOOR:
        return floorf(x);
    default:
        return NAN;
    }
}

HOST_DEVICE void pointwise_output(const typed_problem *t, int64_t output)
{
    const tolcal_problem *const p = &t->problem;
    const int64_t in_a = output * p->a.row_stride;
    const int64_t in_b = output * p->b.row_stride;
    if (t->a.kind != NUMBER_FLOAT) {
        const uint64_t x = (uint64_t)load_integer(&t->a, p->a.data, in_a);
        const uint64_t y = (uint64_t)load_integer(&t->b, p->b.data, in_b);
        store_bits(&t->acc, p->out, output, integer_pointwise(p->op, x, y));
        return;
    }
    const float x = (float)load_number(&t->a, p->a.data, in_a);
    const float y = p->b.data ? (float)load_number(&t->b, p->b.data, in_b) : 0;
    store_number(&t->acc, p->out, output, float_pointwise(p->op, x, y));
}

#endif
