/* Copies of a caller's arrays, with their strides. */
#include "lib/kernel/buffers.h"

#include <stdlib.h>

#define BUFFER_ALIGNMENT 256 /* a device allocator's, which covers any vector load */

static tolcal_status make_buffer(buffers *b, size_t i, const tolcal_array *like, buffer_kind kind,
                                 char *message)
{
    char name[32];
    tolcal_array described = *like;
    view v;
    snprintf(name, sizeof name, "%s %zu", kind == BUFFERS_INPUTS ? "input" : "output", i);
    if (kind != BUFFERS_INPUTS)
        described.data = like; /* any address will do, since none is read */
    if (tolcal_view(&described, name, &v, message))
        return TOLCAL_INVALID;
    if (kind == BUFFERS_WIDE)
        v = tolcal_contiguous(NULL, is_float(v.array.dtype) ? TOLCAL_F64 : TOLCAL_I64, like->rank,
                              like->shape);
    int64_t before = 0; /* elements that lie below the first one */
    int64_t span = v.count > 0;
    for (int axis = 0; v.count && axis < v.array.rank; axis++) {
        const int64_t reach = (v.array.shape[axis] - 1) * v.array.strides[axis];
        before += max_i64(-reach, 0);
        span += llabs(reach);
    }
    const int64_t bytes = format_of(v.array.dtype)->bytes;
    const int64_t room = (span * bytes / BUFFER_ALIGNMENT + 1) * BUFFER_ALIGNMENT;
    b->spans[i] =
        (buffer_span){aligned_alloc(BUFFER_ALIGNMENT, (size_t)room), (size_t)(span * bytes)};
    if (!b->spans[i].memory)
        return TOLCAL_NO_MEMORY;
    b->arrays[i] = v.array;
    b->arrays[i].data = b->starts[i] = b->spans[i].memory + before * bytes;
    return TOLCAL_OK;
}

tolcal_status tolcal_make_buffers(buffers *b, const tolcal_array *like, size_t count,
                                  buffer_kind kind, char *message)
{
    b->arrays = calloc(count + 1, sizeof *b->arrays);
    b->starts = (void **)calloc(count + 1, sizeof *b->starts);
    b->spans = calloc(count + 1, sizeof *b->spans);
    if (!b->arrays || !b->starts || !b->spans)
        return TOLCAL_NO_MEMORY;
    b->count = count;
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < count; i++)
        status = make_buffer(b, i, &like[i], kind, message);
    return status;
}

void tolcal_free_buffers(buffers *b)
{
    for (size_t i = 0; i < b->count; i++)
        free(b->spans[i].memory);
    free(b->arrays);
    free((void *)b->starts);
    free(b->spans);
}

void tolcal_poison(buffers *b, unsigned char fill)
{
    for (size_t i = 0; i < b->count; i++)
        memset(b->spans[i].memory, is_float(b->arrays[i].dtype) ? 0xff : fill, b->spans[i].size);
}

void tolcal_copy_input(buffers *b, size_t i, const tolcal_array *input, const tolcal_nudging *how)
{
    const buffer_span *const span = &b->spans[i];
    if (!span->size)
        return;
    const ptrdiff_t before = (char *)b->starts[i] - span->memory;
    memcpy(span->memory, (const char *)input->data - before, span->size);
    if (how->run)
        tolcal_nudge(input, b->starts[i], how);
}

void tolcal_widen(buffers *wide, const buffers *from)
{
    for (size_t i = 0; i < wide->count; i++) {
        const tolcal_array *const array = &from->arrays[i];
        const view v = {*array, tolcal_count(array->rank, array->shape)};
        if (is_float(array->dtype))
            tolcal_read(&v, 0, v.count, wide->starts[i]);
        else
            tolcal_read_integers(&v, 0, v.count, wide->starts[i]);
    }
}
