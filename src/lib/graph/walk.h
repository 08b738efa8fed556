/* Evaluating a graph: once for the reference, and again for each trial. */
#ifndef TOLCAL_WALK_H
#define TOLCAL_WALK_H

#include "lib/graph/slices.h"

typedef struct {
    /* The caller sets these. */
    const tolcal_graph *graph;
    const view *shapes;
    bool expects_reruns;
    int64_t slice_size; /* in elements; 0 for the usual */

    node_use *uses;
    node_state *states;
    sliced_region *regions;
    int region_count;
    tolcal_trial *trial;
    pool pool;
} walk;

/* `stored` is the types of the kernel's outputs. End the walk whatever the status. */
tolcal_status tolcal_begin_walk(walk *w, const tolcal_array *stored);
void tolcal_end_walk(walk *w);

/* Leaves the outputs' nodes, and the operands of rankings, with their `now` and `bound`. */
tolcal_status tolcal_walk(walk *w, tolcal_trial *trial);

/* After the reference's walk: whether a replay would round anything that the graph does not. */
bool tolcal_replay_applies(const walk *w, const tolcal_trial *trial);

/* About how many values a walk reads and writes. */
int64_t tolcal_cost_of_walk(const walk *w);

#endif
