/* Giving a set of inputs other layouts, other sizes, or repeated indices. */
#ifndef TOLCAL_REARRANGE_H
#define TOLCAL_REARRANGE_H

#include "lib/kernel/inputs.h"

typedef enum { LAYOUT_AS_GIVEN, LAYOUT_TRANSPOSED, LAYOUT_PADDED, LAYOUT_STRIDED } layout_change;

typedef enum {
    RESIZE_LENGTH, /* every axis of length `from` gets the length `to` */
    RESIZE_AXIS,   /* only `axis` of `input` does */
    RESIZE_BATCH,  /* only the first axis does: of the seeds, and of inputs with two axes or more */
    RESIZE_ALL     /* every length from 2 up grows by one */
} resizing_scope;

typedef struct {
    resizing_scope scope;
    int64_t from, to;
    int64_t start; /* the old index at which a shortened axis starts */
    size_t input;
    int axis;
    size_t batch_inputs; /* only the first so many inputs have the batch; 0 for all */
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

/* How many of their axes have that length. */
int tolcal_count_axes(const tolcal_runs *runs, const input_set *set, int64_t length);

/* The axes of an input that may change. The two parts of a complex value stay together. */
int tolcal_free_rank(const tolcal_runs *runs, const input_set *set, size_t i);

/* Sets `made`, which must be freed whatever the status. */
tolcal_status tolcal_resize_inputs(const tolcal_runs *runs, const input_set *base,
                                   const resizing *how, input_set *made);

/* These are for an input of integers that is the set's own. */
void tolcal_zero_an_integer(input_set *set, size_t i);
void tolcal_repeat_indices(input_set *set, size_t i);

#endif
