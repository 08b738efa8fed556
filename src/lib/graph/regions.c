/* Finding a graph's regions, and the axes along which they can be cut. */
#include "lib/graph/regions.h"

#include <stdlib.h>

#include "lib/graph/nodes/values.h"

#define UNDECIDED (-3)

/* The judge holds six doubles for each output, so slicing a value gains nothing unless that is
 * several times larger than they are. */
#define TIMES_THE_OUTPUTS 4

/* A product reads the whole of one factor for each slice, so slices are made as large as that
 * factor is, up to this many times their usual size. */
#define MOST_GROWTH 32

typedef struct {
    const tolcal_graph *graph;
    const view *shapes;
    const node_use *uses;
    int64_t large; /* more elements than this */
} region_search;

/* A view of an input takes no memory, however large it is. */
static bool is_large(const region_search *s, tolcal_node id)
{
    const graph_node *const node = &s->graph->nodes[id];
    return s->uses[id].last_user && s->shapes[id].count > s->large && !node->op->is_input &&
           !node->op->is_view;
}

/* Whether the node is a large one of the region's own, or a view of one. */
static bool holds_large(const region_search *s, const region *r, tolcal_node id)
{
    while (!is_imported(r, s->graph, id) && s->graph->nodes[id].op->is_view)
        id = s->graph->nodes[id].operands[0];
    return !is_imported(r, s->graph, id) && is_large(s, id);
}

/* From the next large node on, for as long as any is held. */
static void find_span(const region_search *s, tolcal_node from, region *r)
{
    const tolcal_graph *const g = s->graph;
    while (from <= g->node_count && !is_large(s, from))
        from++;
    if (from > g->node_count)
        return;
    r->first = r->last = from;
    for (tolcal_node id = from; id <= r->last && id <= g->node_count; id++) {
        if (is_large(s, id))
            r->largest = max_i64(r->largest, s->shapes[id].count);
        if (holds_large(s, r, id))
            r->last = (tolcal_node)max_i64(r->last, s->uses[id].last_user);
    }
}

/* Works back from the last node's axis to every operand's. False if an op mixes values along its
 * axis, if two users need different parts of a value, or if the largest values would stay whole. */
static bool follow_axis(const region_search *s, const region *r, int last_axis, region_cut *cut)
{
    const tolcal_graph *const g = s->graph;
    for (tolcal_node id = r->first; id <= r->last; id++)
        cut->axes[id - r->first][0] = UNDECIDED;
    for (tolcal_node id = r->last; id >= r->first; id--) {
        const graph_node *const node = &g->nodes[id];
        const view *const shape = &s->shapes[id];
        int *const axes = cut->axes[id - r->first];
        if (!s->uses[id].last_user || node->op->is_input)
            continue;
        if (axes[0] == UNDECIDED) { /* only later nodes use it, as they do the last */
            const bool is_alike =
                last_axis < node->rank && shape->array.shape[last_axis] == cut->extent;
            axes[0] = is_alike ? last_axis : NOT_CUT;
        }
        if (axes[0] == NOT_CUT && is_large(s, id) && shape->count == r->largest)
            return false;
        for (int k = 0; k < operands_read(node); k++) {
            const tolcal_node operand = node->operands[k];
            const cut_request request = {node, shape, axes[0], k, &s->shapes[operand]};
            axes[1 + k] = NOT_CUT;
            if (axes[0] != NOT_CUT)
                axes[1 + k] = node->op->cut ? node->op->cut(&request) : CANNOT_CUT;
            if (axes[1 + k] == CANNOT_CUT)
                return false;
            if (is_imported(r, g, operand))
                continue;
            int *const theirs = &cut->axes[operand - r->first][0];
            if (*theirs != UNDECIDED && *theirs != axes[1 + k])
                return false;
            *theirs = axes[1 + k];
        }
    }
    return true;
}

