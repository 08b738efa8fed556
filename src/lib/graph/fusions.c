/* Ready-made kernels, built from the ops. */
#include <float.h>

#include "lib/graph/nodes/build.h"
#include "lib/graph/ops/internal.h"

static tolcal_node subtract_row_max(tolcal_graph *g, tolcal_node x)
{
    return tolcal_binary(g, TOLCAL_SUB, x, tolcal_reduce(g, TOLCAL_MAX, x, "-1", true));
}

static tolcal_node row_sums(tolcal_graph *g, tolcal_node x)
{
    return tolcal_reduce(g, TOLCAL_SUM, x, "-1", true);
}

tolcal_node tolcal_softmax(tolcal_graph *g, tolcal_node x)
{
    const tolcal_node e = tolcal_unary(g, TOLCAL_EXP, subtract_row_max(g, x));
    return tolcal_binary(g, TOLCAL_DIV, e, row_sums(g, e));
}

tolcal_node tolcal_rms_norm(tolcal_graph *g, tolcal_node x, tolcal_node weight, double eps)
{
    const tolcal_node power =
        tolcal_reduce(g, TOLCAL_MEAN, tolcal_binary(g, TOLCAL_MUL, x, x), "-1", true);
    const tolcal_node padded = tolcal_binary(g, TOLCAL_ADD, power, tolcal_scalar(g, eps));
    const tolcal_node unit = tolcal_binary(g, TOLCAL_MUL, x, tolcal_unary(g, TOLCAL_RSQRT, padded));
    return weight ? tolcal_binary(g, TOLCAL_MUL, unit, weight) : unit;
}

static tolcal_node centred(tolcal_graph *g, tolcal_node x, const char *axes)
{
    return tolcal_binary(g, TOLCAL_SUB, x, tolcal_reduce(g, TOLCAL_MEAN, x, axes, true));
}

tolcal_node tolcal_layer_norm(tolcal_graph *g, tolcal_node x, tolcal_node weight, tolcal_node bias,
                              double eps)
{
    const tolcal_node scaled = tolcal_rms_norm(g, centred(g, x, "-1"), weight, eps);
    return bias ? tolcal_binary(g, TOLCAL_ADD, scaled, bias) : scaled;
}

tolcal_node tolcal_variance(tolcal_graph *g, tolcal_node x, const char *axes, bool keep,
                            double correction)
{
    const tolcal_node c = centred(g, x, axes);
    const tolcal_node sum =
        tolcal_reduce(g, TOLCAL_SUM, tolcal_binary(g, TOLCAL_MUL, c, c), axes, keep);
    if (!sum)
        return 0;
    const tolcal_node terms = tolcal_extent(g, x, g->nodes[sum].axes);
    const tolcal_node freedom = tolcal_binary(g, TOLCAL_SUB, terms, tolcal_scalar(g, correction));
    return tolcal_binary(g, TOLCAL_DIV, sum, freedom);
}

tolcal_node tolcal_cross_entropy(tolcal_graph *g, tolcal_node logits, tolcal_node targets)
{
    /* The largest logit is added back before the target's is taken off, which is the looser of the
     * two usual orders. */
    const tolcal_node top = tolcal_reduce(g, TOLCAL_MAX, logits, "-1", true);
    const tolcal_node e = tolcal_unary(g, TOLCAL_EXP, tolcal_binary(g, TOLCAL_SUB, logits, top));
    const tolcal_node all =
        tolcal_binary(g, TOLCAL_ADD, tolcal_unary(g, TOLCAL_LOG, row_sums(g, e)), top);
    const tolcal_node zero = tolcal_scalar(g, 0);
    const tolcal_node classes = tolcal_add_axis(g, targets);
    const tolcal_node ignored = tolcal_binary(g, TOLCAL_LESS, classes, zero);
    const tolcal_node own = tolcal_gather(g, logits, -1, tolcal_where(g, ignored, zero, classes));
    const tolcal_node losses = tolcal_binary(g, TOLCAL_SUB, all, own);
    return tolcal_drop_axis(g, tolcal_where(g, ignored, zero, losses));
}

static tolcal_node masked(tolcal_graph *g, tolcal_node scores, tolcal_node mask)
{
    const graph_node *const m = tolcal_operand(g, mask);
    return m && m->dtype == TOLCAL_BOOL ? tolcal_where(g, mask, scores, tolcal_scalar(g, -INFINITY))
                                        : tolcal_binary(g, TOLCAL_ADD, scores, mask);
}

/* e @ v over each row's sum of e. A row with nothing to attend to gives zeros. */
static tolcal_node weighted_mean(tolcal_graph *g, tolcal_node e, tolcal_node v)
{
    const tolcal_node sums =
        tolcal_binary(g, TOLCAL_MAXIMUM, row_sums(g, e), tolcal_scalar(g, FLT_MIN));
    if (!sums)
        return 0;
    const tolcal_dtype stored = g->nodes[v].dtype;
    if (!is_float(stored) || format_of(stored)->bytes > 2)
        return tolcal_binary(g, TOLCAL_DIV, tolcal_matmul(g, tolcal_cast(g, e, stored), v), sums);
    const tolcal_node power = tolcal_weight_scale(g, sums);
    const tolcal_node weights =
        tolcal_binary(g, TOLCAL_MUL, e, tolcal_binary(g, TOLCAL_DIV, power, sums));
    return tolcal_binary(g, TOLCAL_DIV, tolcal_matmul(g, tolcal_cast(g, weights, stored), v),
                         power);
}

/* A fused kernel keeps its scores in f32. */
tolcal_node tolcal_attention(tolcal_graph *g, tolcal_node q, tolcal_node k, tolcal_node v,
                             tolcal_node mask, bool causal, double scale)
{
    if (!tolcal_operand(g, q) || !tolcal_operand(g, k) || !tolcal_operand(g, v))
        return 0;
    const int rank = g->nodes[q].rank;
    if (rank < 2 || g->nodes[k].rank != rank || g->nodes[v].rank != rank)
        return tolcal_refuse(g, "attention needs q, k and v of one rank, of 2 or more");
    if (rank > 2) {
        k = tolcal_match_heads(g, k, q);
        v = tolcal_match_heads(g, v, q);
    }
    const tolcal_node products = tolcal_matmul(g, q, tolcal_transpose(g, k, -1, -2));
    /* After the products, so that their slices read nothing that a rerun changes. */
    const tolcal_node factor =
        scale != 0 ? tolcal_scalar(g, scale)
                   : tolcal_unary(g, TOLCAL_RSQRT, tolcal_extent(g, q, 1U << (rank - 1)));
    tolcal_node scores = tolcal_binary(g, TOLCAL_MUL, products, factor);
    if (mask)
        scores = masked(g, scores, mask);
    if (causal) {
        const tolcal_node keys = tolcal_iota(g, scores, -1);
        const tolcal_node queries = tolcal_iota(g, scores, -2);
        scores = masked(g, scores, tolcal_binary(g, TOLCAL_LESS_EQUAL, keys, queries));
    }
    const tolcal_node largest = tolcal_reduce(g, TOLCAL_MAX, scores, "-1", true);
    const tolcal_node top = tolcal_binary(g, TOLCAL_MAXIMUM, largest, tolcal_scalar(g, -FLT_MAX));
    const tolcal_node e = tolcal_unary(g, TOLCAL_EXP, tolcal_binary(g, TOLCAL_SUB, scores, top));
    return weighted_mean(g, e, v);
}
