/* The length and the scale of each row of a sparse matrix. */
#include "lib/check/sparse_terms.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    view index, values; /* values has no data if the caller gave none */
    int64_t rows;
    double *lengths, *rms;
} sparse_rows;

static int64_t index_at(const sparse_rows *s, int64_t i)
{
    int64_t value;
    tolcal_read_integers(&s->index, i, 1, &value);
    return value;
}

static void add_entry(sparse_rows *s, int64_t row, int64_t entry)
{
    const double value = element_at(&s->values, entry);
    s->rms[row] = isfinite(value) ? hypot(s->rms[row], value) : s->rms[row];
}

static tolcal_status read_csr(sparse_rows *s, char *message)
{
    if (s->index.count != s->rows + 1)
        return invalid(
            message, "there are %" PRId64 " row pointers; %" PRId64 " rows need one more than that",
            s->index.count, s->rows);
    const int64_t base = index_at(s, 0); /* 1 in Fortran */
    for (int64_t row = 0; row < s->rows; row++) {
        const int64_t start = index_at(s, row);
        const int64_t end = index_at(s, row + 1);
        if (start < 0 || end < start || end - start > MAX_TERMS)
            return invalid(message,
                           "row %" PRId64 " runs from entry %" PRId64 " to %" PRId64
                           "; row pointers must not fall",
                           row, start, end);
        s->lengths[row] = (double)(end - start);
    }
    if (!s->values.array.data)
        return TOLCAL_OK;
    if (base < 0 || index_at(s, s->rows) - base != s->values.count)
        return invalid(message,
                       "the row pointers end at %" PRId64 ", but input a has %" PRId64 " values",
                       index_at(s, s->rows), s->values.count);
    for (int64_t row = 0, entry = 0; row < s->rows; row++)
        for (int64_t k = 0; k < (int64_t)s->lengths[row]; k++)
            add_entry(s, row, entry++);
    return TOLCAL_OK;
}

static tolcal_status read_coo(sparse_rows *s, char *message)
{
    if (s->values.array.data && s->values.count != s->index.count)
        return invalid(message,
                       "there are %" PRId64 " row indices, but input a has %" PRId64 " values",
                       s->index.count, s->values.count);
    for (int64_t entry = 0; entry < s->index.count; entry++) {
        const int64_t row = index_at(s, entry);
        if (row < 0 || row >= s->rows)
            return invalid(message,
                           "entry %" PRId64 " is in row %" PRId64 ", but the output has %" PRId64
                           " rows",
                           entry, row, s->rows);
        s->lengths[row]++;
        if (s->values.array.data)
            add_entry(s, row, entry);
    }
    return TOLCAL_OK;
}

/* One number for each row, spread over the row's outputs. */
static view for_each_row(const double *numbers, const view *outputs)
{
    view v = tolcal_contiguous(NULL, TOLCAL_F64, outputs->array.rank, outputs->array.shape);
    v.array.data = numbers;
    for (int axis = 0; axis < v.array.rank; axis++)
        v.array.strides[axis] = axis == 0;
    return v;
}

tolcal_status tolcal_sparse_terms(const tolcal_options *options, const view *outputs, view *lengths,
                                  view *scales, void **memory, char *message)
{
    const bool csr = options->row_pointers != NULL;
    sparse_rows s = {.rows = outputs->array.rank ? outputs->array.shape[0] : 1};
    if (csr && options->row_indices)
        return invalid(message, "give row pointers or row indices, not both");
    if (tolcal_view(csr ? options->row_pointers : options->row_indices, "the sparse rows", &s.index,
                    message) ||
        (options->a && tolcal_view(options->a, "input a", &s.values, message)))
        return TOLCAL_INVALID;
    if (is_float(s.index.array.dtype))
        return invalid(message, "sparse rows must be integers, not %s",
                       dtype_name(s.index.array.dtype));
    *memory = s.lengths = calloc((size_t)s.rows + 1, 2 * sizeof(double));
    if (!s.lengths)
        return TOLCAL_NO_MEMORY;
    s.rms = s.lengths + s.rows;
    *lengths = for_each_row(s.lengths, outputs);
    *scales = for_each_row(s.rms, outputs);
    if (csr ? read_csr(&s, message) : read_coo(&s, message))
        return TOLCAL_INVALID;
    for (int64_t row = 0; row < s.rows; row++)
        s.rms[row] /= sqrt(fmax(s.lengths[row], 1));
    return TOLCAL_OK;
}
