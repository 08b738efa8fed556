/* Ops that only rearrange values. Most are views, and copy nothing. */
#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/graph/ops/internal.h"

static void copy_shape(const view *x, int64_t *shape)
{
    memcpy(shape, x->array.shape, sizeof x->array.shape);
}

static bool shape_broadcast(const graph_node *node, const view *const x[MAX_OPERANDS],
                            int64_t *shape)
{
    view from = *x[0];
    view sized = {.array = {.rank = node->rank}};
    memcpy(sized.array.shape, shape, sizeof sized.array.shape);
    return tolcal_broadcast_view(&from, &sized);
}

static tolcal_status evaluate_broadcast(step *s)
{
    return tolcal_share_result(s, spread_over(s, s->x[0].v));
}

tolcal_node tolcal_broadcast(tolcal_graph *g, tolcal_node x, const char *shape)
{
    static const node_op op = {"broadcast",
                               .is_view = true,
                               .shape = shape_broadcast,
                               evaluate_broadcast,
                               .bound = tolcal_bound_moved,
                               .cut = tolcal_cut_by_broadcast};
    const graph_node *const a = tolcal_operand(g, x);
    if (!a)
        return 0;
    graph_node node = {&op, .operands = {x}, .dtype = a->dtype, .value = a->value};
    tolcal_read_shape(g, shape, false, &node);
    return node.rank < a->rank
               ? tolcal_refuse(g, "cannot broadcast rank %d to rank %d", a->rank, node.rank)
               : tolcal_add_node(g, &node);
}

static view transposed(const graph_node *node, view v)
{
    const tolcal_array before = v.array;
    v.array.shape[node->axis] = before.shape[node->other_axis];
    v.array.shape[node->other_axis] = before.shape[node->axis];
    v.array.strides[node->axis] = before.strides[node->other_axis];
    v.array.strides[node->other_axis] = before.strides[node->axis];
    return v;
}

static bool shape_transpose(const graph_node *node, const view *const x[MAX_OPERANDS],
                            int64_t *shape)
{
    const view v = transposed(node, *x[0]);
    copy_shape(&v, shape);
    return true;
}

static int cut_transpose(const cut_request *cut)
{
    if (cut->axis == cut->node->axis)
        return cut->node->other_axis;
    return cut->axis == cut->node->other_axis ? cut->node->axis : cut->axis;
}

static tolcal_status evaluate_transpose(step *s)
{
    return tolcal_share_result(s, transposed(s->node, s->x[0].v));
}

tolcal_node tolcal_transpose(tolcal_graph *g, tolcal_node x, int axis, int other)
{
    static const node_op op = {"transpose",
                               .is_view = true,
                               .shape = shape_transpose,
                               evaluate_transpose,
                               .bound = tolcal_bound_moved,
                               .cut = cut_transpose};
    graph_node node = tolcal_node_along(g, &op, x, axis);
    node.other_axis = tolcal_node_along(g, &op, x, other).axis;
    return tolcal_add_node(g, &node);
}

static bool shape_reshape(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    int64_t *rest = NULL;
    for (int axis = 0; axis < node->rank; axis++)
        if (shape[axis] == REST_EXTENT && !rest)
            *(rest = &shape[axis]) = 1;
    const int64_t known = tolcal_count(node->rank, shape);
    if (rest && known > 0)
        *rest = x[0]->count / known;
    return tolcal_count(node->rank, shape) == x[0]->count;
}

/* An axis survives a reshape if it has the same extent, and as many elements before it. */
static int cut_reshape(const cut_request *cut)
{
    const tolcal_array *const x = &cut->operand->array;
    const int64_t *const shape = cut->shape->array.shape;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] == shape[cut->axis] &&
            tolcal_count(axis, x->shape) == tolcal_count(cut->axis, shape))
            return axis;
    return CANNOT_CUT;
}

tolcal_node tolcal_reshape(tolcal_graph *g, tolcal_node x, const char *shape)
{
    static const node_op op = {"reshape",
                               .is_view = true,
                               .shape = shape_reshape,
                               tolcal_evaluate_reshape,
                               .bound = tolcal_bound_moved,
                               .cut = cut_reshape};
    const graph_node *const a = tolcal_operand(g, x);
    if (!a)
        return 0;
    graph_node node = {&op, .operands = {x}, .dtype = a->dtype, .value = a->value};
    tolcal_read_shape(g, shape, true, &node);
    return tolcal_add_node(g, &node);
}

static bool shape_last_axis(const graph_node *node, const view *const x[MAX_OPERANDS],
                            int64_t *shape)
{
    for (int axis = 0; axis < node->rank; axis++)
        shape[axis] = axis < x[0]->array.rank ? x[0]->array.shape[axis] : 1;
    return tolcal_count(node->rank, shape) == x[0]->count;
}

static tolcal_node change_rank(tolcal_graph *g, tolcal_node x, int change)
{
    static const node_op op = {"reshape",
                               .is_view = true,
                               .shape = shape_last_axis,
                               tolcal_evaluate_reshape,
                               .bound = tolcal_bound_moved,
                               .cut = cut_reshape};
    const graph_node *const a = tolcal_operand(g, x);
    if (a && a->rank + change > TOLCAL_MAX_RANK)
        return tolcal_refuse(g, "a shape has at most %d extents", TOLCAL_MAX_RANK);
    return a ? tolcal_add_node(g, &(graph_node){&op, .operands = {x}, .dtype = a->dtype,
                                                .rank = a->rank + change})
             : 0;
}

