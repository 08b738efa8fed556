/* Building a graph. */
#include "lib/graph/nodes/build.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/spec.h"

#define SPACES " \t"

tolcal_graph *tolcal_graph_new(void)
{
    static const char *const launch[LAUNCH_EXTENTS] = {"block.x", "block.y", "block.z",
                                                       "grid.x",  "grid.y",  "grid.z"};
    tolcal_graph *const g = calloc(1, sizeof *g);
    for (; g && g->name_count < LAUNCH_EXTENTS; g->name_count++)
        snprintf(g->names[g->name_count], NAME_SIZE, "%s", launch[g->name_count]);
    return g;
}

void tolcal_graph_free(tolcal_graph *graph)
{
    if (graph) {
        free(graph->nodes);
        free(graph->outputs);
    }
    free(graph);
}

const char *tolcal_graph_error(const tolcal_graph *graph)
{
    if (!graph)
        return "the graph is NULL";
    return graph->status ? graph->error : NULL;
}

tolcal_node tolcal_refuse(tolcal_graph *g, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!g->status)
        vsnprintf(g->error, sizeof g->error, format, arguments);
    va_end(arguments);
    g->status = g->status ? g->status : TOLCAL_INVALID;
    return 0;
}

/* Room for item `count` of an array whose capacity is the next power of two, or NULL. */
static void *with_room(tolcal_graph *g, void *items, int32_t count, size_t size)
{
    if (count > MAX_NODES) {
        tolcal_refuse(g, "a graph holds at most %d nodes and as many outputs", MAX_NODES);
        return NULL;
    }
    void *const larger =
        count & (count - 1) ? items : realloc(items, 2 * (size_t)(count + 1) * size);
    if (!larger) {
        tolcal_refuse(g, "out of memory");
        g->status = TOLCAL_NO_MEMORY;
    }
    return larger;
}

tolcal_node tolcal_add_node(tolcal_graph *g, const graph_node *node)
{
    graph_node *const nodes =
        !g || g->status ? NULL : with_room(g, g->nodes, g->node_count + 1, sizeof *nodes);
    if (!nodes)
        return 0;
    g->nodes = nodes;
    nodes[++g->node_count] = *node;
    return g->node_count;
}

const graph_node *tolcal_operand(tolcal_graph *g, tolcal_node x)
{
    if (g && (x < 1 || x > g->node_count))
        tolcal_refuse(g, "%d is not a node of this graph", (int)x);
    return g && !g->status ? &g->nodes[x] : NULL;
}

bool tolcal_copy_name(tolcal_graph *g, char to[NAME_SIZE], const char *name)
{
    if (!name || !*name || strlen(name) >= NAME_SIZE)
        return tolcal_refuse(g, "a name must have 1 to %d characters", NAME_SIZE - 1);
    memcpy(to, name, strlen(name) + 1);
    return true;
}

/* The next item of a list with commas. False at the end, or after an error. */
static bool next_word(tolcal_graph *g, const char **list, char item[NAME_SIZE])
{
    const char *const start = *list + strspn(*list, SPACES);
    const size_t length = strcspn(start, SPACES ",");
    const char *const after = start + length + strspn(start + length, SPACES);
    if (!*start)
        return false;
    if (length == 0 || length >= NAME_SIZE || (*after && *after != ','))
        return tolcal_refuse(g, "'%.80s' is not a list of names or numbers, separated by commas",
                             *list);
    memcpy(item, start, length);
    item[length] = '\0';
    *list = after + (*after == ',');
    return true;
}

static bool read_integer(const char *item, int64_t *value)
{
    char *end = NULL;
    *value = strtoll(item, &end, 10);
    return !*end;
}

static int64_t extent_named(tolcal_graph *g, const char item[NAME_SIZE])
{
    int64_t number = 0;
    if (read_integer(item, &number) && number >= 0 && number <= MAX_ELEMENTS)
        return number;
    if (strchr("+-0123456789", item[0]))
        return tolcal_refuse(g, "the extent '%s' is neither a name nor a number from 0 to 2^48",
                             item);
    int i = 0;
    while (i < g->name_count && strcmp(g->names[i], item) != 0)
        i++;
    if (i == MAX_EXTENT_NAMES)
        return tolcal_refuse(g, "a graph has at most %d named extents", MAX_EXTENT_NAMES);
    if (i == g->name_count)
        memcpy(g->names[g->name_count++], item, strlen(item) + 1);
    return -1 - i;
}

void tolcal_read_shape(tolcal_graph *g, const char *shape, bool allows_rest, graph_node *node)
{
    char item[NAME_SIZE] = "";
    for (node->rank = 0; shape && next_word(g, &shape, item); node->rank++) {
        if (node->rank == TOLCAL_MAX_RANK) {
            tolcal_refuse(g, "a shape has at most %d extents", TOLCAL_MAX_RANK);
            return;
        }
        const bool is_rest = allows_rest && strcmp(item, "*") == 0;
        node->extents[node->rank] = is_rest ? REST_EXTENT : extent_named(g, item);
    }
}

tolcal_dtype tolcal_known_dtype(tolcal_graph *g, tolcal_dtype dtype)
{
    if (dtype && !dtype_name(dtype))
        tolcal_refuse(g, "dtype %d names no type", (int)dtype);
    return dtype && !g->status ? dtype : TOLCAL_F32;
}

