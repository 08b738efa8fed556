/* Copies of a caller's arrays, with their strides and alignment, between guard zones. */
#include "lib/kernel/buffers.h"

#include <stdlib.h>

#include "lib/kernel/inputs.h"
#include "lib/kernel/nudge.h"

#define BUFFER_ALIGNMENT 256 /* a device allocator's, which covers any vector load */
/* A guard zone holds a tile of 128 more rows, within these sizes. */
#define GUARD_ROWS 128
#define LEAST_GUARD 4096
#define MOST_GUARD (1 << 20)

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
    const int64_t row = v.array.rank > 1 ? llabs(v.array.strides[v.array.rank - 2]) * bytes : 0;
    const int64_t wanted =
        kind == BUFFERS_WIDE ? 0 : min_i64(max_i64(GUARD_ROWS * row, LEAST_GUARD), MOST_GUARD);
    const int64_t head = ceil_div(wanted + before * bytes, BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT;
    const int64_t misalignment =
        kind == BUFFERS_WIDE ? 0 : (int64_t)((uintptr_t)like->data % BUFFER_ALIGNMENT);
    const int64_t end = head + misalignment + (span - before) * bytes + wanted;
    const size_t size = (size_t)(end / BUFFER_ALIGNMENT + 1) * BUFFER_ALIGNMENT;
    b->spans[i] = (buffer_span){aligned_alloc(BUFFER_ALIGNMENT, size), size};
    if (!b->spans[i].memory)
        return TOLCAL_NO_MEMORY;
    b->arrays[i] = v.array;
    b->arrays[i].data = b->starts[i] = b->spans[i].memory + head + misalignment;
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

/* A stray integer may be used as an index, so those are 0, and then 1 in every eighth byte. */
static void fill_pattern(const buffers *b, size_t i, int pattern, char *memory)
{
    const size_t size = b->spans[i].size;
    const bool holds_floats = is_float(b->arrays[i].dtype);
    memset(memory, holds_floats ? 0xff : 0, size);
    for (size_t at = 0; pattern && at < size; at += sizeof(uint64_t)) {
        const uint64_t random = scramble_bits((uintptr_t)b->spans[i].memory + at);
        const uint64_t bits = holds_floats ? random : 1;
        memcpy(memory + at, &bits, sizeof bits);
    }
}

void tolcal_fill_guards(buffers *b, int pattern)
{
    for (size_t i = 0; i < b->count; i++)
        fill_pattern(b, i, pattern, b->spans[i].memory);
}

void tolcal_poison(buffers *b, unsigned char fill)
{
    for (size_t i = 0; i < b->count; i++) {
        const view to = buffer_view(b, i);
        uint64_t bits;
        memset(&bits, is_float(to.array.dtype) ? 0xff : fill, sizeof bits);
        view from = to;
        from.array.data = &bits;
        memset(from.array.strides, 0, sizeof from.array.strides);
        tolcal_copy_elements(&from, &to);
    }
}

tolcal_status tolcal_find_overrun(const buffers *b, int pattern, size_t *overrun)
{
    for (*overrun = 0; *overrun < b->count; ++*overrun) {
        const buffer_span *const span = &b->spans[*overrun];
        char *const expected = malloc(span->size);
        if (!expected)
            return TOLCAL_NO_MEMORY;
        const view elements = buffer_view(b, *overrun);
        view copy = elements;
        copy.array.data = expected + ((const char *)elements.array.data - span->memory);
        fill_pattern(b, *overrun, pattern, expected);
        tolcal_copy_elements(&elements, &copy);
        const bool is_intact = !memcmp(expected, span->memory, span->size);
        free(expected);
        if (!is_intact)
            break;
    }
    return TOLCAL_OK;
}

void tolcal_copy_input(buffers *b, size_t i, const tolcal_array *input)
{
    const view to = buffer_view(b, i);
    if (input->data)
        tolcal_copy_elements(&(view){*input, to.count}, &to);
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
