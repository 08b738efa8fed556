/* Ops that only the ready-made kernels use. */
#ifndef TOLCAL_INTERNAL_OPS_H
#define TOLCAL_INTERNAL_OPS_H

#include "lib/graph/nodes/graph.h"

/* The number of elements along those axes of x, as a float. */
tolcal_node tolcal_extent(tolcal_graph *g, tolcal_node x, uint32_t axes);

/* attention_weight_scale() of each x. It cancels, so it has no error. */
tolcal_node tolcal_weight_scale(tolcal_graph *g, tolcal_node x);

/* x, with each of its heads repeated until it has as many as `like`. */
tolcal_node tolcal_match_heads(tolcal_graph *g, tolcal_node x, tolcal_node like);

/* x with one more axis at its end, and x without its last axis, which has an extent of 1. */
tolcal_node tolcal_add_axis(tolcal_graph *g, tolcal_node x);
tolcal_node tolcal_drop_axis(tolcal_graph *g, tolcal_node x);

#endif
