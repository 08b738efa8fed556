/* A fused computation, as built. */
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
typedef struct step step; /* one node's evaluation; see step.h */

/* A node's result is to be cut into slices along `axis`. Along which is its operand k? */
typedef struct {
    const graph_node *node;
    const view *shape;
    int axis, k;
    const view *operand;
} cut_request;

enum {
    NOT_CUT = -1,   /* each slice needs all of the operand */
    CANNOT_CUT = -2 /* the op cannot give a slice of its result alone */
};

/* All that the graph knows of a kind of node. Each file in ops/ defines a family of them, with the
 * calls that add them to a graph. */
typedef struct {
    const char *name;
    unsigned indices; /* a bit for each operand that gives only indices, or a shape */
    bool is_input;
    bool is_ranking;    /* argmax or top-k */
    bool is_view;       /* its result is, as a rule, its first operand's memory */
    bool picks;         /* it reads only those values of its first operand that it gives */
    bool rounds;        /* its error is that of rounding its operand to its type */
    bool has_kinks;     /* its reruns need its operands' exact values too */
    bool is_bilinear;   /* its reruns are cheaper, given those and its exact result */
    bool is_costly;     /* its result is worth keeping, if no rerun changes its operands */
    bool ignores_data;  /* it reads only its operands' shapes */
    bool ignores_noise; /* reruns take the reference's result */

    /* Its shape, from its operands'; `shape` starts as what the node declares. False if they do not
     * fit. */
    bool (*shape)(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape);
    /* Its meaning. */
    tolcal_status (*evaluate)(step *s);
    /* Its own error: finding the size of it beside the reference, and adding it to a rerun's
     * result. Both are NULL for an op that is exact. An op with kinks makes its error as it is
     * evaluated. */
    tolcal_status (*measure)(step *s);
    tolcal_status (*perturb)(step *s);
    /* How far its result can be off at worst, given how far its operands can. NULL: not at all. */
    tolcal_status (*bound)(step *s);
    /* An operand's axis, or one of the two values above. NULL: CANNOT_CUT. */
    int (*cut)(const cut_request *request);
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

static inline const char *name_of_op(const graph_node *node)
{
    return node->op->name ? node->op->name : op_name(node->function);
}

/* How many operands' values it needs. */
static inline int operands_read(const graph_node *node)
{
    int count = 0;
    while (count < MAX_OPERANDS && node->operands[count] && !node->op->ignores_data)
        count++;
    return count;
}

#endif