uint32_t tolcal_read_axes(tolcal_graph *g, const char *axes, int rank)
{
    char item[NAME_SIZE];
    uint32_t mask = 0;
    while (axes && next_word(g, &axes, item)) {
        int64_t axis = 0;
        if (!read_integer(item, &axis) || axis < -rank || axis >= rank)
            return (uint32_t)tolcal_refuse(g, "'%s' is not an axis of a value of rank %d", item,
                                           rank);
        const uint32_t bit = 1U << (axis < 0 ? axis + rank : axis);
        if (mask & bit)
            return (uint32_t)tolcal_refuse(g, "axis %s is reduced twice", item);
        mask |= bit;
    }
    if (!mask)
        tolcal_refuse(g, "a reduction needs at least one axis");
    return mask;
}

void tolcal_read_counts(tolcal_graph *g, const char *what, const char *list, int64_t lowest,
                        int count, int64_t *numbers)
{
    char item[NAME_SIZE];
    int given = 0;
    int64_t number = lowest;
    for (; list && next_word(g, &list, item); given++) {
        if (!read_integer(item, &number) || number < lowest || number > INT32_MAX)
            tolcal_refuse(g, "the %s '%s' is not a whole number from %" PRId64 " to 2^31", what,
                          item, lowest);
        if (given < count)
            numbers[given] = number;
    }
    if (given > 1 && given != count)
        tolcal_refuse(g, "the %s has %d numbers, for %d axes", what, given, count);
    for (int i = given; i < count; i++)
        numbers[i] = number;
}

graph_node tolcal_node_along(tolcal_graph *g, const node_op *op, tolcal_node x, int axis)
{
    const graph_node *const a = tolcal_operand(g, x);
    if (a && (axis < -a->rank || axis >= a->rank))
        tolcal_refuse(g, "%s: %d is not an axis of a value of rank %d", op->name, axis, a->rank);
    if (!a || g->status)
        return (graph_node){0};
    return (graph_node){.op = op,
                        .operands = {x},
                        .dtype = a->dtype,
                        .value = a->value,
                        .rank = a->rank,
                        .axis = axis < 0 ? axis + a->rank : axis};
}

static bool is_whole(const graph_node *x)
{
    return x->dtype ? !is_float(x->dtype) : x->value == floor(x->value) && fabs(x->value) < 0x1p63;
}

static tolcal_dtype common_integer(tolcal_dtype x, tolcal_dtype y)
{
    static const tolcal_dtype signed_types[] = {TOLCAL_I16, TOLCAL_I32, TOLCAL_I64};
    const tolcal_dtype wider = format_of(y)->precision > format_of(x)->precision ? y : x;
    const bool is_signed =
        format_of(x)->kind == NUMBER_SIGNED || format_of(y)->kind == NUMBER_SIGNED;
    if (!x || !y || !is_signed || format_of(wider)->kind == NUMBER_SIGNED)
        return wider;
    for (int i = 0; i < COUNT_OF(signed_types); i++)
        if (format_of(signed_types[i])->precision >= format_of(wider)->precision)
            return signed_types[i];
    return TOLCAL_F64;
}

static tolcal_dtype float_for(const graph_node *x, const graph_node *y)
{
    return x->dtype == TOLCAL_F64 || y->dtype == TOLCAL_F64 ? TOLCAL_F64 : TOLCAL_F32;
}

tolcal_dtype tolcal_common_dtype(const graph_node *x, const graph_node *y)
{
    if (is_whole(x) && is_whole(y) && (x->dtype || y->dtype))
        return common_integer(x->dtype, y->dtype);
    const tolcal_dtype named = x->dtype ? x->dtype : y->dtype;
    const bool agree = !x->dtype || !y->dtype || x->dtype == y->dtype;
    return named && agree && is_float(named) ? named : float_for(x, y);
}

tolcal_dtype tolcal_computed_in(tolcal_graph *g, tolcal_op op, const graph_node *x,
                                const graph_node *y)
{
    const tolcal_dtype common = tolcal_common_dtype(x, y);
    if (!is_float(common) && takes_integers(op) && op != TOLCAL_MEAN)
        return op == TOLCAL_SUM || op == TOLCAL_DOT ? TOLCAL_I64 : common;
    if (tolcal_op_table[op].integers_only)
        tolcal_refuse(g, "%s needs integers", op_name(op));
    return common == TOLCAL_F64 ? common : float_for(x, y);
}

tolcal_node tolcal_computed_with(tolcal_graph *g, tolcal_node x, tolcal_dtype acc, tolcal_unit unit,
                                 tolcal_order order)
{
    if (!tolcal_operand(g, x))
        return 0;
    char message[TOLCAL_MESSAGE_SIZE];
    if (tolcal_check_ranges(&(tolcal_spec){.acc = acc, .unit = unit, .order = order}, message))
        return tolcal_refuse(g, "%s", message);
    graph_node *const node = &g->nodes[g->nodes[x].arithmetic ? g->nodes[x].arithmetic : x];
    if (!node->op->perturb)
        return tolcal_refuse(g, "%s does no arithmetic, so it has no accumulator, unit or order",
                             name_of_op(node));
    node->acc = acc;
    node->unit = unit;
    node->order = order;
    return x;
}

void tolcal_output(tolcal_graph *g, const char *name, tolcal_node x)
{
    graph_output output = {.node = x};
    graph_output *const outputs = tolcal_operand(g, x) && tolcal_copy_name(g, output.name, name)
                                      ? with_room(g, g->outputs, g->output_count, sizeof output)
                                      : NULL;
    if (outputs) {
        g->outputs = outputs;
        outputs[g->output_count++] = output;
    }
}
