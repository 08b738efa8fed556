/* What the calls that add a node have in common. After an error, each records it in the graph. */
#ifndef TOLCAL_BUILD_H
#define TOLCAL_BUILD_H

#include "lib/graph/nodes/graph.h"

/* Records the graph's first error, and returns the node that stands for none. */
TOLCAL_PRINTF(2, 3) tolcal_node tolcal_refuse(tolcal_graph *g, const char *format, ...);

tolcal_node tolcal_add_node(tolcal_graph *g, const graph_node *node);

/* The operand, or NULL if the graph cannot go on. Adding a node moves it. */
const graph_node *tolcal_operand(tolcal_graph *g, tolcal_node x);

/* A node of that op on x, with x's type and rank, along that axis. Its op is NULL after an error.
 */
graph_node tolcal_node_along(tolcal_graph *g, const node_op *op, tolcal_node x, int axis);

bool tolcal_copy_name(tolcal_graph *g, char to[NAME_SIZE], const char *name);
tolcal_dtype tolcal_known_dtype(tolcal_graph *g, tolcal_dtype dtype);
void tolcal_read_shape(tolcal_graph *g, const char *shape, bool allows_rest, graph_node *node);
uint32_t tolcal_read_axes(tolcal_graph *g, const char *axes, int rank);

/* `count` numbers from a list that has as many, or one; from NULL, `lowest` each. */
void tolcal_read_counts(tolcal_graph *g, const char *what, const char *list, int64_t lowest,
                        int count, int64_t *numbers);

/* The type that holds both operands' values, as in NumPy; but floats that differ meet in f32. */
tolcal_dtype tolcal_common_dtype(const graph_node *x, const graph_node *y);

/* Integers stay integers where the op allows. All else is computed in f32, or in f64 if an operand
 * is. */
tolcal_dtype tolcal_computed_in(tolcal_graph *g, tolcal_op op, const graph_node *x,
                                const graph_node *y);

#endif
