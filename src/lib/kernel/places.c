/* Cutting an array into places, and naming them. */
#include "lib/kernel/places.h"

#include <inttypes.h>

#define STRETCH 16 /* the narrowest tile of a matrix unit */

int tolcal_partitions(const view *shape, partition partitions[MOST_PARTITIONS])
{
    const int rank = shape->array.rank;
    const int64_t count = shape->count;
    const int64_t width = rank ? shape->array.shape[rank - 1] : 1;
    int made = 0;
    partitions[made++] = (partition){PLACE_WHOLE, 0, count, 1};
    if (width >= FEWEST_IN_LINE && width < count)
        partitions[made++] = (partition){PLACE_ROW, 0, width, count / width};
    for (int axis = 0; axis < rank; axis++) {
        const int64_t extent = shape->array.shape[axis];
        const bool gives_rows = axis < rank - 1 && extent * width == count;
        if (extent > 1 && count / extent >= FEWEST_IN_LINE && !gives_rows)
            partitions[made++] = (partition){PLACE_SLICE, axis, shape->array.strides[axis], extent};
    }
    if (count > STRETCH && width != STRETCH)
        partitions[made++] = (partition){PLACE_STRETCH, 0, STRETCH, ceil_div(count, STRETCH)};
    partitions[made++] = (partition){PLACE_ELEMENT, 0, 1, count};
    return made;
}

/* The first `rank` of an element's indices. */
static void put_indices(text_buffer *t, const view *shape, int64_t flat, int rank)
{
    int64_t index[TOLCAL_MAX_RANK];
    char text[SHAPE_TEXT_SIZE];
    tolcal_unravel(shape, flat, index);
    if (rank == 1)
        tolcal_put(t, "%" PRId64, index[0]);
    else
        tolcal_put(t, "%s", tolcal_shape_text(rank, index, text));
}

void tolcal_put_place(text_buffer *t, const view *shape, const place *p)
{
    const int rank = shape->array.rank;
    const int64_t start = first_member(p).index;
    switch (p->partition.kind) {
    case PLACE_NONE:
        tolcal_put(t, "nowhere");
        break;
    case PLACE_WHOLE:
        tolcal_put(t, "in the whole array");
        break;
    case PLACE_ROW:
        tolcal_put(t, "in row ");
        put_indices(t, shape, start, rank - 1);
        break;
    case PLACE_SLICE:
        if (p->partition.axis == rank - 1)
            tolcal_put(t, "in column %" PRId64, p->number);
        else
            tolcal_put(t, "at index %" PRId64 " of axis %d", p->number, p->partition.axis);
        break;
    case PLACE_STRETCH:
        tolcal_put(t, "in elements ");
        put_indices(t, shape, start, rank);
        tolcal_put(t, " to ");
        put_indices(t, shape, min_i64(start + STRETCH, shape->count) - 1, rank);
        break;
    case PLACE_ELEMENT:
        tolcal_put(t, "in element ");
        put_indices(t, shape, start, rank);
        break;
    case PLACE_OUTLIERS:
        tolcal_put(t, "in scattered elements, such as ");
        put_indices(t, shape, p->number, rank);
        break;
    case PLACE_GAIN:
        tolcal_put(t, "in the whole array, as a factor");
        break;
    case PLACE_OFFSET:
        tolcal_put(t, "in the whole array, as an offset");
        break;
    }
}
