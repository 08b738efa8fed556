/* Ops in which one operand says which values of another to take, or where to add them. */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/noise/lines.h"

static tolcal_status evaluate_where(step *s)
{
    const view x[] = {spread_over(s, s->x[0].v), spread_over(s, s->x[1].v),
                      spread_over(s, s->x[2].v)};
    double *const out = tolcal_new_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        double condition[CHUNK];
        union {
            double floats[CHUNK];
            int64_t integers[CHUNK];
        } otherwise;
        tolcal_read(&x[0], first, count, condition);
        tolcal_read_as(s->whole, &x[1], first, count, out + first);
        tolcal_read_as(s->whole, &x[2], first, count, &otherwise);
        for (int i = 0; i < count; i++)
            if (condition[i] == 0)
                memcpy(out + first + i, &otherwise.floats[i], sizeof *out);
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static tolcal_status bound_where(step *s)
{
    double *const out = tolcal_new_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        double x[MAX_OPERANDS][CHUNK];
        double d[MAX_OPERANDS][CHUNK];
        for (int k = 0; k < MAX_OPERANDS; k++) {
            const view both[] = {spread_over(s, s->x[k].v), spread_over(s, s->d[k].v)};
            tolcal_read(&both[0], first, count, x[k]);
            tolcal_read(&both[1], first, count, d[k]);
        }
        for (int i = 0; i < count; i++)
            out[first + i] = d[0][i] > 0 ? fabs(x[1][i] - x[2][i]) + fmax(d[1][i], d[2][i])
                                         : d[x[0][i] != 0 ? 1 : 2][i];
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

tolcal_node tolcal_where(tolcal_graph *g, tolcal_node condition, tolcal_node x, tolcal_node y)
{
    static const node_op op = {"where", .shape = tolcal_shape_by_broadcast, evaluate_where,
                               .bound = bound_where, .cut = tolcal_cut_by_broadcast};
    const graph_node *const c = tolcal_operand(g, condition);
    const graph_node *const a = tolcal_operand(g, x);
    const graph_node *const b = tolcal_operand(g, y);
    if (!c || !a || !b)
        return 0;
    if (c->dtype != TOLCAL_BOOL)
        return tolcal_refuse(g, "where needs a bool as its condition");
    return tolcal_add_node(
        g, &(graph_node){&op, .operands = {condition, x, y}, .dtype = tolcal_common_dtype(a, b),
                         .rank = (int)max_i64(c->rank, max_i64(a->rank, b->rank))});
}

/* The offsets in `array` of `count` of the elements that the indices pick, which have the shape of
 * `like`. A negative index counts from the end. A rerun's noisy index stays within the axis. */
static tolcal_status find_picked(const step *s, view array, const view *like, int64_t first,
                                 int count, int64_t *offsets)
{
    const int axis = s->node->axis;
    const int64_t extent = array.array.shape[axis];
    const int64_t stride = array.array.strides[axis];
    view indices = s->x[1].v;
    int64_t picked[CHUNK];
    array.array.shape[axis] = 1;
    tolcal_broadcast_view(&array, like);
    tolcal_broadcast_view(&indices, like);
    tolcal_read_offsets(&array, first, count, offsets);
    tolcal_read_integers(&indices, first, count, picked);
    for (int i = 0; i < count; i++) {
        if ((picked[i] < -extent || picked[i] >= extent) && is_trial(s, TOLCAL_TRIAL_REFERENCE))
            return invalid(s->trial->text,
                           "%s: the index %" PRId64 " is outside an axis of %" PRId64,
                           s->node->op->name, picked[i], extent);
        const int64_t index = picked[i] < 0 ? max_i64(picked[i] + extent, 0) : picked[i];
        offsets[i] += min_i64(index, extent - 1) * stride;
    }
    return TOLCAL_OK;
}

static bool shape_gather(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    view others = *x[0];
    others.array.shape[node->axis] = 1;
    return tolcal_broadcast_shapes((const view *[MAX_OPERANDS]){&others, x[1]}, 0, node->rank,
                                   shape);
}

static int cut_gather(const cut_request *cut)
{
    return cut->k == 0 && cut->axis == cut->node->axis ? NOT_CUT : tolcal_cut_by_broadcast(cut);
}

static tolcal_status evaluate_gather(step *s)
{
    const tolcal_array *const x = &s->x[0].v.array;
    void *const out = tolcal_new_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        int64_t offsets[CHUNK];
        if (find_picked(s, s->x[0].v, s->shape, first, count, offsets))
            return TOLCAL_INVALID;
        for (int i = 0; i < count; i++)
            if (s->whole)
                ((int64_t *)out)[first + i] =
                    load_integer(format_of(x->dtype), x->data, offsets[i]);
            else
                ((double *)out)[first + i] = load_number(format_of(x->dtype), x->data, offsets[i]);
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static graph_node indexed(tolcal_graph *g, const node_op *op, tolcal_node x, int axis,
                          tolcal_node indices)
{
    graph_node node = tolcal_node_along(g, op, x, axis);
    const graph_node *const i = tolcal_operand(g, indices);
    if (i && (!i->dtype || is_float(i->dtype) || i->rank != node.rank))
        tolcal_refuse(g, "%s needs integer indices of rank %d", op->name, node.rank);
    node.operands[1] = indices;
    return node;
}

tolcal_node tolcal_gather(tolcal_graph *g, tolcal_node x, int axis, tolcal_node indices)
{
    static const node_op op = {"gather",
                               .indices = 1 << 1,
                               .is_costly = true,
                               .picks = true,
                               .shape = shape_gather,
                               evaluate_gather,
                               .bound = tolcal_bound_moved,
                               .cut = cut_gather};
    const graph_node node = indexed(g, &op, x, axis, indices);
    return tolcal_add_node(g, &node);
}

static bool shape_scatter(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    view indices = *x[1];
    bool fits = x[2]->array.rank == node->rank && tolcal_broadcast_view(&indices, x[2]);
    for (int axis = 0; axis < node->rank; axis++) {
        shape[axis] = x[0]->array.shape[axis];
        fits = fits && (axis == node->axis || x[2]->array.shape[axis] == shape[axis]);
    }
    return fits;
}

static tolcal_status evaluate_scatter(step *s)
{
    const view *const terms = &s->x[2].v;
    void *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    tolcal_read_as(s->whole, &s->x[0].v, 0, s->shape->count, out);
    for (int64_t first = 0; first < terms->count; first += CHUNK) {
        const int count = (int)min_i64(terms->count - first, CHUNK);
        int64_t offsets[CHUNK];
        union {
            double floats[CHUNK];
            uint64_t integers[CHUNK];
        } read;
        if (find_picked(s, *s->shape, terms, first, count, offsets))
            return TOLCAL_INVALID;
        tolcal_read_as(s->whole, terms, first, count, &read);
        for (int i = 0; i < count; i++)
            if (s->whole)
                ((uint64_t *)out)[offsets[i]] += read.integers[i];
            else
                ((double *)out)[offsets[i]] += read.floats[i];
    }
    return TOLCAL_OK;
}

typedef struct {
    double count, magnitudes, squares;
} bin;

static void add_to_bin(bin *b, double term)
{
    b->count++;
    b->magnitudes += isfinite(term) ? fabs(term) : 0;
    b->squares += isfinite(term) ? term * term : 0;
}

/* Every output counts as a sum as long as the longest, whose other terms are 0, and has the
 * patterns of all the terms together. */
static tolcal_status measure_scatter(step *s)
{
    const view *const terms = &s->x[2].v;
    bin *const bins = calloc((size_t)s->shape->count + 1, sizeof *bins);
    double most = 1;
    double values[CHUNK];
    if (!bins)
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < s->shape->count; i++) {
        tolcal_read(&s->x[0].v, i, 1, values);
        add_to_bin(&bins[i], values[0]);
    }
    for (int64_t first = 0; first < terms->count; first += CHUNK) {
        const int count = (int)min_i64(terms->count - first, CHUNK);
        int64_t offsets[CHUNK];
        find_picked(s, *s->shape, terms, first, count, offsets);
        tolcal_read(terms, first, count, values);
        for (int i = 0; i < count; i++) {
            add_to_bin(&bins[offsets[i]], values[i]);
            most = fmax(most, bins[offsets[i]].count);
        }
    }
    const tolcal_status status = tolcal_begin_sums(s, TOLCAL_SUM, (int64_t)most);
    const pattern_search search = search_for_reruns(may_add_exactly(s));
    line all = tolcal_summarise_line(&(line_source){.values = terms, .n = terms->count}, search);
    line start = {0};
    tolcal_find_patterns(&(line_source){.values = &s->x[0].v, .n = s->shape->count}, ONLY_GRAIN,
                         &start);
    all.grain = smaller(all.grain, start.grain);
    for (int64_t i = 0; status == TOLCAL_OK && i < s->shape->count; i++) {
        if (bins[i].count <= 1)
            continue;
        all.size = (line_size){scale_from_sums(bins[i].magnitudes, bins[i].squares, most),
                               bins[i].magnitudes / most};
        all.nonzero = bins[i].count;
        const term_summary summary = terms_of(&all, NULL, most);
        tolcal_size_sums(s, i, 1, &summary);
    }
    free(bins);
    return status;
}

tolcal_node tolcal_scatter_add(tolcal_graph *g, tolcal_node x, int axis, tolcal_node indices,
                               tolcal_node terms)
{
    static const node_op op = {
        "scatter-add",          .indices = 1 << 1,   .is_costly = true,
        .shape = shape_scatter, evaluate_scatter,    measure_scatter,
        tolcal_perturb_sums,    tolcal_bound_summed, .cut = tolcal_cut_across_axis};
    graph_node node = indexed(g, &op, x, axis, indices);
    if (!tolcal_operand(g, terms))
        return 0;
    node.operands[2] = terms;
    node.dtype = tolcal_computed_in(g, TOLCAL_SUM, &g->nodes[x], &g->nodes[terms]);
    return tolcal_add_node(g, &node);
}