static int64_t size_of_slices(const region_search *s, const region *r, int64_t usual)
{
    int64_t size = usual;
    for (tolcal_node id = r->first; id <= r->last; id++) {
        const graph_node *const node = &s->graph->nodes[id];
        for (int k = 0; node->op->is_bilinear && s->uses[id].last_user && k < 2; k++) {
            const tolcal_array *const x = &s->shapes[node->operands[k]].array;
            if (!holds_large(s, r, node->operands[k]))
                size = max_i64(size, x->shape[x->rank - 1] * x->shape[x->rank - 2]);
        }
    }
    return min_i64(size, MOST_GROWTH * usual);
}

static bool has_large_export(const region_search *s, const region *r)
{
    for (tolcal_node id = r->first; id <= r->last; id++)
        if (is_exported(r, s->graph, s->uses, id) && s->shapes[id].count > s->large)
            return true;
    return false;
}

/* The outermost axes first, until the slices are small enough. */
static bool find_cuts(const region_search *s, int64_t slice_size, region *r)
{
    const tolcal_array *const last = &s->shapes[r->last].array;
    const int64_t wanted = size_of_slices(s, r, slice_size);
    int64_t size = r->largest;
    for (int axis = 0; axis < last->rank && size > wanted; axis++) {
        region_cut cut = {.extent = last->shape[axis]};
        if (cut.extent < 2)
            continue;
        cut.axes = calloc((size_t)(r->last - r->first) + 1, sizeof *cut.axes);
        if (!cut.axes)
            return false;
        if (!follow_axis(s, r, axis, &cut)) {
            free(cut.axes);
            continue;
        }
        size /= cut.extent;
        cut.piece = max_i64(wanted / max_i64(size, 1), 1);
        cut.piece = ceil_div(cut.extent, ceil_div(cut.extent, cut.piece)); /* evened out */
        size *= cut.piece;
        r->cuts[r->cut_count++] = cut;
    }
    return true;
}

bool tolcal_find_region(const tolcal_graph *graph, const view *shapes, const node_use *uses,
                        int64_t slice_size, tolcal_node from, region *found)
{
    int64_t outputs = 0;
    for (int i = 0; i < graph->output_count; i++)
        outputs = min_i64(outputs + shapes[graph->outputs[i].node].count, MAX_ELEMENTS);
    const region_search s = {graph, shapes, uses, max_i64(slice_size, TIMES_THE_OUTPUTS * outputs)};
    for (;; from = found->last + 1) {
        *found = (region){0};
        find_span(&s, from, found);
        if (!found->first || found->last > graph->node_count) {
            *found = (region){0};
            return true;
        }
        if (!has_large_export(&s, found) && !find_cuts(&s, slice_size, found))
            return false;
        if (found->cut_count)
            return true;
    }
}

void tolcal_free_region(region *r)
{
    for (int c = 0; c < r->cut_count; c++)
        free(r->cuts[c].axes);
}

bool tolcal_next_slice(region_slice *slice)
{
    for (int c = slice->region->cut_count - 1; c >= 0; c--) {
        slice->starts[c] += slice->region->cuts[c].piece;
        if (slice->starts[c] < slice->region->cuts[c].extent)
            return true;
        slice->starts[c] = 0;
    }
    return false;
}

view tolcal_part_of(const region_slice *slice, tolcal_node id, int k, view whole, int64_t *origin)
{
    const region *const r = slice->region;
    for (int c = 0; c < r->cut_count; c++) {
        const region_cut *const cut = &r->cuts[c];
        const int axis = cut->axes[id - r->first][1 + k];
        if (axis == NOT_CUT)
            continue;
        const int64_t length = min_i64(cut->extent - slice->starts[c], cut->piece);
        whole.count = whole.count / cut->extent * length;
        whole.array.shape[axis] = length;
        if (whole.array.data)
            whole = tolcal_shifted(whole, slice->starts[c] * whole.array.strides[axis]);
        if (origin)
            origin[axis] = slice->starts[c];
    }
    return whole;
}
