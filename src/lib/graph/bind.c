/* Binding a graph's extents to a run, and counting what its reductions cover. */
#include "lib/graph/bind.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/library.h"

typedef struct {
    const tolcal_graph *graph;
    int64_t values[MAX_EXTENT_NAMES];
    const char *sources[MAX_EXTENT_NAMES]; /* what bound each; NULL if nothing has */
    char *message;
} binding;

static tolcal_status bind_input(binding *b, const graph_node *node, const tolcal_array *array,
                                view *shape)
{
    char label[NAME_SIZE + 8];
    snprintf(label, sizeof label, "input %s", node->name);
    /* Shapes alone may be asked about, so missing data is refused only when it is read. */
    tolcal_array with_data = *array;
    with_data.data = label;
    if (tolcal_view(&with_data, label, shape, b->message))
        return TOLCAL_INVALID;
    shape->array.data = array->data;
    if (storage_of(shape->array.dtype) != storage_of(node->dtype))
        return invalid(b->message, "%s is declared %s, but its array is %s", label,
                       dtype_name(node->dtype), dtype_name(shape->array.dtype));
    if (array->rank != node->rank)
        return invalid(b->message, "%s is declared with rank %d, but its array has rank %d", label,
                       node->rank, array->rank);
    for (int axis = 0; axis < node->rank; axis++) {
        const int64_t extent = array->shape[axis];
        const int64_t name = -1 - node->extents[axis];
        if (name < 0 && extent != node->extents[axis])
            return invalid(b->message, "axis %d of %s is declared as %" PRId64 ", but is %" PRId64,
                           axis, label, node->extents[axis], extent);
        if (name < 0)
            continue;
        if (b->sources[name] && b->values[name] != extent)
            return invalid(b->message, "the extent %s is %" PRId64 " in %s, but %" PRId64 " in %s",
                           b->graph->names[name], b->values[name], b->sources[name], extent, label);
        b->values[name] = extent;
        b->sources[name] = b->sources[name] ? b->sources[name] : node->name;
    }
    return TOLCAL_OK;
}

static tolcal_status declared_shape(const binding *b, const graph_node *node, int64_t *shape)
{
    for (int axis = 0; axis < node->rank; axis++) {
        const int64_t name = node->extents[axis] == REST_EXTENT ? -1 : -1 - node->extents[axis];
        if (name >= 0 && !b->sources[name])
            return invalid(b->message, "the extent %s is unbound: no input has it%s",
                           b->graph->names[name],
                           name < LAUNCH_EXTENTS ? ", and the run does not give it" : "");
        shape[axis] = name < 0 ? node->extents[axis] : b->values[name];
    }
    return TOLCAL_OK;
}

static tolcal_status infer_shape(const binding *b, const graph_node *node, const view *shapes,
                                 view *result)
{
    const view *x[MAX_OPERANDS];
    int64_t shape[TOLCAL_MAX_RANK] = {0};
    char texts[2][SHAPE_TEXT_SIZE];
    for (int k = 0; k < MAX_OPERANDS; k++)
        x[k] = node->operands[k] ? &shapes[node->operands[k]] : NULL;
    if (declared_shape(b, node, shape))
        return TOLCAL_INVALID;
    if (node->op->shape && !node->op->shape(node, x, shape)) {
        const view *const last = x[2] ? x[2] : x[1];
        const tolcal_array *const first = &shapes[node->operands[0]].array;
        if (last)
            tolcal_shape_text(last->array.rank, last->array.shape, texts[1]);
        else
            tolcal_shape_text(node->rank, shape, texts[1]);
        return invalid(b->message, "the shapes %s and %s do not fit in %s",
                       tolcal_shape_text(first->rank, first->shape, texts[0]), texts[1],
                       name_of_op(node));
    }
    if (tolcal_count(node->rank, shape) < 0)
        return invalid(b->message, "a value of shape %s has over 2^48 elements",
                       tolcal_shape_text(node->rank, shape, texts[0]));
    *result = tolcal_contiguous(NULL, TOLCAL_F64, node->rank, shape);
    return TOLCAL_OK;
}

