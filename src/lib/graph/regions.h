/* Stretches of a graph whose values are far larger than its outputs, such as attention's scores.
 * Their rows and heads never mix, so they can be evaluated a slice at a time. */
#ifndef TOLCAL_REGIONS_H
#define TOLCAL_REGIONS_H

#include "lib/graph/uses.h"

/* One way in which a region is cut. */
typedef struct {
    int64_t extent, piece;
    /* For each of the region's nodes, the axis that is cut, and then that of each operand. */
    int (*axes)[1 + MAX_OPERANDS];
} region_cut;

typedef struct {
    tolcal_node first, last;
    int64_t largest; /* value, in elements */
    int cut_count;
    region_cut cuts[TOLCAL_MAX_RANK];
} region;

/* The slice that starts at these places, one for each cut. */
typedef struct {
    const region *region;
    int64_t starts[TOLCAL_MAX_RANK];
} region_slice;

/* The next region that starts at or after `from`; its `first` is 0 if there is none. Its slices
 * have about `slice_size` elements. False if memory ran out. Free it in any case. */
bool tolcal_find_region(const tolcal_graph *graph, const view *shapes, const node_use *uses,
                        int64_t slice_size, tolcal_node from, region *found);
void tolcal_free_region(region *r);

/* False after the last. The first has all starts 0. */
bool tolcal_next_slice(region_slice *slice);

#define NODE_ITSELF (-1)

/* The part of `whole` that the slice needs, where that is operand k of a node, or NODE_ITSELF.
 * `origin` gets its first index, and may be NULL. */
view tolcal_part_of(const region_slice *slice, tolcal_node id, int k, view whole, int64_t *origin);

/* Whether a node in the region takes this operand from outside it. */
static inline bool is_imported(const region *r, const tolcal_graph *g, tolcal_node operand)
{
    return operand < r->first || g->nodes[operand].op->is_input;
}

/* Whether a node in the region is used after it. */
static inline bool is_exported(const region *r, const tolcal_graph *g, const node_use *uses,
                               tolcal_node id)
{
    return uses[id].last_user > r->last && !g->nodes[id].op->is_input;
}

#endif
