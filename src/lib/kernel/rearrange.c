/* Giving a set of inputs other layouts, other sizes, or repeated indices. */
#include "lib/kernel/rearrange.h"

#include <stdlib.h>

#include "lib/kernel/nudge.h"

#define ROW_GAP 16   /* elements, which keeps the alignment of a 16-byte load in any type */
#define FEW_VALUES 3 /* so that many writers meet in one place, and still some places differ */

int tolcal_free_rank(const tolcal_runs *runs, const input_set *set, size_t i)
{
    if (role_of_input(runs, i) == TOLCAL_STILL || !input_view(set, i).count)
        return 0;
    return set->arrays[i].rank - (runs->uses && runs->uses[i].is_complex);
}

/* Lays the axes out densely, from the one with the smallest stride in `order` to that with the
 * largest. The innermost of the first `rank` axes gets `stride` times its due, and the next a gap.
 */
static void set_strides(tolcal_array *layout, const int64_t *order, int rank, int64_t stride,
                        int64_t gap)
{
    bool is_placed[TOLCAL_MAX_RANK] = {false};
    int64_t next = 1;
    if (rank < layout->rank) {
        layout->strides[rank] = 1;
        next = layout->shape[rank];
    }
    const int64_t parts = next;
    next *= stride;
    for (int placed = 0; placed < rank; placed++) {
        int inner = -1;
        for (int axis = rank - 1; axis >= 0; axis--)
            if (!is_placed[axis] && (inner < 0 || llabs(order[axis]) < llabs(order[inner])))
                inner = axis;
        is_placed[inner] = true;
        layout->strides[inner] = order[inner] ? next : 0; /* a broadcast stays one */
        if (order[inner])
            next = next * layout->shape[inner] + (placed == 0 ? gap * parts : 0);
    }
}

static bool has_same_layout(const tolcal_array *x, const tolcal_array *y)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] > 1 && x->strides[axis] != y->strides[axis])
            return false;
    return true;
}

bool tolcal_lay_out_inputs(const tolcal_runs *runs, layout_change change, input_set *set)
{
    bool has_changed = false;
    for (size_t i = 0; i < set->count; i++) {
        const int rank = tolcal_free_rank(runs, set, i);
        const tolcal_array before = set->layouts[i];
        int64_t order[TOLCAL_MAX_RANK];
        if (rank < (change == LAYOUT_STRIDED ? 1 : 2))
            continue;
        memcpy(order, before.strides, sizeof order);
        if (change == LAYOUT_TRANSPOSED && order[rank - 1] && order[rank - 2]) {
            order[rank - 1] = before.strides[rank - 2];
            order[rank - 2] = before.strides[rank - 1];
        }
        set_strides(&set->layouts[i], order, rank, change == LAYOUT_STRIDED ? 2 : 1,
                    change == LAYOUT_PADDED ? ROW_GAP : 0);
        has_changed |= !has_same_layout(&before, &set->layouts[i]);
    }
    set->is_laid_out = true;
    return has_changed;
}

int tolcal_list_lengths(const tolcal_runs *runs, const input_set *set, int64_t *lengths, int most)
{
    int count = 0;
    for (size_t i = 0; i < set->count; i++)
        for (int axis = tolcal_free_rank(runs, set, i) - 1; axis >= 0 && count < most; axis--) {
            const int64_t length = set->arrays[i].shape[axis];
            bool is_new = length > 1;
            for (int k = 0; k < count; k++)
                is_new &= lengths[k] != length;
            if (is_new)
                lengths[count++] = length;
        }
    return count;
}

int tolcal_count_axes(const tolcal_runs *runs, const input_set *set, int64_t length)
{
    int count = 0;
    for (size_t i = 0; i < set->count; i++)
        for (int axis = 0; axis < tolcal_free_rank(runs, set, i); axis++)
            count += set->arrays[i].shape[axis] == length;
    return count;
}

