#include "lib/graph/room.h"

#include <stdlib.h>

#include "core/spec.h"
#include "lib/judge/spread.h"

/* What tolcal_start_spread() takes. */
#define BYTES_FOR_AN_OUTPUT (2 * sizeof(double) + KEPT_RERUNS * sizeof(float))

static bool may_be_sliced(const walk *w, tolcal_node id)
{
    for (int i = 0; i < w->region_count; i++)
        if (id >= w->regions[i].region.first && id <= w->regions[i].region.last)
            return true;
    return false;
}

/* A value that is no larger than an operand may share that one's memory. */
static bool is_held_whole(const walk *w, tolcal_node id)
{
    const graph_node *const node = &w->graph->nodes[id];
    bool grows = operands_read(node) > 0;
    for (int k = 0; k < operands_read(node); k++)
        grows &= w->shapes[id].count > w->shapes[node->operands[k]].count;
    return grows && w->uses[id].last_user && !w->uses[id].is_only_picked && !node->op->is_view &&
           !may_be_sliced(w, id);
}

static bool is_granted(double bytes)
{
    /* Without `volatile`, a compiler may drop the call and take it to have succeeded. */
    void *volatile memory = bytes < (double)SIZE_MAX ? malloc((size_t)bytes + 1) : NULL;
    const bool granted = memory != NULL;
    free(memory);
    return granted;
}

tolcal_status tolcal_require_room(const walk *w, char *message)
{
    const tolcal_graph *const g = w->graph;
    tolcal_node largest = g->outputs[0].node;
    double for_largest = 0;
    double for_outputs = 0;
    for (int i = 0; i < g->output_count; i++) {
        const tolcal_node id = g->outputs[i].node;
        const double bytes = BYTES_FOR_AN_OUTPUT * (double)w->shapes[id].count;
        for_outputs += bytes;
        largest = bytes > for_largest ? id : largest;
        for_largest = fmax(bytes, for_largest);
    }
    double for_a_value = 0;
    for (tolcal_node id = 1; id <= g->node_count; id++) {
        const double bytes =
            is_held_whole(w, id) ? sizeof(double) * (double)w->shapes[id].count : 0;
        for_a_value = fmax(bytes, for_a_value);
        largest = bytes > for_largest ? id : largest;
        for_largest = fmax(bytes, for_largest);
    }
    const double needed = for_outputs + for_a_value;
    if (is_granted(needed))
        return TOLCAL_OK;
    const tolcal_array *const array = &w->shapes[largest].array;
    char shape[SHAPE_TEXT_SIZE];
    return invalid(message,
                   "this check needs over %.1f GB, which the system refuses. Most of it is for "
                   "node %d (%s), of shape %s: test on fewer rows or a smaller batch",
                   needed / 1e9, (int)largest, name_of_op(&g->nodes[largest]),
                   tolcal_shape_text(array->rank, array->shape, shape));
}
