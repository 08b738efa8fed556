/* Giving a set of inputs other layouts, other sizes, or repeated indices. */
#ifndef TOLCAL_REARRANGE_H
#define TOLCAL_REARRANGE_H

#include "lib/kernel/inputs.h"

typedef enum { LAYOUT_AS_GIVEN, LAYOUT_TRANSPOSED, LAYOUT_PADDED, LAYOUT_STRIDED } layout_change;

/* Every axis of length `from` gets the length `to`, and starts at its old index `start`. */
typedef struct {
    int64_t from, to, start;
    bool is_batch; /* only the first axis changes, of the inputs with two or more, and of the seeds
                    */
    size_t batch_inputs; /* and only of the first so many of those inputs; 0 for all */
} resizing;

/* Narrower integers are nearly always quantised values or masks. */
static inline bool may_hold_indices(tolcal_dtype dtype)
{
    return !is_float(dtype) && format_of(dtype)->bytes >= 4;
}

/* Returns whether any layout has changed. */
bool tolcal_lay_out_inputs(const tolcal_runs *runs, layout_change change, input_set *set);

/* The different lengths, of 2 or more, that the inputs' axes have. Returns how many, up to `most`.
 */
int tolcal_list_lengths(const tolcal_runs *runs, const input_set *set, int64_t *lengths, int most);

/* Sets `made`, which must be freed whatever the status. */
tolcal_status tolcal_resize_inputs(const tolcal_runs *runs, const input_set *base,
                                   const resizing *how, input_set *made);

/* For an input that is the set's own. */
void tolcal_repeat_indices(input_set *set, size_t i);

#endif
