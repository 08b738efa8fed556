/* Making a problem's arrays. */
#include "calibrate/measure/workload.h"

#include "calibrate/measure/sparse.h"
#include "io/diag.h"
#include "rows.h"

/* Integers whose magnitudes add up to no more than the accumulator holds exactly. They are as wide
 * as that allows, so that a kernel with narrower partial sums than it claims gets them wrong. */
static void summable_rows(const workload_recipe *r, uint64_t key, int64_t rows, int64_t n,
                          bool signs_only, double *values)
{
    const int fp8_core_bits = 13;
    const tolcal_problem *const p = &r->problem;
    const arithmetic declared = tolcal_ieee_arithmetic(p->dtype, p->acc, p->order);
    const arithmetic kept = tolcal_coarser(&declared, &r->found);
    const int64_t bits = min_i64(sum_bits(&kept), is_tensor(p->unit) ? fp8_core_bits : 48);
    const int64_t room = INT64_C(1) << bits;
    const int64_t spacing = signs_only ? 1 : ceil_div(n, room);
    const int64_t widest =
        signs_only ? 1 : max_i64(min_i64(room / n, INT64_C(1) << kept.input_bits), 1);
    for (int64_t i = 0; i < rows * n; i++) {
        const uint64_t random = philox_64(key, (uint64_t)i, 0);
        const double size =
            (i / n + i % n) % spacing ? 0 : (double)(1 + (random >> 1) % (uint64_t)widest);
        values[i] = random & 1 ? -size : size;
    }
}

/* `lines` rows of a, or columns of b, of n values each. */
static double *make_values(const workload_recipe *r, const stream *s, int64_t lines, int64_t n)
{
    double *const values = allocate(lines * n, sizeof *values);
    if (r->fill == FILL_SUMMABLE)
        summable_rows(r, s->key, lines, n, s == &r->source.b, values);
    else if (r->fill == FILL_DRAWN && is_float(r->problem.dtype))
        draw_rows(s, r->first, lines, n, values);
    for (int64_t i = 0; r->fill == FILL_ONES && i < lines * n; i++)
        values[i] = 1;
    return values;
}

typedef struct {
    int64_t batch, lines, n;
    bool across; /* neighbours in memory belong to different lines */
} operand_shape;

static bool store_quickly(const workload_recipe *r, tolcal_dtype dtype, double *values,
                          int64_t count, void *data)
{
    return store_floats(dtype, r->no_subnormals, values, count, data);
}

/* For one matrix whose neighbours in memory belong to different lines. */
static bool store_across_quickly(const workload_recipe *r, tolcal_dtype dtype, double *values,
                                 operand_shape shape, void *data)
{
    const number_format *const f = format_of(dtype);
    void *const along = allocate(shape.lines * shape.n, (size_t)f->bytes);
    const bool is_stored = store_quickly(r, dtype, values, shape.lines * shape.n, along);
    for (int64_t k = 0; is_stored && k < shape.n; k++)
        for (int64_t line = 0; line < shape.lines; line++)
            store_bits(f, data, k * shape.lines + line, load_bits(f, along, line * shape.n + k));
    free(along);
    return is_stored;
}

/* Stores the values, and reads them back as stored. In the result, rows are lines. */
static tolcal_operand store(const workload_recipe *r, const stream *s, tolcal_dtype dtype,
                            operand_shape shape, double *values)
{
    const number_format *const f = format_of(dtype);
    const int64_t gap = r->strided ? 2 : 1;
    const int64_t batch_stride = shape.lines * shape.n * gap;
    const int64_t line_stride = shape.across ? gap : shape.n * gap;
    const int64_t term_stride = shape.across ? shape.lines * gap : gap;
    void *const data = allocate(shape.batch * batch_stride, (size_t)f->bytes);
    const tolcal_operand operand = {data, batch_stride, line_stride, term_stride};
    const bool is_contiguous = gap == 1 && (!shape.across || shape.lines == 1);
    if (is_contiguous && store_quickly(r, dtype, values, shape.batch * batch_stride, data))
        return operand;
    if (!is_contiguous && gap == 1 && shape.batch == 1 &&
        store_across_quickly(r, dtype, values, shape, data))
        return operand;
    for (int64_t line = 0; line < shape.batch * shape.lines; line++) {
        const int64_t start = line / shape.lines * batch_stride + line % shape.lines * line_stride;
        for (int64_t k = 0; k < shape.n; k++, values++) {
            const int64_t at = start + k * term_stride;
            if (f->kind != NUMBER_FLOAT)
                store_bits(f, data, at,
                           philox_64(s->key, (uint64_t)k, (uint64_t)(r->first + line)) &
                               (f->kind == NUMBER_BOOL ? 1 : UINT64_MAX));
            else if (!r->no_subnormals || fabs(*values) >= power_of_two(f->min_exponent))
                store_number(f, data, at, *values);
            *values = load_number(f, data, at);
        }
    }
    return operand;
}

