/* Matrix products, and convolutions as products of the weights and the windows. */
#include <stdlib.h>

#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/matmul.h"
#include "lib/noise/products.h"

static bool shape_matmul(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    const tolcal_array *const a = &x[0]->array;
    const tolcal_array *const b = &x[1]->array;
    shape[node->rank - 2] = a->shape[a->rank - 2];
    shape[node->rank - 1] = b->shape[b->rank - 1];
    return tolcal_broadcast_shapes(x, 2, node->rank, shape) &&
           a->shape[a->rank - 1] == b->shape[b->rank - 2];
}

static int cut_matmul(const cut_request *cut)
{
    const int from_end = cut->node->rank - cut->axis; /* 2 for the rows, and 1 for the columns */
    if (from_end > 2)
        return tolcal_cut_by_broadcast(cut);
    return cut->k == 2 - from_end ? cut->operand->array.rank - from_end : NOT_CUT;
}

/* An operand's matrix in that batch. */
static view matrix_at(const step *s, view x, int64_t batch)
{
    view batches = *s->shape;
    const int last = batches.array.rank - 2;
    memcpy(&batches.array.shape[last], &x.array.shape[x.array.rank - 2], 2 * sizeof(int64_t));
    tolcal_broadcast_view(&x, &batches);
    view matrix = tolcal_contiguous(x.array.data, x.array.dtype, 2, &x.array.shape[last]);
    memcpy(matrix.array.strides, &x.array.strides[last], 2 * sizeof(int64_t));
    x.array.rank = last;
    return tolcal_shifted(matrix, tolcal_offset_of(&x, batch));
}

static int64_t matrix_size(const view *shape)
{
    return shape->array.shape[shape->array.rank - 2] * shape->array.shape[shape->array.rank - 1];
}

/* Modulo 2^64. False if memory ran out. */
static bool multiply_integers(const view *a, const view *b, int64_t *c)
{
    const int64_t k = a->array.shape[1];
    const int64_t n = b->array.shape[1];
    const view columns_of_b = transposed_matrix(*b);
    int64_t *const left = calloc((size_t)(a->count + k) + 1, sizeof *left);
    if (!left)
        return false;
    int64_t *const column = left + a->count;
    tolcal_read_whole(a, 0, a->count, left);
    for (int64_t j = 0; j < n; j++) {
        tolcal_read_whole(&columns_of_b, j * k, k, column);
        for (int64_t i = 0; i < a->array.shape[0]; i++) {
            uint64_t sum = 0;
            for (int64_t p = 0; p < k; p++)
                sum += (uint64_t)left[i * k + p] * (uint64_t)column[p];
            c[i * n + j] = (int64_t)sum;
        }
    }
    free(left);
    return true;
}

/* x += y. Returns whether all of x was finite. */
VECTORISED static bool add_to_finite(const double *y, int64_t count, double *x)
{
    int64_t others = 0;
#pragma omp simd reduction(+ : others)
    for (int64_t i = 0; i < count; i++) {
        others += !(fabs(x[i]) < INFINITY);
        x[i] += y[i];
    }
    return !others;
}

VECTORISED static void subtract_views(const view *x, const view *y, float *difference)
{
    for (int64_t first = 0; first < x->count; first += CHUNK) {
        const int count = (int)min_i64(x->count - first, CHUNK);
        double room[2][CHUNK];
        const double *const a = tolcal_peek(x, first, count, room[0]);
        const double *const b = tolcal_peek(y, first, count, room[1]);
#pragma omp simd
        for (int i = 0; i < count; i++)
            difference[first + i] = (float)(a[i] - b[i]);
    }
}

/* If a rerun changes one factor alone, the product is the exact one plus the product of that
 * change, for which f32 is plenty. False if that is not finite, or memory ran out. */
static bool multiply_change(step *s, double *out)
{
    const int64_t size = matrix_size(s->shape);
    const int k = s->varying == 2;
    value change;
    float *const difference = tolcal_new_value(s->pool, &s->x[k].v, TOLCAL_F32, &change);
    if (!difference)
        return false;
    subtract_views(&s->x[k].v, &s->exact[k].v, difference);
    view factors[] = {s->x[0].v, s->x[1].v};
    factors[k] = change.v;
    bool ok = true;
    for (int64_t at = 0; ok && at < s->shape->count; at += size) {
        const view a = matrix_at(s, factors[0], at / size);
        const view b = matrix_at(s, factors[1], at / size);
        ok = tolcal_multiply_roughly(&a, &b, out + at);
    }
    tolcal_release(s->pool, &change);
    return ok && add_to_finite(s->exact_result.v.array.data, s->shape->count, out);
}

