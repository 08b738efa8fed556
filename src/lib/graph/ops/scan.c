/* Ops that go along one axis: running sums, and rankings. */
#include <stdlib.h>

#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/noise/lines.h"
#include "lib/noise/rounding.h"

static int64_t elements_after(const view *x, int axis)
{
    return tolcal_count(x->array.rank - axis - 1, x->array.shape + axis + 1);
}

static view in_lines(const step *s, view x)
{
    tolcal_move_last(&x, 1U << s->node->axis);
    return x;
}

static tolcal_status evaluate_cumsum(step *s)
{
    const int64_t stride = elements_after(s->shape, s->node->axis);
    const int64_t n = s->shape->array.shape[s->node->axis];
    void *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    tolcal_read_as(s->whole, &s->x[0].v, 0, s->shape->count, out);
    for (int64_t start = 0; start < s->shape->count; start += n * stride)
        for (int64_t i = start + stride; i < start + n * stride; i++)
            if (s->whole)
                ((uint64_t *)out)[i] += ((uint64_t *)out)[i - stride];
            else
                ((double *)out)[i] += ((double *)out)[i - stride];
    return TOLCAL_OK;
}

static bool all_add_exactly(const step *s, int64_t n)
{
    const view terms = in_lines(s, s->x[0].v);
    for (int64_t start = 0; start < terms.count; start += n) {
        const line_source source = {.values = &terms, .start = start, .n = n};
        const line found = tolcal_summarise_line(&source, ONLY_GRAIN);
        if (terms_of(&found, NULL, (double)n).grains > s->error->noise->most_grains)
            return false;
    }
    return true;
}

static tolcal_status measure_cumsum(step *s)
{
    const int64_t n = s->shape->array.shape[s->node->axis];
    const tolcal_status status = tolcal_find_noise(s, TOLCAL_SUM, n);
    if (status == TOLCAL_OK && may_add_exactly(s) && all_add_exactly(s, n))
        s->error->is_noisy = false;
    return status;
}