/* A kernel that sums is handed the terms themselves. */
VECTORISED static void combine_terms(const workload_recipe *r, workload *w)
{
    const number_format *const f = format_of(w->problem.dtype);
    const term_rule rule = r->source.rule;
    const int64_t count = w->problem.rows * w->problem.n;
    if (rule == TERM_IS_A)
        return;
    for (int64_t i = 0; i < count; i++)
        w->a[i] = rule == TERM_IS_A_PLUS_B ? w->a[i] + w->b[i] : w->a[i] * w->a[i];
    if (f->bytes < 8)
        round_values(*f, 0, w->a, count);
}

static void make_rows(const workload_recipe *r, workload *w)
{
    tolcal_problem *const p = &w->problem;
    const operand_shape shape = {1, p->rows, p->n, r->transpose_a};
    const bool drawn = r->fill == FILL_DRAWN && is_float(p->dtype);
    const bool squares = drawn && r->source.rule == TERM_IS_A_SQUARED;
    const bool has_b = p->op == TOLCAL_DOT || tolcal_op_table[p->op].kind == OP_BINARY;
    w->a = make_values(r, &r->source.a, p->rows, p->n);
    if (has_b || (drawn && uses_b(r->source.rule)))
        w->b = make_values(r, squares ? &r->source.a : &r->source.b, p->rows, p->n);
    if (p->op == TOLCAL_SUM && drawn)
        combine_terms(r, w);
    p->a = store(r, &r->source.a, p->dtype, shape, w->a);
    if (has_b)
        p->b = store(r, &r->source.b, p->dtype_b, shape, w->b);
}

static void make_product(const workload_recipe *r, workload *w)
{
    tolcal_problem *const p = &w->problem;
    if (p->form == TOLCAL_DENSE) {
        w->a = make_values(r, &r->source.a, p->batch * p->rows, p->n);
        p->a = store(r, &r->source.a, p->dtype,
                     (operand_shape){p->batch, p->rows, p->n, r->transpose_a}, w->a);
    } else {
        random_sparsity(p, philox_64(r->source.a.key, (uint64_t)r->first, UINT64_MAX),
                        r->even_rows);
        w->a = make_values(r, &r->source.a, p->rows, ceil_div(p->entries, p->rows));
        p->a = store(r, &r->source.a, p->dtype, (operand_shape){1, 1, p->entries, false}, w->a);
    }
    w->b = make_values(r, &r->source.b, p->batch * p->columns, p->n);
    const tolcal_operand b =
        store(r, &r->source.b, p->dtype_b,
              (operand_shape){p->batch, p->columns, p->n, !r->transpose_b}, w->b);
    p->b = (tolcal_operand){b.data, b.batch_stride, b.column_stride, b.row_stride};
    if (p->beta != 0) {
        w->c = make_values(r, &r->c, p->batch * p->rows, p->columns);
        p->c = store(r, &r->c, p->acc, (operand_shape){p->batch, p->rows, p->columns, false}, w->c);
    }
}

void make_workload(const workload_recipe *recipe, workload *w)
{
    *w = (workload){.problem = recipe->problem, .may_flush = recipe->found.flushes};
    tolcal_problem *const p = &w->problem;
    if (p->form == TOLCAL_ROWS)
        make_rows(recipe, w);
    else
        make_product(recipe, w);
    p->out = allocate(p->batch * p->rows * p->columns, (size_t)format_of(p->acc)->bytes);
}

void free_workload(workload *w)
{
    const tolcal_problem *const p = &w->problem;
    const void *const owned[] = {
        w->a, w->b, w->c, p->a.data, p->b.data, p->c.data, p->row_index, p->column_index, p->out};
    for (int i = 0; i < COUNT_OF(owned); i++)
        free((void *)owned[i]);
}