static tolcal_status evaluate_matmul(step *s)
{
    const int64_t size = matrix_size(s->shape);
    void *const out = tolcal_new_result(s);
    const bool changes_one =
        is_trial(s, TOLCAL_TRIAL_NOISY) && (s->varying == 1 || s->varying == 2);
    if (out && changes_one && s->node->dtype == TOLCAL_F32 && multiply_change(s, out))
        return TOLCAL_OK;
    bool ok = out != NULL;
    for (int64_t at = 0; ok && at < s->shape->count; at += size) {
        const view a = matrix_at(s, s->x[0].v, at / size);
        const view b = matrix_at(s, s->x[1].v, at / size);
        if (s->whole)
            ok = multiply_integers(&a, &b, (int64_t *)out + at);
        else if (is_rough_replay(s))
            ok = tolcal_multiply_roughly(&a, &b, (double *)out + at);
        else
            ok = tolcal_multiply(&a, &b, FACTORS_AS_GIVEN, (double *)out + at);
    }
    return ok ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

#define SUMMARIES 128 /* at a time, so that they stay in the first-level cache */

static tolcal_status measure_matmul(step *s)
{
    const int64_t size = matrix_size(s->shape);
    const tolcal_array *const first = &s->x[0].v.array;
    tolcal_status status = tolcal_begin_sums(s, TOLCAL_DOT, first->shape[first->rank - 1]);
    for (int64_t at = 0; status == TOLCAL_OK && at < s->shape->count;) {
        const view a = matrix_at(s, s->x[0].v, at / size);
        const view b = matrix_at(s, s->x[1].v, at / size);
        product_terms terms;
        if (!tolcal_find_product_terms(&a, &b, may_add_exactly(s), &terms))
            status = TOLCAL_NO_MEMORY;
        for (int64_t i = 0; status == TOLCAL_OK && i < terms.rows; i++)
            for (int64_t j = 0; j < terms.columns; j += SUMMARIES) {
                const int count = (int)min_i64(terms.columns - j, SUMMARIES);
                term_summary summaries[SUMMARIES];
                tolcal_product_terms_at(&terms, i, j, count, summaries);
                tolcal_size_sums(s, at, count, summaries);
                at += count;
            }
        tolcal_free_product_terms(&terms);
    }
    return status;
}

tolcal_node tolcal_matmul(tolcal_graph *g, tolcal_node x, tolcal_node y)
{
    static const node_op op = {
        "matmul",         .is_costly = true, .is_bilinear = true, .shape = shape_matmul,
        evaluate_matmul,  measure_matmul,    tolcal_perturb_sums, tolcal_bound_summed,
        .cut = cut_matmul};
    const graph_node *const a = tolcal_operand(g, x);
    const graph_node *const b = tolcal_operand(g, y);
    if (!a || !b)
        return 0;
    if (a->rank < 2 || b->rank < 2)
        return tolcal_refuse(g, "matmul needs two values of rank 2 or more, not %d and %d", a->rank,
                             b->rank);
    return tolcal_add_node(g, &(graph_node){&op,
                                            TOLCAL_DOT,
                                            {x, y},
                                            tolcal_computed_in(g, TOLCAL_DOT, a, b),
                                            .rank = (int)max_i64(a->rank, b->rank),
                                            .axes = 1U << (a->rank - 1)});
}

/* A convolution's own shape, from its input's and its weights'. `count` is its groups. */
static bool convolved_shape(const graph_node *node, const tolcal_array *x, const tolcal_array *w,
                            int64_t *shape)
{
    shape[0] = x->shape[0];
    shape[1] = w->shape[0];
    for (int axis = 2; axis < x->rank; axis++) {
        const int64_t padded = x->shape[axis] + 2 * node->window[axis - 2].padding;
        const int64_t dilation = node->window[axis - 2].dilation;
        if (w->shape[axis] < 1 || padded < 1 || w->shape[axis] - 1 > (padded - 1) / dilation)
            return false;
        shape[axis] =
            (padded - 1 - dilation * (w->shape[axis] - 1)) / node->window[axis - 2].stride + 1;
    }
    return x->shape[1] % node->count == 0 && x->shape[1] / node->count == w->shape[1] &&
           w->shape[0] % node->count == 0;
}

/* [batch, groups, a window's terms, windows] */
static bool shape_windows(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    const tolcal_array *const w = &x[1]->array;
    int64_t result[TOLCAL_MAX_RANK];
    if (!convolved_shape(node, &x[0]->array, w, result))
        return false;
    shape[0] = result[0];
    shape[1] = node->count;
    shape[2] = tolcal_count(w->rank - 1, w->shape + 1);
    shape[3] = tolcal_count(w->rank - 2, result + 2);
    return true;
}

static int cut_windows(const cut_request *cut)
{
    if (cut->axis != 0)
        return CANNOT_CUT;
    return cut->k == 0 ? 0 : NOT_CUT;
}

/* Where in one channel that tap of that window lies, or -1 in the padding. */
static int64_t tap_place(const step *s, const int64_t *result, int64_t tap, int64_t window)
{
    const tolcal_array *const x = &s->x[0].v.array;
    const tolcal_array *const w = &s->x[1].v.array;
    int64_t place = 0;
    int64_t stride = 1;
    for (int axis = x->rank - 1; axis >= 2; axis--) {
        const int64_t index = window % result[axis] * s->node->window[axis - 2].stride +
                              tap % w->shape[axis] * s->node->window[axis - 2].dilation -
                              s->node->window[axis - 2].padding;
        if (index < 0 || index >= x->shape[axis])
            return -1;
        place += index * stride;
        stride *= x->shape[axis];
        window /= result[axis];
        tap /= w->shape[axis];
    }
    return place;
}

static tolcal_status evaluate_windows(step *s)
{
    const view *const x = &s->x[0].v;
    const tolcal_array *const w = &s->x[1].v.array;
    int64_t result[TOLCAL_MAX_RANK];
    double *const out = tolcal_new_result(s);
    if (!out || !s->shape->count)
        return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
    convolved_shape(s->node, &x->array, w, result);
    const int64_t windows = s->shape->array.shape[3];
    const int64_t each = tolcal_count(w->rank - 2, w->shape + 2) * windows; /* from one channel */
    const int64_t size = tolcal_count(w->rank - 2, x->array.shape + 2);
    int64_t *const places = calloc((size_t)each, sizeof *places);
    double *const channel = calloc((size_t)size + 1, sizeof *channel); /* after a 0, for padding */
    for (int64_t i = 0; places && i < each; i++)
        places[i] = 1 + tap_place(s, result, i / windows, i % windows);
    for (int64_t c = 0; places && channel && c < s->shape->count / each; c++) {
        tolcal_read_as(s->whole, x, c * size, size, channel + 1);
        for (int64_t i = 0; i < each; i++)
            memcpy(&out[c * each + i], &channel[places[i]], sizeof *out);
    }
    const bool had_memory = places && channel;
    free(places);
    free(channel);
    return had_memory ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

/* [groups, a group's outputs, a window's terms] */
static bool shape_filters(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    const tolcal_array *const w = &x[0]->array;
    shape[0] = node->count;
    shape[1] = w->shape[0] / node->count;
    shape[2] = tolcal_count(w->rank - 1, w->shape + 1);
    return true;
}

static bool shape_convolved(const graph_node *node, const view *const x[MAX_OPERANDS],
                            int64_t *shape)
{
    return convolved_shape(node, &x[1]->array, &x[2]->array, shape);
}

tolcal_node tolcal_convolution(tolcal_graph *g, tolcal_node x, tolcal_node weights,
                               const char *stride, const char *padding, const char *dilation,
                               int64_t groups)
{
    static const node_op windows = {
        "convolution",    .indices = 1 << 1,           .is_costly = true, .shape = shape_windows,
        evaluate_windows, .bound = tolcal_bound_moved, .cut = cut_windows};
    static const node_op filters = {"convolution", .shape = shape_filters, tolcal_evaluate_reshape,
                                    .bound = tolcal_bound_moved};
    static const node_op convolved = {"convolution", .indices = 1 << 1 | 1 << 2,
                                      .shape = shape_convolved, tolcal_evaluate_reshape,
                                      .bound = tolcal_bound_moved};
    if (!tolcal_operand(g, x) || !tolcal_operand(g, weights))
        return 0;
    const int rank = g->nodes[x].rank;
    if (rank < 3 || rank > 2 + MAX_WINDOW_AXES || g->nodes[weights].rank != rank || groups < 1)
        return tolcal_refuse(g, "a convolution needs an input and weights of one rank, from 3 to "
                                "5, and at least one group");
    int64_t numbers[3][MAX_WINDOW_AXES] = {{0}};
    tolcal_read_counts(g, "stride", stride, 1, rank - 2, numbers[0]);
    tolcal_read_counts(g, "padding", padding, 0, rank - 2, numbers[1]);
    tolcal_read_counts(g, "dilation", dilation, 1, rank - 2, numbers[2]);
    graph_node node = {&windows, .operands = {x, weights}, .dtype = g->nodes[x].dtype, .rank = 4,
                       .count = groups};
    for (int axis = 0; axis < rank - 2; axis++) {
        node.window[axis].stride = numbers[0][axis];
        node.window[axis].padding = numbers[1][axis];
        node.window[axis].dilation = numbers[2][axis];
    }
    const tolcal_node right = tolcal_add_node(g, &node);
    const tolcal_node left = tolcal_add_node(g, &(graph_node){&filters, .operands = {weights},
                                                              .dtype = g->nodes[weights].dtype,
                                                              .rank = 3, .count = groups});
    const tolcal_node product = tolcal_matmul(g, left, right);
    if (!product)
        return 0;
    node.op = &convolved;
    node.operands[0] = product;
    node.operands[1] = x;
    node.operands[2] = weights;
    node.dtype = g->nodes[product].dtype;
    node.rank = rank;
    node.arithmetic = product;
    return tolcal_add_node(g, &node);
}
