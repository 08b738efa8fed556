/* One node's evaluation: all that an op sees of a walk. */
#ifndef TOLCAL_STEP_H
#define TOLCAL_STEP_H

#include "lib/graph/nodes/values.h"

/* A node's own error. Its op's measure() finds it beside the reference, for the walks after that.
 */
typedef struct {
    bool has_error; /* on some values */
    bool is_noisy;  /* on these */
    tolcal_noise *noise;
    double terms;                   /* in each of a sum's outputs */
    double *deviation_at, *bias_at; /* for each of them */
    bool is_biased;                 /* some of `bias_at` are not 0 */
} own_error;

struct step {
    const tolcal_graph *graph;
    tolcal_trial *trial;
    pool *pool;
    tolcal_node id;
    const graph_node *node;
    const view *shape;
    const int64_t *origin; /* where that lies in the node's whole shape, if it is only a slice */
    uint32_t slice_key;    /* tells the node's slices apart */
    bool whole;            /* the result is to be integers */
    bool is_final;         /* nothing but outputs of its own type use the result */
    bool is_scaled;        /* the result is multiplied or divided by what may be no power of two */
    own_error *error;

    value x[MAX_OPERANDS];
    unsigned varying; /* a bit for each operand that a rerun changes */
    value *spare;     /* the first operand, if the step may take its memory. Else NULL */
    value out;

    /* In a noisy rerun of an op that has kinks or is bilinear, the reference's operands; and its
     * result, if the op is bilinear. */
    value exact[MAX_OPERANDS], exact_result;

    /* For a bound: how far each operand can be off, and the step's values. */
    value d[MAX_OPERANDS], result;
};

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
    return &s->graph->nodes[s->node->operands[k]];
}

static inline bool is_trial(const step *s, tolcal_trial_kind kind)
{
    return s->trial->kind == kind;
}

/* A replay with a 16-bit rounding looks for errors far larger than f32's, so f32 ops may have
 * those. */
static inline bool is_rough_replay(const step *s)
{
    return is_trial(s, TOLCAL_TRIAL_REPLAY) && format_of(s->trial->narrow)->bytes <= 2 &&
           s->node->dtype == TOLCAL_F32;
}

/* A kernel may scale the terms where the graph scales their sum, as attention's do with q. */
static inline bool may_add_exactly(const step *s)
{
    return !s->varying && !s->is_scaled;
}

/* An operand, broadcast to the step's shape. */
static inline view spread_over(const step *s, view x)
{
    tolcal_broadcast_view(&x, s->shape);
    return x;
}

#endif
