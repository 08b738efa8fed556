/* Arrays of any type, shape and strides, read in row-major order a chunk at a time. */
#ifndef TOLCAL_VIEW_H
#define TOLCAL_VIEW_H

#include "core/words.h"

#define CHUNK 512
#define MAX_ELEMENTS (INT64_C(1) << 48)
#define SHAPE_TEXT_SIZE 96

/* A tolcal_array whose dtype and strides are filled in, so that a stride of 0 means 0. */
typedef struct {
    tolcal_array array;
    int64_t count;
} view;

/* Validates a caller's array. `name` is for the message. */
tolcal_status tolcal_view(const tolcal_array *array, const char *name, view *v, char *message);

view tolcal_contiguous(const void *data, tolcal_dtype dtype, int rank, const int64_t *shape);

/* The product of the extents, or -1 if one is negative or it is over MAX_ELEMENTS. */
int64_t tolcal_count(int rank, const int64_t *shape);

bool tolcal_same_shape(const view *x, const view *y);

/* As NumPy does. False if the shapes do not allow it. */
bool tolcal_broadcast_view(view *v, const view *to);

/* Moves the axes in `mask` to the end, and returns the product of their extents. */
int64_t tolcal_move_last(view *v, uint32_t mask);

void tolcal_unravel(const view *v, int64_t flat, int64_t index[TOLCAL_MAX_RANK]);
int64_t tolcal_offset_of(const view *v, int64_t flat);

void tolcal_read(const view *v, int64_t first, int64_t count, double *values);
void tolcal_read_integers(const view *v, int64_t first, int64_t count, int64_t *values);

static inline double element_at(const view *v, int64_t flat)
{
    double x;
    tolcal_read(v, flat, 1, &x);
    return x;
}

/* The same values without a copy, if they are doubles that lie in a row. Else it reads them into
 * `room`, and returns that. */
const double *tolcal_peek(const view *v, int64_t first, int64_t count, double *room);

/* `otherwise` throughout, if the view has no data. */
void tolcal_read_or_fill(const view *v, double otherwise, int64_t first, int count, double *values);

/* The offsets of `count` elements from `first` on. The view needs no data. */
void tolcal_read_offsets(const view *v, int64_t first, int count, int64_t *offsets);

/* Starts fetching values that will be read soon, if they are contiguous. */
void tolcal_prefetch(const view *v, int64_t first, int64_t count);

/* Of `count` values from `first` on. Those that are not finite count as 0. */
double tolcal_rms_of(const view *v, int64_t first, int64_t count);

/* The least and the greatest of its finite values; both 0 if it has none. */
void tolcal_finite_range(const view *v, double *low, double *high);

/* Up to CHUNK values from all over the array. Returns how many. */
int tolcal_read_sample(const view *v, double values[CHUNK]);

/* Where the i-th of `count` values from all over the array lies. */
int64_t tolcal_sample_place(const view *v, int i, int count);

/* Whether such a sample could have been stored in that type. */
bool tolcal_fits_type(const view *v, tolcal_dtype dtype);

/* "[2, 3]" */
const char *tolcal_shape_text(int rank, const int64_t *shape, char text[SHAPE_TEXT_SIZE]);

#endif
