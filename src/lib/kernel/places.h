/* The sets of elements in which an error is looked for. */
#ifndef TOLCAL_PLACES_H
#define TOLCAL_PLACES_H

#include "lib/text.h"
#include "lib/view.h"

/* The variance of a shorter line is not known to within half of itself. */
#define FEWEST_IN_LINE 8
#define MOST_PARTITIONS (TOLCAL_MAX_RANK + 4)

typedef enum {
    PLACE_NONE,
    PLACE_WHOLE,
    PLACE_ROW,
    PLACE_SLICE,   /* one index along one axis: a column, a head, a channel */
    PLACE_STRETCH, /* a few neighbours, as one tile's share of a row is */
    PLACE_ELEMENT,
    PLACE_OUTLIERS, /* the elements that are far noisier than the reference's */
    PLACE_GAIN,     /* all of them, in proportion to their values */
    PLACE_OFFSET,   /* all of them, alike */
    PLACE_EDGE      /* it is only named, and never walked */
} place_kind;

/* Element i, in row-major order, is in place (i / stride) % count. */
typedef struct {
    place_kind kind;
    int axis; /* of a slice */
    int64_t stride, count;
} partition;

typedef enum { EDGE_LAST, EDGE_FIRST, EDGE_BOTH } edge_side;

/* So many indices at one end of `axis`, or at both; and so many of the last axis. */
typedef struct {
    edge_side side;
    int axis;
    int64_t rows, columns;
} edge;

typedef struct {
    partition partition;
    int64_t number;
    edge edge;
} place;

static inline place whole_array(const view *shape)
{
    return (place){.partition = {PLACE_WHOLE, 0, shape->count, 1}};
}

static inline place one_element(const view *shape, int64_t index)
{
    return (place){.partition = {PLACE_ELEMENT, 0, 1, shape->count}, .number = index};
}

/* Rows too short to average over count as one. */
static inline int64_t row_width(const view *shape)
{
    const int64_t width = shape->array.rank ? shape->array.shape[shape->array.rank - 1] : 1;
    return width < FEWEST_IN_LINE ? shape->count : width;
}

/* From the whole array to single elements. Returns how many there are. */
int tolcal_partitions(const view *shape, partition partitions[MOST_PARTITIONS]);

/* Walks over a place's elements:
 *
 *     for (member m = first_member(p); m.index < count; next_member(p, &m))
 */
typedef struct {
    int64_t index, left; /* `left` more follow it directly */
} member;

static inline member first_member(const place *p)
{
    return (member){p->number * p->partition.stride, p->partition.stride - 1};
}

static inline void next_member(const place *p, member *m)
{
    m->index++;
    if (m->left-- == 0) {
        m->index += (p->partition.count - 1) * p->partition.stride;
        m->left = p->partition.stride - 1;
    }
}

/* "[2, 5]" */
void tolcal_put_index(text_buffer *t, const view *shape, int64_t flat);

/* "in row [2, 5]", "in column 7" */
void tolcal_put_place(text_buffer *t, const view *shape, const place *p);

#endif
