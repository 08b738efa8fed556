/* Shape rules that several families of ops share. */
#include "lib/graph/nodes/shapes.h"

bool tolcal_broadcast_shapes(const view *const x[MAX_OPERANDS], int skip, int rank, int64_t *shape)
{
    for (int axis = 0; axis < rank - skip; axis++) {
        shape[axis] = 1;
        for (int k = 0; k < MAX_OPERANDS && x[k]; k++) {
            const int own = axis - (rank - x[k]->array.rank);
            const int64_t extent = own < 0 ? 1 : x[k]->array.shape[own];
            if (extent != shape[axis] && extent != 1 && shape[axis] != 1)
                return false;
            shape[axis] = extent == 1 ? shape[axis] : extent;
        }
    }
    return true;
}

bool tolcal_shape_by_broadcast(const graph_node *node, const view *const x[MAX_OPERANDS],
                               int64_t *shape)
{
    return tolcal_broadcast_shapes(x, 0, node->rank, shape);
}

int tolcal_cut_by_broadcast(const cut_request *cut)
{
    const tolcal_array *const x = &cut->operand->array;
    const int own = cut->axis - (cut->node->rank - x->rank);
    return own < 0 || x->shape[own] == 1 ? NOT_CUT : own;
}

int tolcal_cut_across_axis(const cut_request *cut)
{
    return cut->axis == cut->node->axis ? CANNOT_CUT : tolcal_cut_by_broadcast(cut);
}