static tolcal_status perturb_cumsum(step *s)
{
    const tolcal_dtype named = s->node->acc ? s->node->acc : s->trial->spec->acc;
    const number_format *const acc = format_of(named ? named : s->node->dtype);
    const view terms = in_lines(s, s->x[0].v);
    const view places = in_lines(s, *s->shape);
    const int64_t n = s->shape->array.shape[s->node->axis];
    double *const out = tolcal_own_result(s);
    const bool alike = s->trial->shared && acc->bytes < 8;
    const uint32_t key = tolcal_key_of(s, 1, alike);
    /* With partial sums in a type of their own, the carry from each part to the next is rounded. */
    const tolcal_spec *const words = s->trial->spec;
    const int64_t part = words->partial && words->split_k ? ceil_div(n, words->split_k) : n;
    const uint32_t carry_key = tolcal_key_of(s, 2, false);
    double error = 0;
    double highest = 0;
    for (int64_t first = 0; out && first < terms.count; first += CHUNK) {
        const int count = (int)min_i64(terms.count - first, CHUNK);
        double x[CHUNK];
        int64_t offsets[CHUNK];
        tolcal_read(&terms, first, count, x);
        tolcal_read_offsets(&places, first, count, offsets);
        for (int i = 0; i < count; i++) {
            double *const sum = &out[offsets[i]];
            highest = larger((first + i) % n ? highest : 0, fabs(*sum));
            const double phase = uniform_at(key, alike ? 0 : (uint32_t)(first + i));
            const double own = addition_error(acc, x[i], highest, phase, alike);
            error = (first + i) % n ? error + (isfinite(*sum) ? own : 0) : 0;
            *sum += error;
            if (part < n && ((first + i) % n + 1) % part == 0 && isfinite(*sum))
                error += step_at(format_of(words->partial), *sum) *
                         uniform_at(carry_key, (uint32_t)(first + i));
        }
    }
    if (out)
        tolcal_round_noisily(s, 0, s->shape->count, out, out);
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

tolcal_node tolcal_cumsum(tolcal_graph *g, tolcal_node x, int axis)
{
    static const node_op op = {"cumsum",
                               .shape = tolcal_shape_by_broadcast,
                               evaluate_cumsum,
                               measure_cumsum,
                               perturb_cumsum,
                               tolcal_bound_summed,
                               .cut = tolcal_cut_across_axis};
    graph_node node = tolcal_node_along(g, &op, x, axis);
    if (!node.op)
        return 0;
    node.axes = 1U << node.axis;
    node.order = TOLCAL_SERIAL;
    node.dtype = tolcal_computed_in(g, TOLCAL_SUM, &g->nodes[x], &g->nodes[x]);
    return tolcal_add_node(g, &node);
}

static bool shape_ranking(const graph_node *node, const view *const x[MAX_OPERANDS], int64_t *shape)
{
    for (int axis = 0, next = 0; axis < x[0]->array.rank; axis++)
        if (node->keep || axis != node->axis)
            shape[next++] = axis == node->axis ? node->count : x[0]->array.shape[axis];
    return node->count <= x[0]->array.shape[node->axis];
}

static int cut_ranking(const cut_request *cut)
{
    if (cut->node->keep)
        return tolcal_cut_across_axis(cut);
    return cut->axis + (cut->axis >= cut->node->axis);
}

typedef struct {
    double value;
    int64_t index;
} candidate;

/* The largest first, with NaN above all, and the first among equals. */
static int by_rank(const void *left, const void *right)
{
    const candidate *const a = left;
    const candidate *const b = right;
    if (a->value == b->value || (isnan(a->value) && isnan(b->value)))
        return a->index < b->index ? -1 : 1;
    return a->value > b->value || isnan(a->value) ? -1 : 1;
}

static tolcal_status evaluate_ranking(step *s)
{
    const view x = in_lines(s, s->x[0].v);
    const int64_t n = x.array.shape[x.array.rank - 1];
    const int64_t k = s->node->count;
    const int64_t stride = elements_after(&s->x[0].v, s->node->axis);
    int64_t *const out = tolcal_new_result(s);
    candidate *const ranked = calloc((size_t)(x.count ? n : 0) + 1, sizeof *ranked);
    double *const values = calloc((size_t)(x.count ? n : 0) + 1, sizeof *values);
    const bool has_memory = out && ranked && values;
    for (int64_t at = 0; has_memory && at < x.count / n; at++) {
        tolcal_read(&x, at * n, n, values);
        for (int64_t i = 0; i < n; i++)
            ranked[i] = (candidate){values[i], i};
        for (int64_t i = 1; k == 1 && i < n; i++)
            ranked[0] = by_rank(&ranked[i], &ranked[0]) < 0 ? ranked[i] : ranked[0];
        if (k > 1)
            qsort(ranked, (size_t)n, sizeof *ranked, by_rank);
        for (int64_t i = 0; i < k; i++)
            out[(at / stride * k + i) * stride + at % stride] = ranked[i].index;
    }
    free(ranked);
    free(values);
    return has_memory ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

/* An index has no neighbours: if the values can be off at all, it can be any. */
static tolcal_status bound_ranking(step *s)
{
    const bool is_certain = tolcal_rms_of(&s->d[0].v, 0, s->d[0].v.count) == 0;
    double *const out = tolcal_new_result(s);
    for (int64_t i = 0; out && i < s->shape->count; i++)
        out[i] = is_certain ? 0 : (double)s->x[0].v.array.shape[s->node->axis];
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static const node_op top_k = {
    "top-k",          .is_costly = true,      .is_ranking = true, .shape = shape_ranking,
    evaluate_ranking, .bound = bound_ranking, .cut = cut_ranking};

static tolcal_node rank_along(tolcal_graph *g, tolcal_node x, int axis, int64_t k, bool keep)
{
    graph_node node = tolcal_node_along(g, &top_k, x, axis);
    if (node.op && k < 1)
        return tolcal_refuse(g, "top-k needs a k of at least 1");
    node.dtype = TOLCAL_I64;
    node.count = k;
    node.keep = keep;
    node.rank -= !keep;
    return tolcal_add_node(g, &node);
}

tolcal_node tolcal_argmax(tolcal_graph *g, tolcal_node x, int axis)
{
    return rank_along(g, x, axis, 1, false);
}

tolcal_node tolcal_top_k(tolcal_graph *g, tolcal_node x, int axis, int64_t k)
{
    return rank_along(g, x, axis, k, true);
}
