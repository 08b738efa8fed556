/* The memory under a walk's values. */
#include "lib/graph/nodes/values.h"

#include <stdlib.h>

struct block {
    int64_t count, users;
    double elements[];
};

static block *take(pool *p, int64_t count)
{
    for (int i = 0; i < POOL_SIZE; i++)
        if (p->spare[i] && p->spare[i]->count == count) {
            block *const found = p->spare[i];
            p->spare[i] = NULL;
            return found;
        }
    return malloc(sizeof(block) + (size_t)count * sizeof(double));
}

void *tolcal_new_value(pool *p, const view *shape, tolcal_dtype dtype, value *v)
{
    const int64_t count = ceil_div(shape->count * format_of(dtype)->bytes, sizeof(double));
    block *const b = take(p, count);
    *v = (value){.memory = b};
    if (!b)
        return NULL;
    b->count = count;
    b->users = 1;
    v->v = tolcal_contiguous(b->elements, dtype, shape->array.rank, shape->array.shape);
    return b->elements;
}

value tolcal_share(const value *v)
{
    if (v->memory)
        v->memory->users++;
    return *v;
}

void tolcal_release(pool *p, value *v)
{
    block *const b = v->memory;
    *v = (value){0};
    if (!b || --b->users > 0)
        return;
    /* An empty place, or else the smallest block's. */
    int place = 0;
    for (int i = 1; i < POOL_SIZE && p->spare[place]; i++)
        if (!p->spare[i] || p->spare[i]->count < p->spare[place]->count)
            place = i;
    free(p->spare[place]);
    p->spare[place] = b;
}

void tolcal_drain(pool *p)
{
    for (int i = 0; i < POOL_SIZE; i++)
        free(p->spare[i]);
    *p = (pool){0};
}

bool tolcal_is_contiguous(const view *v)
{
    int64_t stride = 1;
    for (int axis = v->array.rank - 1; axis >= 0; axis--) {
        if (v->array.shape[axis] > 1 && v->array.strides[axis] != stride)
            return false;
        stride *= v->array.shape[axis];
    }
    return true;
}

static bool fills_its_block(const value *v)
{
    return v->memory && v->v.array.dtype == TOLCAL_F64 && v->v.count == v->memory->count &&
           tolcal_is_contiguous(&v->v);
}

double *tolcal_if_unshared(const value *v)
{
    return fills_its_block(v) && v->memory->users == 1 ? v->memory->elements : NULL;
}

const double *tolcal_if_shared(const value *v)
{
    return fills_its_block(v) && v->memory->users > 1 ? v->memory->elements : NULL;
}

view tolcal_shifted(view v, int64_t elements)
{
    if (v.count)
        v.array.data = (const char *)v.array.data + elements * format_of(v.array.dtype)->bytes;
    return v;
}

void tolcal_read_whole(const view *v, int64_t first, int64_t count, int64_t *values)
{
    if (!is_float(v->array.dtype)) {
        tolcal_read_integers(v, first, count, values);
        return;
    }
    for (int64_t done = 0; done < count; done += CHUNK) {
        double floats[CHUNK];
        const int64_t length = min_i64(count - done, CHUNK);
        tolcal_read(v, first + done, length, floats);
        for (int i = 0; i < length; i++)
            values[done + i] = truncated(floats[i]);
    }
}

void tolcal_copy_into(const view *from, const view *to)
{
    double *const start = (double *)to->array.data;
    for (int64_t first = 0; first < from->count; first += CHUNK) {
        const int count = (int)min_i64(from->count - first, CHUNK);
        int64_t offsets[CHUNK];
        union {
            double floats[CHUNK];
            int64_t integers[CHUNK];
        } read;
        tolcal_read_offsets(to, first, count, offsets);
        tolcal_read_as(!is_float(to->array.dtype), from, first, count, &read);
        for (int i = 0; i < count; i++)
            memcpy(start + offsets[i], &read.floats[i], sizeof *start);
    }
}

void tolcal_read_as(bool whole, const view *v, int64_t first, int64_t count, void *values)
{
    if (whole)
        tolcal_read_whole(v, first, count, values);
    else
        tolcal_read(v, first, count, values);
}