tolcal_node tolcal_add_axis(tolcal_graph *g, tolcal_node x)
{
    return change_rank(g, x, 1);
}

tolcal_node tolcal_drop_axis(tolcal_graph *g, tolcal_node x)
{
    return change_rank(g, x, -1);
}

static int64_t place_in(int64_t index, int64_t extent)
{
    return index < 0 ? max_i64(index + extent, 0) : min_i64(index, extent);
}

static bool shape_slice(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    copy_shape(x[0], shape);
    const int64_t extent = shape[node->axis];
    const int64_t span = place_in(node->stop, extent) - place_in(node->start, extent);
    shape[node->axis] = span > 0 ? (span - 1) / node->stride + 1 : 0;
    return true;
}

static tolcal_status evaluate_slice(step *s)
{
    const int axis = s->node->axis;
    view v = s->x[0].v;
    v.count = s->shape->count;
    v = tolcal_shifted(v, place_in(s->node->start, v.array.shape[axis]) * v.array.strides[axis]);
    v.array.shape[axis] = s->shape->array.shape[axis];
    v.array.strides[axis] *= v.array.shape[axis] > 1 ? s->node->stride : 1;
    return tolcal_share_result(s, v);
}

tolcal_node tolcal_slice(tolcal_graph *g, tolcal_node x, int axis, int64_t start, int64_t stop,
                         int64_t stride)
{
    static const node_op op = {"slice",
                               .is_view = true,
                               .picks = true,
                               .shape = shape_slice,
                               evaluate_slice,
                               .bound = tolcal_bound_moved,
                               .cut = tolcal_cut_across_axis};
    graph_node node = tolcal_node_along(g, &op, x, axis);
    node.start = start;
    node.stop = stop;
    node.stride = stride;
    return node.op && stride < 1 ? tolcal_refuse(g, "a slice's step must be positive")
                                 : tolcal_add_node(g, &node);
}

/* Copies x into the result, from `start` on along the node's axis. */
static void put_at(const step *s, const view *x, int64_t start)
{
    const int axis = s->node->axis;
    view place = tolcal_shifted(s->out.v, start * s->out.v.array.strides[axis]);
    place.array.shape[axis] = x->array.shape[axis];
    place.count = x->count;
    tolcal_copy_into(x, &place);
}

static bool shape_concatenate(const graph_node *node, const view *const x[MAX_OPERANDS],
                              int64_t *shape)
{
    copy_shape(x[0], shape);
    for (int axis = 0; axis < node->rank; axis++)
        if (axis != node->axis && x[1]->array.shape[axis] != shape[axis])
            return false;
    shape[node->axis] += x[1]->array.shape[node->axis];
    return x[1]->array.rank == node->rank;
}

static tolcal_status evaluate_concatenate(step *s)
{
    void *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    put_at(s, &s->x[0].v, 0);
    put_at(s, &s->x[1].v, s->x[0].v.array.shape[s->node->axis]);
    return TOLCAL_OK;
}

tolcal_node tolcal_concatenate(tolcal_graph *g, tolcal_node x, tolcal_node y, int axis)
{
    static const node_op op = {"concatenate", .shape = shape_concatenate, evaluate_concatenate,
                               .bound = tolcal_bound_moved, .cut = tolcal_cut_across_axis};
    graph_node node = tolcal_node_along(g, &op, x, axis);
    if (!tolcal_operand(g, y))
        return 0;
    node.operands[1] = y;
    node.dtype = tolcal_common_dtype(&g->nodes[x], &g->nodes[y]);
    return tolcal_add_node(g, &node);
}

static bool shape_pad(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    copy_shape(x[0], shape);
    shape[node->axis] += node->start + node->stop;
    return true;
}

static tolcal_status evaluate_pad(step *s)
{
    void *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    const view fill = tolcal_contiguous(&s->node->value, TOLCAL_F64, 0, s->node->extents);
    const view everywhere = spread_over(s, fill);
    tolcal_read_as(s->whole, &everywhere, 0, s->shape->count, out);
    put_at(s, &s->x[0].v, s->node->start);
    return TOLCAL_OK;
}

tolcal_node tolcal_pad(tolcal_graph *g, tolcal_node x, int axis, int64_t before, int64_t after,
                       double fill)
{
    static const node_op op = {"pad", .shape = shape_pad, evaluate_pad, .bound = tolcal_bound_moved,
                               .cut = tolcal_cut_across_axis};
    graph_node node = tolcal_node_along(g, &op, x, axis);
    if (!node.op)
        return 0;
    if (before < 0 || after < 0 || before > MAX_ELEMENTS || after > MAX_ELEMENTS)
        return tolcal_refuse(g, "padding must be from 0 to 2^48");
    node.dtype = tolcal_common_dtype(&g->nodes[x], &(graph_node){.value = fill});
    node.start = before;
    node.stop = after;
    node.value = fill;
    return tolcal_add_node(g, &node);
}