/* As positions are: 0, 1, 2 and so on. */
static bool counts_up(const view *v)
{
    const number_format *const f = format_of(v->array.dtype);
    bool does = may_hold_indices(v->array.dtype) && v->array.rank && v->count > 1 &&
                v->count == v->array.shape[v->array.rank - 1];
    for (int64_t k = 0; does && k < v->count; k++)
        does = load_integer(f, v->array.data, k * v->array.strides[v->array.rank - 1]) == k;
    return does;
}

/* A longer axis goes on with values from its own middle. */
static void copy_resized(const view *from, const resizing *how, const view *to)
{
    const number_format *const f = format_of(from->array.dtype);
    const bool is_counting = to->count > from->count && counts_up(from);
    for (int64_t flat = 0; flat < to->count; flat++) {
        int64_t index[TOLCAL_MAX_RANK];
        int64_t offset = 0;
        tolcal_unravel(to, flat, index);
        for (int axis = 0; axis < to->array.rank; axis++) {
            int64_t k = index[axis];
            const int64_t length = from->array.shape[axis];
            if (to->array.shape[axis] != length)
                k = k < length ? k + how->start : (k + length / 2) % length;
            offset += k * from->array.strides[axis];
        }
        const uint64_t bits = is_counting ? (uint64_t)flat : load_bits(f, from->array.data, offset);
        store_bits(f, (void *)to->array.data, flat, bits);
    }
}

/* Whether `length` is the shortest axis that integers up to `high` fit, and they fill much of it.
 */
static bool is_their_axis(const tolcal_runs *runs, const input_set *set, double high,
                          int64_t length)
{
    bool is = high < (double)length && 2 * high >= (double)length;
    for (size_t i = 0; i < set->count; i++)
        for (int axis = 0; axis < tolcal_free_rank(runs, set, i); axis++)
            is &= set->arrays[i].shape[axis] >= length || (double)set->arrays[i].shape[axis] < high;
    return is;
}

/* Integers that reach the old length are lengths or offsets, and follow it. Smaller ones may be
 * indices into such an axis, and must stay within it. If it grows far, the largest goes along. */
static tolcal_status fit_integers(const tolcal_runs *runs, const input_set *base, input_set *set,
                                  size_t i, resizing how)
{
    const view given = input_view(base, i);
    const view v = input_view(set, i);
    double low;
    double high;
    tolcal_finite_range(&given, &low, &high);
    if (how.scope == RESIZE_ALL && high > 1 && high < 0x1p62 &&
        tolcal_count_axes(runs, base, (int64_t)high))
        how = (resizing){.from = (int64_t)high, .to = (int64_t)high + 1};
    if (how.scope == RESIZE_ALL || how.scope == RESIZE_BATCH)
        return TOLCAL_OK;
    const bool are_lengths = high == (double)how.from && how.scope == RESIZE_LENGTH;
    const bool goes_along = how.scope == RESIZE_LENGTH && how.to > 2 * how.from && v.count > 1 &&
                            !counts_up(&given) && is_their_axis(runs, base, high, how.from);
    if (!are_lengths && !goes_along &&
        !(v.array.rank > 0 && high <= (double)how.from && high >= (double)how.to))
        return TOLCAL_OK;
    if (tolcal_own_input(set, i))
        return TOLCAL_NO_MEMORY;
    const number_format *const f = format_of(v.array.dtype);
    for (int64_t k = 0; k < v.count; k++) {
        int64_t x = load_integer(f, set->memory[i], k);
        if (are_lengths)
            x = x == how.from ? how.to : min_i64(x, how.to);
        else if (goes_along && (double)x == high)
            x += how.to - how.from;
        else if (x >= how.to)
            x %= how.to;
        store_bits(f, set->memory[i], k, (uint64_t)x);
    }
    return TOLCAL_OK;
}

