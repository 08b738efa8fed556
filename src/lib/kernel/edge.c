/* Finding the edge that holds an array's errors. */
#include "lib/kernel/edge.h"

#include <stdlib.h>

#define DEPTH 128 /* the largest usual tile */

/* The weights, by their distance from the edge along two axes. DEPTH stands for all the rest. */
typedef double distance_table[DEPTH + 2][DEPTH + 2];

static int64_t distance_from(edge_side side, int64_t index, int64_t extent)
{
    const int64_t from_end = extent - 1 - index;
    if (side == EDGE_BOTH)
        return min_i64(min_i64(index, from_end), DEPTH);
    return min_i64(side == EDGE_LAST ? from_end : index, DEPTH);
}

/* Afterwards, table[r][c] is the weight that is left without r rows and c columns. An axis of -1
 * stands for none. */
static void fill_table(distance_table table, const view *shape, const float *weights,
                       edge_side side, int axis)
{
    const tolcal_array *const a = &shape->array;
    const int64_t width = a->shape[a->rank - 1];
    memset(table, 0, sizeof(distance_table));
    for (int64_t start = 0; start < shape->count; start += width) {
        const int64_t row =
            axis < 0
                ? DEPTH
                : distance_from(side, start / a->strides[axis] % a->shape[axis], a->shape[axis]);
        for (int64_t j = 0; j < width; j++)
            table[row][distance_from(side, j, width)] += weights[start + j];
    }
    for (int r = DEPTH; r >= 0; r--) {
        double along = 0;
        for (int c = DEPTH; c >= 0; c--) {
            along += table[r][c];
            table[r][c] = along + table[r + 1][c];
        }
    }
}

static double smallest_edge(distance_table table, const view *shape, edge e, double best,
                            edge *found)
{
    const tolcal_array *const a = &shape->array;
    const double ends = e.side == EDGE_BOTH ? 2 : 1;
    const double height = e.axis < 0 ? 1 : (double)a->shape[e.axis];
    const double width = (double)a->shape[a->rank - 1];
    for (e.rows = 0; e.rows <= DEPTH && ends * (double)e.rows < height; e.rows++)
        for (e.columns = 0; e.columns <= DEPTH && ends * (double)e.columns < width; e.columns++) {
            const double share =
                1 - (1 - ends * (double)e.rows / height) * (1 - ends * (double)e.columns / width);
            if (share < best && table[e.rows][e.columns] < (1 - NEARLY_ALL) * table[0][0]) {
                best = share;
                *found = e;
            }
        }
    return best;
}

double tolcal_find_edge(const view *shape, const float *weights, place *found)
{
    const int rank = shape->array.rank;
    distance_table *const table = rank > 0 ? malloc(sizeof *table) : NULL;
    const double most = 0.5;
    double best = most;
    *found = (place){.partition.kind = PLACE_EDGE};
    for (int axis = rank - 2; table && axis >= (rank > 1 ? 0 : -1); axis--)
        for (int side = EDGE_LAST; side <= EDGE_BOTH; side++) {
            fill_table(*table, shape, weights, (edge_side)side, axis);
            best = smallest_edge(*table, shape, (edge){.side = (edge_side)side, .axis = axis}, best,
                                 &found->edge);
        }
    free(table);
    return best < most ? best : 1;
}
