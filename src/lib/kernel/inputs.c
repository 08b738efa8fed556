/* Sets of inputs, and their memory. */
#include "lib/kernel/inputs.h"

#include <stdlib.h>

static tolcal_status make_input_set(size_t count, input_set *made)
{
    *made = (input_set){.arrays = calloc(count + 1, sizeof *made->arrays),
                        .memory = (void **)calloc(count + 1, sizeof *made->memory),
                        .layouts = calloc(count + 1, sizeof *made->layouts)};
    if (!made->arrays || !made->memory || !made->layouts)
        return TOLCAL_NO_MEMORY;
    made->count = count;
    return TOLCAL_OK;
}

tolcal_status tolcal_adopt_inputs(const tolcal_array *arrays, size_t count, input_set *made,
                                  char *message)
{
    if (make_input_set(count, made))
        return TOLCAL_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        char name[32];
        view v = {.array = arrays[i]};
        snprintf(name, sizeof name, "input %zu", i);
        if (!v.array.dtype)
            v.array.dtype = TOLCAL_F32;
        if (!dtype_name(v.array.dtype))
            return invalid(message, "%s has dtype %d, which names no type", name,
                           (int)v.array.dtype);
        if (v.array.data && tolcal_view(&arrays[i], name, &v, message))
            return TOLCAL_INVALID;
        made->arrays[i] = made->layouts[i] = v.array;
    }
    return TOLCAL_OK;
}

tolcal_status tolcal_borrow_inputs(const input_set *base, input_set *made)
{
    if (make_input_set(base->count, made))
        return TOLCAL_NO_MEMORY;
    memcpy(made->arrays, base->arrays, base->count * sizeof *base->arrays);
    memcpy(made->layouts, base->layouts, base->count * sizeof *base->layouts);
    made->is_laid_out = base->is_laid_out;
    return TOLCAL_OK;
}

void tolcal_free_inputs(input_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->memory[i]);
    free(set->arrays);
    free((void *)set->memory);
    free(set->layouts);
    *set = (input_set){0};
}

static bool is_row_major(const view *v)
{
    const view dense = tolcal_contiguous(NULL, v->array.dtype, v->array.rank, v->array.shape);
    return !memcmp(dense.array.strides, v->array.strides, (size_t)v->array.rank * sizeof(int64_t));
}

void tolcal_copy_elements(const view *from, const view *to)
{
    const number_format *const f = format_of(from->array.dtype);
    void *const target = (void *)to->array.data;
    if (from->count && is_row_major(from) && is_row_major(to)) {
        memcpy(target, from->array.data, (size_t)(from->count * f->bytes));
        return;
    }
    for (int64_t first = 0; first < from->count; first += CHUNK) {
        const int count = (int)min_i64(from->count - first, CHUNK);
        int64_t sources[CHUNK];
        int64_t targets[CHUNK];
        tolcal_read_offsets(from, first, count, sources);
        tolcal_read_offsets(to, first, count, targets);
        for (int i = 0; i < count; i++)
            store_bits(f, target, targets[i], load_bits(f, from->array.data, sources[i]));
    }
}

tolcal_status tolcal_own_input(input_set *set, size_t i)
{
    const view from = input_view(set, i);
    if (set->memory[i] || !from.count)
        return TOLCAL_OK;
    set->memory[i] = malloc((size_t)(from.count * format_of(from.array.dtype)->bytes));
    if (!set->memory[i])
        return TOLCAL_NO_MEMORY;
    const view to =
        tolcal_contiguous(set->memory[i], from.array.dtype, from.array.rank, from.array.shape);
    tolcal_copy_elements(&from, &to);
    set->arrays[i] = to.array;
    return TOLCAL_OK;
}

const char *tolcal_input_name(const tolcal_runs *runs, size_t i, char room[32])
{
    if (runs->uses && runs->uses[i].name)
        return runs->uses[i].name;
    snprintf(room, 32, "input %zu", i);
    return room;
}
