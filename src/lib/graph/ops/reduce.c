/* Sums, means and extremes over axes. */
#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/noise/lines.h"

#define LANES 8 /* two of AVX2's registers */

static bool shape_reduce(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    for (int axis = 0, next = 0; axis < x[0]->array.rank; axis++)
        if (node->keep || !(node->axes >> axis & 1))
            shape[next++] = node->axes >> axis & 1 ? 1 : x[0]->array.shape[axis];
    return true;
}

static int cut_reduce(const cut_request *cut)
{
    int axis = cut->axis;
    for (int before = 0; before <= axis && !cut->node->keep; before++)
        axis += (int)(cut->node->axes >> before & 1);
    return axis;
}

VECTORISED static double add_in_lanes(const double *x, int count)
{
    double lanes[LANES] = {0};
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += x[i + lane];
    for (; i < count; i++)
        lanes[i % LANES] += x[i];
    return ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
           ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
}

/* Of `best` and each sign * x; NaN if any is. */
VECTORISED static double largest_in_lanes(const double *x, int count, double sign, double best)
{
    int64_t nans = isnan(best) != 0;
#pragma omp simd reduction(max : best) reduction(+ : nans)
    for (int i = 0; i < count; i++) {
        best = sign * x[i] > best ? sign * x[i] : best;
        nans += isnan(x[i]) != 0;
    }
    return nans ? NAN : best;
}

static double reduce_floats(tolcal_op op, const view *terms, int64_t start, int64_t n)
{
    const double sign = op == TOLCAL_MIN ? -1 : 1;
    long double sum = 0;
    double best = -INFINITY;
    for (int64_t done = 0; done < n; done += CHUNK) {
        const int count = (int)min_i64(n - done, CHUNK);
        double room[CHUNK];
        const double *const x = tolcal_peek(terms, start + done, count, room);
        if (selects(op))
            best = largest_in_lanes(x, count, sign, best);
        else
            sum += add_in_lanes(x, count);
    }
    return selects(op) ? sign * best : (double)(op == TOLCAL_MEAN ? sum / (long double)n : sum);
}

static int64_t reduce_integers(const graph_node *node, const view *terms, int64_t start, int64_t n)
{
    const tolcal_op extreme = node->function == TOLCAL_MAX ? TOLCAL_MAXIMUM : TOLCAL_MINIMUM;
    const op_info *const f = &tolcal_op_table[selects(node->function) ? extreme : TOLCAL_ADD];
    const bool is_signed = format_of(node->dtype)->kind == NUMBER_SIGNED;
    uint64_t result = 0;
    for (int64_t done = 0; done < n; done += CHUNK) {
        const int count = (int)min_i64(n - done, CHUNK);
        int64_t x[CHUNK];
        tolcal_read_whole(terms, start + done, count, x);
        for (int i = 0; i < count; i++)
            result =
                done + i ? f->evaluate_whole(result, (uint64_t)x[i], is_signed) : (uint64_t)x[i];
    }
    return (int64_t)result;
}

static tolcal_status evaluate_reduction(step *s)
{
    view terms = s->x[0].v;
    const int64_t n = tolcal_move_last(&terms, s->node->axes);
    void *const out = tolcal_new_result(s);
    for (int64_t at = 0; out && at < s->shape->count; at++)
        if (s->whole)
            ((int64_t *)out)[at] = reduce_integers(s->node, &terms, at * n, n);
        else
            ((double *)out)[at] = reduce_floats(s->node->function, &terms, at * n, n);
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static tolcal_status measure_reduction(step *s)
{
    view terms = s->x[0].v;
    const int64_t n = tolcal_move_last(&terms, s->node->axes);
    const pattern_search search = search_for_reruns(may_add_exactly(s));
    const tolcal_status status = tolcal_begin_sums(s, s->node->function, n);
    for (int64_t at = 0; status == TOLCAL_OK && n > 0 && at < s->shape->count; at++) {
        const line_source source = {.values = &terms, .start = at * n, .n = n};
        const line found = tolcal_summarise_line(&source, search);
        const term_summary summary = terms_of(&found, NULL, (double)n);
        tolcal_size_sums(s, at, 1, &summary);
    }
    return status;
}

tolcal_node tolcal_reduce(tolcal_graph *g, tolcal_op op, tolcal_node x, const char *axes, bool keep)
{
    static const node_op sum = {.is_costly = true,
                                .shape = shape_reduce,
                                evaluate_reduction,
                                measure_reduction,
                                tolcal_perturb_sums,
                                tolcal_bound_summed,
                                .cut = cut_reduce};
    static const node_op extreme = {.is_costly = true,
                                    .shape = shape_reduce,
                                    evaluate_reduction,
                                    .bound = tolcal_bound_moved,
                                    .cut = cut_reduce};
    const graph_node *const a = tolcal_operand(g, x);
    if (!a)
        return 0;
    if (!op_name(op) || !is_reduction(op) || op == TOLCAL_DOT)
        return tolcal_refuse(g, "a reduction is sum, mean, max or min");
    graph_node node = {selects(op) ? &extreme : &sum,
                       op,
                       {x},
                       tolcal_computed_in(g, op, a, a),
                       .rank = a->rank,
                       .axes = tolcal_read_axes(g, axes, a->rank),
                       .keep = keep};
    for (int axis = 0; axis < a->rank && !keep; axis++)
        node.rank -= (int)(node.axes >> axis & 1);
    return tolcal_add_node(g, &node);
}
