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

void tolcal_put_index(text_buffer *t, const view *shape, int64_t flat)
{
    int64_t index[TOLCAL_MAX_RANK];
    char text[SHAPE_TEXT_SIZE];
    tolcal_unravel(shape, flat, index);
    tolcal_put(t, "%s", tolcal_shape_text(shape->array.rank, index, text));
}

static void put_lines(text_buffer *t, edge_side side, int64_t count, const char *one,
                      const char *many)
{
    static const char *const sides[] = {"last", "first", "first and last"};
    if (count == 1)
        tolcal_put(t, "the %s %s", sides[side], one);
    else
        tolcal_put(t, "the %s %" PRId64 " %s", sides[side], count, many);
}

static void put_edge(text_buffer *t, int rank, const edge *e)
{
    tolcal_put(t, "in ");
    if (e->rows && e->axis == rank - 2) {
        put_lines(t, e->side, e->rows, "row", "rows");
    } else if (e->rows) {
        put_lines(t, e->side, e->rows, "index", "indices");
        tolcal_put(t, " of axis %d", e->axis);
    }
    if (e->rows && e->columns)
        tolcal_put(t, " and ");
    if (e->columns && rank == 1)
        put_lines(t, e->side, e->columns, "element", "elements");
    else if (e->columns)
        put_lines(t, e->side, e->columns, "column", "columns");
}

static const char *last_name(const partition *part, int rank)
{
    if (part->kind == PLACE_ROW)
        return "row";
    return part->axis == rank - 1 ? "column" : "one";
}

void tolcal_put_place(text_buffer *t, const view *shape, const place *p)
{
    const int rank = shape->array.rank;
    const int64_t start = first_member(p).index;
    const bool is_line = p->partition.kind == PLACE_ROW || p->partition.kind == PLACE_SLICE;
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
    case PLACE_EDGE:
        put_edge(t, rank, &p->edge);
        break;
    }
    if (is_line && p->number == p->partition.count - 1)
        tolcal_put(t, ", the last %s", last_name(&p->partition, rank));
}
