/* Arrays of any type, shape and strides. */
#include "lib/view.h"

#include <inttypes.h>

int64_t tolcal_count(int rank, const int64_t *shape)
{
    int64_t count = 1; /* of the extents that are not 0, so that every partial product is safe */
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || shape[axis] > MAX_ELEMENTS / count)
            return -1;
        count *= max_i64(shape[axis], 1);
        empty |= shape[axis] == 0;
    }
    return empty ? 0 : count;
}

view tolcal_contiguous(const void *data, tolcal_dtype dtype, int rank, const int64_t *shape)
{
    view v = {{data, dtype, rank, {0}, {0}}, 1};
    for (int axis = rank - 1; axis >= 0; axis--) {
        v.array.shape[axis] = shape[axis];
        v.array.strides[axis] = v.count;
        v.count *= shape[axis];
    }
    return v;
}

tolcal_status tolcal_view(const tolcal_array *a, const char *name, view *v, char *message)
{
    char shape[SHAPE_TEXT_SIZE];
    if (!a)
        return invalid(message, "%s is NULL", name);
    if (a->dtype && !dtype_name(a->dtype))
        return invalid(message, "%s has dtype %d, which names no type", name, (int)a->dtype);
    if (a->rank < 0 || a->rank > TOLCAL_MAX_RANK)
        return invalid(message, "%s has rank %d; the limit is %d", name, a->rank, TOLCAL_MAX_RANK);
    if (tolcal_count(a->rank, a->shape) < 0)
        return invalid(message,
                       "%s has shape %s; extents cannot be negative, nor hold over 2^48 elements",
                       name, tolcal_shape_text(a->rank, a->shape, shape));
    *v = tolcal_contiguous(a->data, a->dtype ? a->dtype : TOLCAL_F32, a->rank, a->shape);
    bool strided = false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (fabs((double)a->strides[axis]) * (double)max_i64(a->shape[axis], 1) >
            (double)MAX_ELEMENTS)
            return invalid(message,
                           "%s has a stride of %" PRId64 ", which spans over 2^48 elements", name,
                           a->strides[axis]);
        strided |= a->strides[axis] != 0;
    }
    if (strided)
        memcpy(v->array.strides, a->strides, (size_t)a->rank * sizeof *a->strides);
    return a->data || v->count == 0 ? TOLCAL_OK : invalid(message, "%s has no data", name);
}

bool tolcal_same_shape(const view *x, const view *y)
{
    return x->array.rank == y->array.rank &&
           !memcmp(x->array.shape, y->array.shape, (size_t)x->array.rank * sizeof(int64_t));
}

bool tolcal_broadcast_view(view *v, const view *to)
{
    const int extra = to->array.rank - v->array.rank;
    view wide = {{v->array.data, v->array.dtype, to->array.rank, {0}, {0}}, to->count};
    if (extra < 0)
        return false;
    for (int axis = 0; axis < to->array.rank; axis++) {
        const int64_t extent = axis < extra ? 1 : v->array.shape[axis - extra];
        if (extent != 1 && extent != to->array.shape[axis])
            return false;
        wide.array.shape[axis] = to->array.shape[axis];
        wide.array.strides[axis] = extent == 1 ? 0 : v->array.strides[axis - extra];
    }
    *v = wide;
    return true;
}

int64_t tolcal_move_last(view *v, uint32_t mask)
{
    const tolcal_array before = v->array;
    int64_t moved = 1;
    int next = 0;
    for (uint32_t last = 0; last <= 1; last++)
        for (int axis = 0; axis < before.rank; axis++)
            if ((mask >> axis & 1) == last) {
                v->array.shape[next] = before.shape[axis];
                v->array.strides[next++] = before.strides[axis];
                moved *= last ? before.shape[axis] : 1;
            }
    return moved;
}

void tolcal_unravel(const view *v, int64_t flat, int64_t index[TOLCAL_MAX_RANK])
{
    memset(index, 0, TOLCAL_MAX_RANK * sizeof *index);
    for (int axis = v->array.rank - 1; axis >= 0 && flat; axis--) {
        index[axis] = flat % v->array.shape[axis];
        flat /= v->array.shape[axis];
    }
}

