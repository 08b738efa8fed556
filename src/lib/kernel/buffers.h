/* The arrays that a kernel and its reference are handed, in memory of our own. */
#ifndef TOLCAL_BUFFERS_H
#define TOLCAL_BUFFERS_H

#include "lib/view.h"

typedef enum {
    BUFFERS_INPUTS, /* with the types and strides of the caller's arrays, which must have data */
    BUFFERS_ALIKE,  /* the same, where the caller's need none */
    BUFFERS_WIDE    /* contiguous, with floats as f64 and integers as i64 */
} buffer_kind;

/* From an array's lowest address to its highest. */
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

/* Sets every bit of a float, which is NaN in each type that has one but the fnuz ones; and every
 * byte of an integer to `fill`. */
void tolcal_poison(buffers *b, unsigned char fill);

/* Whatever lies between the elements is copied too, as it is. */
void tolcal_copy_input(buffers *b, size_t i, const tolcal_array *input, const tolcal_nudging *how);

void tolcal_widen(buffers *wide, const buffers *from);

#endif
