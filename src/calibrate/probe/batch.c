/* Running a kernel on chosen inputs. */
#include "calibrate/probe/batch.h"

#include "io/diag.h"
#include "philox.h"

probe_batch new_batch(const backend *b, const test_case *c, int64_t rows)
{
    return (probe_batch){.backend = b,
                         .c = *c,
                         .rows = rows,
                         .a = allocate(rows * c->n, sizeof(double)),
                         .b = allocate(rows * c->n, sizeof(double)),
                         .results = allocate(rows, sizeof(double))};
}

void clear_batch(probe_batch *batch)
{
    const size_t size = (size_t)(batch->rows * batch->c.n) * sizeof(double);
    memset(batch->a, 0, size);
    memset(batch->b, 0, size);
}

void free_batch(probe_batch *batch)
{
    free(batch->a);
    free(batch->b);
    free(batch->results);
}

/* With `across`, neighbours in memory belong to different rows. */
static tolcal_operand store_rows(const probe_batch *batch, const double *values, tolcal_dtype dtype,
                                 bool across)
{
    const number_format *const f = format_of(dtype);
    const int64_t n = batch->c.n;
    const int64_t row_stride = across ? 1 : n;
    const int64_t term_stride = across ? batch->rows : 1;
    void *const data = allocate(batch->rows * n, (size_t)f->bytes);
    for (int64_t row = 0; row < batch->rows; row++)
        for (int64_t k = 0; k < n; k++)
            if (values[row * n + k] != 0)
                store_number(f, data, row * row_stride + k * term_stride, values[row * n + k]);
    return (tolcal_operand){data, batch->rows * n, row_stride, term_stride};
}

/* Fills p->out, which has room for the whole problem's outputs. */
static void compute(probe_batch *batch, const tolcal_problem *p)
{
    memset(p->out, UNWRITTEN, (size_t)(p->rows * p->columns * format_of(p->acc)->bytes));
    if (batch->outcome != CALL_DONE)
        return;
    if (batch->may_decline)
        batch->outcome = backend_try(batch->backend, p);
    else if (!backend_compute(batch->backend, p))
        batch->outcome = CALL_FAILED;
}

/* Of a whole matrix product, only the row or the column that holds this element of the diagonal. */
static void compute_with_vector(probe_batch *batch, tolcal_problem p, int64_t i)
{
    const int64_t n = batch->c.n;
    const bool is_column = layout_table[batch->c.layout].columns == 1;
    const number_format *const f = format_of(is_column ? p.dtype_b : p.dtype);
    const double *const values = (is_column ? batch->b : batch->a) + i * n;
    void *const vector = allocate(n, (size_t)f->bytes);
    for (int64_t k = 0; k < n; k++)
        store_number(f, vector, k, values[k]);
    if (is_column) {
        p.b = (tolcal_operand){vector, n, 1, 1};
        p.columns = 1;
    } else {
        p.a = (tolcal_operand){vector, n, n, 1};
        p.rows = 1;
    }
    compute(batch, &p);
    batch->results[i] = load_number(format_of(p.acc), p.out, i);
    free(vector);
}

void run_batch(probe_batch *batch)
{
    const layout_info *const layout = &layout_table[batch->c.layout];
    const bool dense = layout->form == TOLCAL_DENSE;
    const number_format *const acc = format_of(batch->c.acc);
    tolcal_problem p = problem_of(&batch->c);
    p.rows = batch->rows;
    p.columns = dense ? batch->rows : 1;
    p.n = batch->c.n;
    p.a = store_rows(batch, batch->a, p.dtype, layout->transpose_a);
    if (p.op == TOLCAL_DOT || tolcal_op_table[p.op].kind == OP_BINARY)
        p.b = store_rows(batch, batch->b, p.dtype_b, dense && !layout->transpose_b);
    if (dense)
        p.b = (tolcal_operand){p.b.data, p.b.batch_stride, p.b.column_stride, p.b.row_stride};
    p.out = allocate(p.rows * p.columns, (size_t)acc->bytes);

    if (!has_vector(layout))
        compute(batch, &p);
    for (int64_t row = 0; row < p.rows; row++)
        if (has_vector(layout))
            compute_with_vector(batch, p, row);
        else
            batch->results[row] = load_number(acc, p.out, dense ? row * p.columns + row : row);
    free(p.out);
    free((void *)p.a.data);
    free((void *)p.b.data);
}

uint64_t probe_random(uint64_t purpose, int64_t index)
{
    return philox_64(purpose, (uint64_t)index, 0);
}
