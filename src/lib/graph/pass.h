/* One trial's pass over some of a graph's nodes: whole, or for one slice of a region. */
#ifndef TOLCAL_PASS_H
#define TOLCAL_PASS_H

#include "lib/graph/nodes/step.h"
#include "lib/graph/regions.h"

#define EVERY_SITE (-1) /* as a replay's site: it rounds them all */

typedef struct {
    value now, bound;
    own_error error;
    bool varies; /* a rerun changes it. If not, reruns do not evaluate it */
    value exact; /* the reference's value, where later passes need it */

    /* A 16-bit rounding may dwarf the noise of its operand. Then the first rerun's operand serves
     * for the others too, and what leads up to it is evaluated no more. */
    bool may_absorb; /* until that rerun has shown whether it does */
    value absorbed;
    bool is_needed; /* in this rerun */
    bool is_read_by_slices;

    bool is_changed;       /* this replay has made it other than the reference's */
    tolcal_dtype narrowed; /* the type to which this replay rounds what is picked from it, or 0 */
} node_state;

typedef struct {
    const tolcal_graph *graph;
    const view *shapes;
    const node_use *uses;
    pool *pool;
    node_state *states;
    /* For a slice: where it lies, and the states of the nodes outside its region. Else NULL. */
    const region_slice *slice;
    node_state *outer_states;
    tolcal_trial *trial;
    int64_t sites_left; /* in a replay, before the one that is rounded */
} pass;

/* Readies the nodes from `first` to `last` for the trial. */
void tolcal_begin_pass(pass *p, tolcal_node first, tolcal_node last);

/* Gives the node its `now`, and in a trial of bounds its `bound`, if the trial needs them. */
tolcal_status tolcal_take_step(pass *p, tolcal_node id);

/* Frees those of the node's operands that have no later use. */
void tolcal_release_operands(pass *p, tolcal_node id);

/* In the reference's pass: keeps the node's value for the later ones. */
static inline void keep_exact(node_state *state)
{
    if (!state->exact.v.array.dtype)
        state->exact = tolcal_share(&state->now);
}

/* Frees all that a node holds. A replay still knows whether it has an error. */
void tolcal_clear_state(pool *p, node_state *state);

#endif
