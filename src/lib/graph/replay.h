/* The roundings that a replay adds to a graph, to see if a kernel has them too. */
#ifndef TOLCAL_GRAPH_REPLAY_H
#define TOLCAL_GRAPH_REPLAY_H

#include "lib/graph/nodes/step.h"

/* Whether the node's result is one that the graph leaves in f32 or f64, and a kernel might not. */
bool tolcal_is_site(const graph_node *node, const own_error *error);

/* In the trial's text. */
void tolcal_name_site(const step *s);

/* Rounds the step's result to the trial's narrow type. */
tolcal_status tolcal_narrow_result(step *s);

/* Evaluates a product, with its factors cut as the trial says. */
tolcal_status tolcal_evaluate_in_tf32(step *s);

/* How far along its first summed axis each part of a sum or a product goes, if the trial adds it up
 * in parts. Else 0. `x` is its first operand. */
int64_t tolcal_length_of_parts(const tolcal_trial *trial, const graph_node *node, const view *x);

/* Evaluates it so, with the trial's roundings. */
tolcal_status tolcal_evaluate_in_parts(step *s, int64_t length);

#endif
