/* The arrays that a kernel and its reference are handed, in memory of our own with guard zones. */
#ifndef TOLCAL_BUFFERS_H
#define TOLCAL_BUFFERS_H

#include "core/words.h"
#include "lib/view.h"

typedef enum {
    BUFFERS_INPUTS, /* with the types, strides and alignment of the caller's, which must have data
                     */
    BUFFERS_ALIKE,  /* the same, where the caller's need none */
    BUFFERS_WIDE    /* contiguous, with floats as f64 and integers as i64 */
} buffer_kind;

/* An array's memory, with a guard zone at each end. */
typedef struct {
    char *memory;
    size_t size;
} buffer_span;

typedef struct {
    size_t count;
    tolcal_array *arrays;
    void **starts; /* the arrays' data, to write to */
    buffer_span *spans;
} buffers;

/* Free them whatever the status. */
tolcal_status tolcal_make_buffers(buffers *b, const tolcal_array *like, size_t count,
                                  buffer_kind kind, char *message);
void tolcal_free_buffers(buffers *b);

/* Fills all of the memory: the guard zones, the gaps between elements, and the elements. Pattern 0
 * is NaN, so that a stray read shows. Pattern 1 is varied, so that any stray write does. */
void tolcal_fill_guards(buffers *b, int pattern);

/* Sets every bit of a float element, which is NaN in each type that has one but the fnuz ones; and
 * every byte of an integer one to `fill`. */
void tolcal_poison(buffers *b, unsigned char fill);

/* Sets *overrun to the first array beside whose elements the pattern is gone, or to b->count. */
tolcal_status tolcal_find_overrun(const buffers *b, int pattern, size_t *overrun);

/* The input has that buffer's type and shape, and any strides. */
void tolcal_copy_input(buffers *b, size_t i, const tolcal_array *input);

void tolcal_widen(buffers *wide, const buffers *from);

static inline view buffer_view(const buffers *b, size_t i)
{
    return (view){b->arrays[i], tolcal_count(b->arrays[i].rank, b->arrays[i].shape)};
}

#endif
