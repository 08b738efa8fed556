/* Nodes that read no values: inputs, constants, and what follows from shapes. */
#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/ops/internal.h"

static tolcal_status read_input(step *s)
{
    if (!s->shape->array.data && s->shape->count)
        return invalid(s->trial->text, "input %s has no data", s->node->name);
    s->out = (value){.v = *s->shape};
    return TOLCAL_OK;
}

tolcal_node tolcal_input(tolcal_graph *g, const char *name, tolcal_dtype dtype, const char *shape)
{
    static const node_op input = {"input", .is_input = true, .evaluate = read_input};
    if (!g)
        return 0;
    graph_node node = {&input, .dtype = tolcal_known_dtype(g, dtype), .input = g->input_count++};
    tolcal_copy_name(g, node.name, name);
    tolcal_read_shape(g, shape, false, &node);
    return tolcal_add_node(g, &node);
}

static tolcal_status give_scalar(step *s)
{
    s->out = (value){.v = tolcal_contiguous(&s->node->value, TOLCAL_F64, 0, s->node->extents)};
    return TOLCAL_OK;
}

tolcal_node tolcal_scalar(tolcal_graph *g, double number)
{
    static const node_op scalar = {"scalar", .evaluate = give_scalar};
    return tolcal_add_node(g, &(graph_node){&scalar, .value = number});
}

static tolcal_status give_extent(step *s)
{
    double *const out = tolcal_new_result(s);
    if (out)
        *out = (double)tolcal_move_last(&s->x[0].v, s->node->axes);
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

tolcal_node tolcal_extent(tolcal_graph *g, tolcal_node x, uint32_t axes)
{
    static const node_op extent = {"extent", .ignores_data = true, .evaluate = give_extent};
    const graph_node *const a = tolcal_operand(g, x);
    return a ? tolcal_add_node(g, &(graph_node){&extent, .operands = {x}, .axes = axes,
                                                .dtype = tolcal_computed_in(g, TOLCAL_MEAN, a, a)})
             : 0;
}

/* With a second operand, the count is spread evenly over that one's extent, which must divide it.
 */
static bool shape_iota(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    for (int axis = 0; axis < node->rank; axis++)
        shape[axis] = axis == node->axis ? x[0]->array.shape[axis] : 1;
    const int64_t groups = x[1] ? x[1]->array.shape[node->axis] : 1;
    return groups > 0 && shape[node->axis] % groups == 0;
}

static tolcal_status give_iota(step *s)
{
    int64_t *const out = tolcal_new_result(s);
    const int axis = s->node->axis;
    const int64_t each =
        s->node->operands[1] ? s->x[0].v.array.shape[axis] / s->x[1].v.array.shape[axis] : 1;
    for (int64_t i = 0; out && i < s->shape->count; i++)
        out[i] = (s->origin[axis] + i) / each;
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

tolcal_node tolcal_iota(tolcal_graph *g, tolcal_node x, int axis)
{
    static const node_op iota = {"iota", .ignores_data = true, .shape = shape_iota,
                                 .evaluate = give_iota};
    graph_node node = tolcal_node_along(g, &iota, x, axis);
    node.dtype = TOLCAL_I64;
    return tolcal_add_node(g, &node);
}

tolcal_node tolcal_match_heads(tolcal_graph *g, tolcal_node x, tolcal_node like)
{
    static const node_op heads = {"attention, whose key heads must divide its query heads",
                                  .ignores_data = true, .shape = shape_iota, .evaluate = give_iota};
    graph_node node = tolcal_node_along(g, &heads, like, -3);
    node.dtype = TOLCAL_I64;
    node.operands[1] = x;
    return tolcal_gather(g, x, -3, tolcal_add_node(g, &node));
}