int64_t tolcal_offset_of(const view *v, int64_t flat)
{
    int64_t index[TOLCAL_MAX_RANK];
    int64_t offset = 0;
    tolcal_unravel(v, flat, index);
    for (int axis = 0; axis < v->array.rank; axis++)
        offset += index[axis] * v->array.strides[axis];
    return offset;
}

typedef struct {
    int64_t offset, stride, length;
} run;

/* The evenly spaced elements from `flat` on, across as many of the last axes as allow it. */
static run run_at(const view *v, int64_t flat, int64_t most)
{
    int64_t length = 1;
    int64_t stride = 1;
    for (int axis = v->array.rank - 1; axis >= 0; axis--) {
        if (length == 1)
            stride = v->array.strides[axis];
        else if (v->array.shape[axis] != 1 && v->array.strides[axis] != stride * length)
            break;
        length *= v->array.shape[axis];
    }
    return (run){tolcal_offset_of(v, flat), stride, min_i64(length - flat % length, most)};
}

/* Each constant format, and a stride of 1, compiles to a loop of its own. */
HOST_DEVICE void convert_run(number_format f, const void *data, run r, double *values)
{
    if (r.stride == 1)
        for (int64_t i = 0; i < r.length; i++)
            values[i] = load_number(&f, data, r.offset + i);
    else
        for (int64_t i = 0; i < r.length; i++)
            values[i] = load_number(&f, data, r.offset + i * r.stride);
}

/* A bf16 is the top half of an f32. */
HOST_DEVICE void convert_bf16(const void *data, run r, double *values)
{
    const number_format f = {.bytes = 2};
    if (r.stride == 1)
        for (int64_t i = 0; i < r.length; i++)
            values[i] = float_from_bits((uint32_t)load_bits(&f, data, r.offset + i) << 16);
    else
        for (int64_t i = 0; i < r.length; i++)
            values[i] =
                float_from_bits((uint32_t)load_bits(&f, data, r.offset + i * r.stride) << 16);
}

VECTORISED static void read_run(const tolcal_array *a, run r, double *values)
{
    const number_format *const f = format_of(a->dtype);
    if (r.stride == 0) { /* a broadcast */
        const double only = load_number(f, a->data, r.offset);
        for (int64_t i = 0; i < r.length; i++)
            values[i] = only;
    } else if (a->dtype == TOLCAL_F64 && r.stride == 1)
        memcpy(values, (const char *)a->data + r.offset * 8, (size_t)r.length * sizeof *values);
    else if (f->kind == NUMBER_FLOAT && f->bytes == 4)
        convert_run((number_format){.kind = NUMBER_FLOAT, .bytes = 4}, a->data, r, values);
    else if (a->dtype == TOLCAL_F64)
        convert_run((number_format){.kind = NUMBER_FLOAT, .bytes = 8}, a->data, r, values);
    else if (a->dtype == TOLCAL_BF16)
        convert_bf16(a->data, r, values);
    else
        convert_run(*f, a->data, r, values);
}

void tolcal_read(const view *v, int64_t first, int64_t count, double *values)
{
    for (int64_t done = 0; done < count;) {
        const run r = run_at(v, first + done, count - done);
        read_run(&v->array, r, values + done);
        done += r.length;
    }
}

const double *tolcal_peek(const view *v, int64_t first, int64_t count, double *room)
{
    if (v->array.dtype == TOLCAL_F64 && count > 0 &&
        (uintptr_t)v->array.data % _Alignof(double) == 0) {
        const run r = run_at(v, first, count);
        if (r.stride == 1 && r.length == count)
            return (const double *)v->array.data + r.offset;
    }
    tolcal_read(v, first, count, room);
    return room;
}