static tolcal_status resize_input(input_set *set, size_t i, int rank, int axes, const resizing *how)
{
    const view from = input_view(set, i);
    const tolcal_array before = set->layouts[i];
    tolcal_array *const layout = &set->layouts[i];
    for (int axis = 0; axis < axes; axis++)
        if (how->scope == RESIZE_ALL)
            layout->shape[axis] += layout->shape[axis] > 1;
        else if (layout->shape[axis] == how->from &&
                 (how->scope != RESIZE_AXIS || (i == how->input && axis == how->axis)))
            layout->shape[axis] = how->to;
    if (!memcmp(layout->shape, before.shape, sizeof before.shape))
        return TOLCAL_OK;
    /* A failure that needs gaps must keep them as it shrinks. */
    if (how->to > how->from || !set->is_laid_out)
        set_strides(layout, before.strides, rank, 1, 0);
    const int64_t count = tolcal_count(layout->rank, layout->shape);
    set->memory[i] = count > 0 ? malloc((size_t)(count * format_of(layout->dtype)->bytes)) : NULL;
    if (!set->memory[i])
        return TOLCAL_NO_MEMORY;
    const view to = tolcal_contiguous(set->memory[i], layout->dtype, layout->rank, layout->shape);
    copy_resized(&from, how, &to);
    set->arrays[i] = to.array;
    return TOLCAL_OK;
}

tolcal_status tolcal_resize_inputs(const tolcal_runs *runs, const input_set *base,
                                   const resizing *how, input_set *made)
{
    tolcal_status status = tolcal_borrow_inputs(base, made);
    size_t batched = 0;
    for (size_t i = 0; status == TOLCAL_OK && i < base->count; i++) {
        const int rank = tolcal_free_rank(runs, base, i);
        const bool is_seed = role_of_input(runs, i) == TOLCAL_SEED;
        int axes = rank;
        if (how->scope == RESIZE_BATCH) {
            const bool is_batched =
                rank > 0 && (!how->batch_inputs || (rank > 1 && batched < how->batch_inputs));
            batched += is_batched && !is_seed;
            axes = is_batched || (is_seed && rank > 0);
        }
        status = resize_input(made, i, rank, axes, how);
        if (status == TOLCAL_OK && role_of_input(runs, i) == TOLCAL_ARGUMENT &&
            may_hold_indices(made->arrays[i].dtype))
            status = fit_integers(runs, base, made, i, *how);
    }
    made->is_laid_out = true;
    return status;
}

static bool are_sorted(const input_set *set, size_t i)
{
    const number_format *const f = format_of(set->arrays[i].dtype);
    const int64_t count = input_view(set, i).count;
    bool is_sorted = true;
    for (int64_t k = 1; k < count; k++)
        is_sorted &= load_integer(f, set->memory[i], k - 1) <= load_integer(f, set->memory[i], k);
    return is_sorted;
}

/* A length of 0 is an empty row. So is an offset that equals the one before it. */
void tolcal_zero_an_integer(input_set *set, size_t i)
{
    const number_format *const f = format_of(set->arrays[i].dtype);
    const int64_t count = input_view(set, i).count;
    if (!are_sorted(set, i))
        store_bits(f, set->memory[i], count / 2, 0);
    else if (count > 2)
        store_bits(f, set->memory[i], count / 2, load_bits(f, set->memory[i], count / 2 - 1));
}

/* Sorted integers may be offsets, so they stay sorted and keep their ends. */
void tolcal_repeat_indices(input_set *set, size_t i)
{
    const number_format *const f = format_of(set->arrays[i].dtype);
    void *const values = set->memory[i];
    const int64_t count = input_view(set, i).count;
    const bool is_sorted = are_sorted(set, i);
    uint64_t few[FEW_VALUES];
    for (int k = 0; k < FEW_VALUES; k++)
        few[k] = load_bits(f, values, (count - 1) * k / (FEW_VALUES - 1));
    for (int64_t k = 0; k < count - is_sorted; k++) {
        const uint64_t choice = is_sorted ? (uint64_t)(k * FEW_VALUES / count)
                                          : scramble_bits((uint64_t)k) % FEW_VALUES;
        store_bits(f, values, k, few[choice]);
    }
}