tolcal_status tolcal_bind(const tolcal_graph *g, const tolcal_run *run, view **shapes,
                          char *message)
{
    binding b = {.graph = g, .message = message};
    *shapes = NULL;
    if (!g || g->status) {
        snprintf(message, TOLCAL_MESSAGE_SIZE, "%s", tolcal_graph_error(g));
        return g ? g->status : TOLCAL_INVALID;
    }
    if (run->input_count != (size_t)g->input_count || (run->input_count && !run->inputs))
        return invalid(message, "the graph has %d inputs, but the run has %zu", (int)g->input_count,
                       run->inputs ? run->input_count : 0);
    for (int i = 0; i < LAUNCH_EXTENTS; i++) {
        b.values[i] = i < 3 ? run->block[i] : run->grid[i - 3];
        b.sources[i] = b.values[i] ? "the launch" : NULL;
        if (b.values[i] < 0)
            return invalid(message, "%s is %" PRId64 "; it cannot be negative", g->names[i],
                           b.values[i]);
    }
    *shapes = calloc((size_t)g->node_count + 1, sizeof **shapes);
    if (!*shapes)
        return TOLCAL_NO_MEMORY;
    for (int i = 1; i <= g->node_count; i++)
        if (g->nodes[i].op->is_input &&
            bind_input(&b, &g->nodes[i], &run->inputs[g->nodes[i].input], &(*shapes)[i]))
            return TOLCAL_INVALID;
    for (int i = 1; i <= g->node_count; i++)
        if (!g->nodes[i].op->is_input && infer_shape(&b, &g->nodes[i], *shapes, &(*shapes)[i]))
            return TOLCAL_INVALID;
    return TOLCAL_OK;
}

int64_t *tolcal_count_reduced(const tolcal_graph *g, const view *shapes)
{
    int64_t *const sizes = calloc((size_t)g->node_count + 1, sizeof *sizes);
    for (int i = 1; sizes && i <= g->node_count; i++) {
        const graph_node *const n = &g->nodes[i];
        view x = shapes[n->operands[0]];
        const int64_t own = n->op->ignores_data ? 1 : tolcal_move_last(&x, n->axes);
        int64_t largest = n->operands[0] && !n->op->ignores_data ? 0 : 1;
        bool fits = true;
        for (int k = 0; k < MAX_OPERANDS && !n->op->ignores_data; k++) {
            largest = max_i64(largest, sizes[n->operands[k]]);
            fits = fits && sizes[n->operands[k]] >= 0;
        }
        sizes[i] = fits && (own == 0 || largest <= INT64_MAX / own) ? own * largest : -1;
    }
    return sizes;
}

static tolcal_status size_at(const tolcal_graph *g, const view *shapes, tolcal_node node,
                             int64_t *size, char *message)
{
    if (node < 1 || node > g->node_count)
        return invalid(message, "%d is not a node of this graph", (int)node);
    int64_t *const sizes = tolcal_count_reduced(g, shapes);
    if (!sizes)
        return TOLCAL_NO_MEMORY;
    *size = sizes[node];
    free(sizes);
    return *size < 0
               ? invalid(message, "the reduction size of node %d overflows 64 bits", (int)node)
               : TOLCAL_OK;
}

tolcal_status tolcal_reduction_size(const tolcal_graph *graph, tolcal_node node,
                                    const tolcal_run *run, int64_t *size,
                                    char message[TOLCAL_MESSAGE_SIZE])
{
    char unwanted[TOLCAL_MESSAGE_SIZE];
    const tolcal_run own = COPY_OR_DEFAULT(tolcal_run, run);
    view *shapes = NULL;
    message = message ? message : unwanted;
    message[0] = '\0';
    if (!size)
        return invalid(message, "size is NULL");
    tolcal_status status = tolcal_bind(graph, &own, &shapes, message);
    if (status == TOLCAL_OK)
        status = size_at(graph, shapes, node, size, message);
    free(shapes);
    return status;
}

tolcal_status tolcal_require_outputs(const tolcal_graph *g, const tolcal_run *run,
                                     const view *shapes, char *message)
{
    const size_t count = run->outputs ? run->output_count : 0;
    if (count != (size_t)g->output_count || count == 0)
        return invalid(
            message, "the graph has %d outputs, and the run has %zu; they must agree, and not be 0",
            (int)g->output_count, count);
    for (int i = 0; i < g->output_count; i++) {
        const view *const wanted = &shapes[g->outputs[i].node];
        const tolcal_array *const given = &run->outputs[i];
        char label[NAME_SIZE + 8];
        char texts[2][SHAPE_TEXT_SIZE];
        view output;
        snprintf(label, sizeof label, "output %s", g->outputs[i].name);
        if (tolcal_view(given, label, &output, message))
            return TOLCAL_INVALID;
        if (!tolcal_same_shape(&output, wanted))
            return invalid(message, "%s has shape %s, but the graph gives %s", label,
                           tolcal_shape_text(given->rank, given->shape, texts[0]),
                           tolcal_shape_text(wanted->array.rank, wanted->array.shape, texts[1]));
    }
    return TOLCAL_OK;
}
