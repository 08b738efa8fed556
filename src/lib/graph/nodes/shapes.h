/* Shape rules that several families of ops share. */
#ifndef TOLCAL_SHAPES_H
#define TOLCAL_SHAPES_H

#include "lib/graph/nodes/graph.h"

/* Of the first `rank - skip` axes, lined up from the right. NULL operands are left out. */
bool tolcal_broadcast_shapes(const view *const x[MAX_OPERANDS], int skip, int rank, int64_t *shape);

/* The shape and the cuts of an op whose operands broadcast. */
bool tolcal_shape_by_broadcast(const graph_node *node, const view *const x[MAX_OPERANDS],
                               int64_t *shape);
int tolcal_cut_by_broadcast(const cut_request *cut);

/* The same for an op that mixes values along its node's axis, and along no other. */
int tolcal_cut_across_axis(const cut_request *cut);

#endif
