/* What the variants need to know of one input. */
#include "lib/kernel/input_facts.h"

#include "lib/kernel/nudge.h"
#include "lib/kernel/rearrange.h"

/* Not if each row is one value throughout, as a broadcast's is. One or two rows of a few values
 * could be so by chance. */
static bool has_equal_halves(const view *v, int64_t width)
{
    if (width % 2 || v->count <= 2 * width)
        return false;
    bool differs = false;
    for (int64_t row = 0; row < v->count; row += width)
        for (int64_t k = row; k < row + width / 2; k++) {
            const double x = element_at(v, k);
            if (element_at(v, k + width / 2) != x)
                return false;
            differs |= x != element_at(v, row);
        }
    return differs;
}

input_facts tolcal_facts_of(const tolcal_runs *runs, const input_set *given, size_t i)
{
    const view v = input_view(given, i);
    const tolcal_dtype dtype = v.array.dtype;
    const bool is_free = role_of_input(runs, i) == TOLCAL_ARGUMENT && v.count > 0;
    const int parts = runs->uses && runs->uses[i].is_complex;
    input_facts facts = {.is_varied = is_free && can_be_nudged(dtype),
                         .is_indices = is_free && may_hold_indices(dtype) && v.count > 1,
                         .rank = v.array.rank - parts,
                         .count = v.count,
                         .width = 1,
                         .format = format_of(dtype)};
    for (int axis = (int)max_i64(facts.rank - 1, 0); axis < v.array.rank; axis++)
        facts.width *= v.array.shape[axis];
    if (facts.is_varied) {
        tolcal_finite_range(&v, &facts.low, &facts.high);
        facts.deviation = tolcal_rms_of(&v, 0, v.count);
        facts.has_equal_halves = has_equal_halves(&v, facts.width);
    }
    return facts;
}
