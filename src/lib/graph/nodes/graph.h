/* A fused computation, as built; and its shapes, once bound to a run. */
#ifndef TOLCAL_GRAPH_H
#define TOLCAL_GRAPH_H

#include "lib/view.h"

#define MAX_NODES 100000
#define MAX_EXTENT_NAMES 256
#define MAX_OPERANDS 3
#define MAX_WINDOW_AXES 3
#define NAME_SIZE 64
#define LAUNCH_EXTENTS 6      /* block.x to grid.z come first among the names */
#define REST_EXTENT INT64_MIN /* the * in a reshape */

typedef struct graph_node graph_node;
typedef struct step step; /* one node's evaluation; see walk.h */

/* All that the graph knows of a kind of node. Each file in ops/ defines a family of them, with the
 * calls that add them to a graph. */
typedef struct {
    const char *name;
    unsigned indices;  /* a bit for each operand that gives only indices, or a shape */
    bool has_kinks;    /* its reruns need its operands' exact values too */
    bool is_costly;    /* its result is worth keeping, if no rerun changes its operands */
    bool ignores_data; /* it reads only its operands' shapes */

    /* Its shape, from its operands'; `shape` starts as what the node declares. False if they do not
     * fit. */
    bool (*shape)(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape);
    /* Its meaning. */
    tolcal_status (*evaluate)(step *s);
    /* Its own error: finding the size of it beside the reference, and adding it to a rerun's
     * result. Both are NULL for an op that is exact. */
    tolcal_status (*measure)(step *s);
    tolcal_status (*perturb)(step *s);
    /* How far its result can be off at worst, given how far its operands can. NULL: not at all. */
    tolcal_status (*bound)(step *s);
} node_op;

struct graph_node {
    const node_op *op;
    tolcal_op function;                 /* of a pointwise node, or a reduction */
    tolcal_node operands[MAX_OPERANDS]; /* 0 for none: nodes count from 1 */
    /* What the values are stored as or computed in. 0 for a scalar, which takes the type of
     * whatever it meets. A comparison gives a bool, but works in `compares`. */
    tolcal_dtype dtype, compares;
    int rank;
    int64_t extents[TOLCAL_MAX_RANK]; /* as declared; -1 - i is the i-th name */
    uint32_t axes;                    /* that it adds up over, in its first operand */
    int axis, other_axis;
    bool keep;
    int64_t start, stop, stride, count;
    struct {
        int64_t stride, padding, dilation;
    } window[MAX_WINDOW_AXES];
    double value;
    tolcal_dtype acc; /* these three replace the spec's, unless they are 0 */
    tolcal_unit unit;
    tolcal_order order;
    tolcal_node arithmetic; /* the node that takes them, if it is not this one */
    int input;              /* its place among the inputs */
    char name[NAME_SIZE];
};

typedef struct {
    tolcal_node node;
    char name[NAME_SIZE];
} graph_output;

struct tolcal_graph {
    graph_node *nodes; /* operands come before their users; nodes[0] is unused */
    int32_t node_count;
    graph_output *outputs;
    int32_t output_count, input_count;
    char names[MAX_EXTENT_NAMES][NAME_SIZE];
    int name_count;
    tolcal_status status;
    char error[TOLCAL_MESSAGE_SIZE];
};

bool tolcal_is_input(const graph_node *node);
bool tolcal_is_ranking(const graph_node *node); /* argmax or top-k */

static inline const char *name_of_op(const graph_node *node)
{
    return node->op->name ? node->op->name : op_name(node->function);
}

/* Gives each node its shape: a view of the caller's array for an input, and one without data for
 * the others. *shapes is allocated, or NULL; free it whatever the status. */
tolcal_status tolcal_bind(const tolcal_graph *graph, const tolcal_run *run, view **shapes,
                          char *message);

/* Of the first `rank - skip` axes, lined up from the right. NULL operands are left out. */
bool tolcal_broadcast_shapes(const view *const x[MAX_OPERANDS], int skip, int rank, int64_t *shape);

/* The shape rule of an op whose operands broadcast. */
bool tolcal_shape_by_broadcast(const graph_node *node, const view *const x[MAX_OPERANDS],
                               int64_t *shape);

/* Every node's reduction size, as nvFuser counts it; -1 where that overflows. NULL if memory ran
 * out. */
int64_t *tolcal_count_reduced(const tolcal_graph *graph, const view *shapes);

#endif
