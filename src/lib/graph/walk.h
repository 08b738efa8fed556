/* Evaluating a graph: once for the reference, and again for each trial. */
#ifndef TOLCAL_WALK_H
#define TOLCAL_WALK_H

#include "lib/graph/nodes/values.h"

/* What the reference's walk finds out about a node, for the walks after it. */
typedef struct {
    value now, exact, bound;
    int32_t uses, uses_left;
    bool has_error; /* of its own */
    bool varies;    /* a rerun changes it */
    bool is_final;  /* nothing but outputs of its own type use it */
    bool is_scaled; /* it is multiplied or divided by what may be no power of two */
    bool is_biased; /* some of `bias_at` are not 0 */
    bool is_kept;   /* reruns need `exact` */
    tolcal_noise *noise;
    double terms;                   /* in each of a sum's outputs */
    double *deviation_at, *bias_at; /* for each of them */
} node_state;

typedef struct {
    const tolcal_graph *graph;
    const view *shapes;
    node_state *states;
    tolcal_trial *trial;
    pool pool;
} walk;

struct step {
    walk *walk;
    tolcal_node id;
    const graph_node *node;
    const view *shape;
    node_state *state;
    bool whole;              /* the result is to be integers */
    bool has_exact_operands; /* no rerun changes them */
    value x[MAX_OPERANDS];
    /* In a noisy rerun of an op that has kinks, the reference's operands. Else NULL. */
    const view *exact[MAX_OPERANDS];
    value d[MAX_OPERANDS]; /* for a bound: how far each operand can be off */
    value out;
};

/* `stored` is the types of the kernel's outputs. End the walk whatever the status. */
tolcal_status tolcal_begin_walk(walk *w, const tolcal_array *stored);
void tolcal_end_walk(walk *w);

/* Leaves the outputs' nodes, and the operands of rankings, with their `now` and `bound`. */
tolcal_status tolcal_walk(walk *w, tolcal_trial *trial);

/* Gives the step a result of its shape: doubles, or int64_t if it is whole. NULL without memory. */
void *tolcal_new_result(step *s);

/* The step's result as doubles that no one else holds, copied if need be. NULL without memory. */
double *tolcal_own_result(step *s);

/* The same for an op that goes on to write all of them: it saves the copy if it can, and *before is
 * where the values are until then. */
double *tolcal_rewrite_result(step *s, const double **before);

/* Makes the result a view of the first operand's memory. */
tolcal_status tolcal_share_result(step *s, view v);

/* The meaning of any op that keeps its first operand's values, and their order. */
tolcal_status tolcal_evaluate_reshape(step *s);

static inline const graph_node *operand_node(const step *s, int k)
{
    return &s->walk->graph->nodes[s->node->operands[k]];
}

/* A kernel may scale the terms where the graph scales their sum, as attention's do with q. */
static inline bool may_add_exactly(const step *s)
{
    return s->has_exact_operands && !s->state->is_scaled;
}

static inline bool is_trial(const step *s, tolcal_trial_kind kind)
{
    return s->walk->trial->kind == kind;
}

/* An operand, broadcast to the step's shape. */
static inline view spread_over(const step *s, view x)
{
    tolcal_broadcast_view(&x, s->shape);
    return x;
}

#endif