void tolcal_read_or_fill(const view *v, double otherwise, int64_t first, int count, double *values)
{
    if (v->array.data) {
        tolcal_read(v, first, count, values);
        return;
    }
    for (int i = 0; i < count; i++)
        values[i] = otherwise;
}

void tolcal_read_offsets(const view *v, int64_t first, int count, int64_t *offsets)
{
    for (int done = 0; done < count;) {
        const run r = run_at(v, first + done, count - done);
        for (int64_t i = 0; i < r.length; i++)
            offsets[done++] = r.offset + i * r.stride;
    }
}

void tolcal_prefetch(const view *v, int64_t first, int64_t count)
{
    const int line_bytes = 64;
    const int bytes = format_of(v->array.dtype)->bytes;
    const run r = first < v->count ? run_at(v, first, count) : (run){0};
    for (int64_t at = 0; r.stride == 1 && at < r.length * bytes; at += line_bytes)
        __builtin_prefetch((const char *)v->array.data + r.offset * bytes + at);
}

void tolcal_read_integers(const view *v, int64_t first, int64_t count, int64_t *values)
{
    for (int64_t done = 0; done < count;) {
        const run r = run_at(v, first + done, count - done);
        for (int64_t i = 0; i < r.length; i++)
            values[done++] =
                load_integer(format_of(v->array.dtype), v->array.data, r.offset + i * r.stride);
    }
}

double tolcal_rms_of(const view *v, int64_t first, int64_t count)
{
    long double squares = 0; /* for its range */
    for (int64_t done = 0; done < count; done += CHUNK) {
        double values[CHUNK];
        const int64_t length = min_i64(count - done, CHUNK);
        tolcal_read(v, first + done, length, values);
        for (int i = 0; i < length; i++)
            squares += isfinite(values[i]) ? (long double)values[i] * values[i] : 0;
    }
    return count ? (double)sqrtl(squares / (long double)count) : 0;
}

int64_t tolcal_sample_place(const view *v, int i, int count)
{
    assert(i < count && count <= v->count);
    const int64_t step = v->count / count;
    /* The second term moves along rows whose length divides the step. */
    return i * step + i % step;
}

void tolcal_finite_range(const view *v, double *low, double *high)
{
    double least = INFINITY;
    double greatest = -INFINITY;
    for (int64_t first = 0; first < v->count; first += CHUNK) {
        double room[CHUNK];
        const int count = (int)min_i64(v->count - first, CHUNK);
        const double *const values = tolcal_peek(v, first, count, room);
#pragma omp simd reduction(min : least) reduction(max : greatest)
        for (int i = 0; i < count; i++) {
            const bool is_finite = fabs(values[i]) < INFINITY;
            least = smaller(is_finite ? values[i] : INFINITY, least);
            greatest = larger(is_finite ? values[i] : -INFINITY, greatest);
        }
    }
    *low = least <= greatest ? least : 0;
    *high = least <= greatest ? greatest : 0;
}

int tolcal_read_sample(const view *v, double values[CHUNK])
{
    const int count = (int)min_i64(v->count, CHUNK);
    for (int i = 0; i < count; i++)
        tolcal_read(v, tolcal_sample_place(v, i, count), 1, &values[i]);
    return count;
}

bool tolcal_fits_type(const view *v, tolcal_dtype dtype)
{
    double values[CHUNK];
    const int count = tolcal_read_sample(v, values);
    for (int i = 0; i < count; i++)
        if (!isnan(values[i]) && round_to(format_of(dtype), values[i]) != values[i])
            return false;
    return true;
}

const char *tolcal_shape_text(int rank, const int64_t *shape, char text[SHAPE_TEXT_SIZE])
{
    size_t used = (size_t)snprintf(text, SHAPE_TEXT_SIZE, "[");
    for (int axis = 0; axis < rank && used < SHAPE_TEXT_SIZE; axis++)
        used += (size_t)snprintf(text + used, SHAPE_TEXT_SIZE - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    if (used < SHAPE_TEXT_SIZE)
        snprintf(text + used, SHAPE_TEXT_SIZE - used, "]");
    return text;
}
