/* Changes of type. A cast to a float leaves the reference unrounded, since a kernel may keep more
 * bits; but it overflows as the type does. A cast to an integer, and quantising, do round. */
#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/graph/ops/internal.h"
#include "lib/noise/edges.h"
#include "lib/noise/rounding.h"

static bool is_lossless(const step *s)
{
    const tolcal_dtype from = operand_node(s, 0)->dtype;
    const number_format *const to = format_of(s->node->dtype);
    return from && !is_narrower(to, format_of(from)) && to->max >= format_of(from)->max;
}

VECTORISED static bool exceeds(const view *x, double limit)
{
    int64_t beyond = 0;
    for (int64_t first = 0; first < x->count && !beyond; first += CHUNK) {
        const int count = (int)min_i64(x->count - first, CHUNK);
        double room[CHUNK];
        const double *const values = tolcal_peek(x, first, count, room);
#pragma omp simd reduction(+ : beyond)
        for (int i = 0; i < count; i++)
            beyond += fabs(values[i]) > limit;
    }
    return beyond > 0;
}

/* For a format narrower than f64. Values beyond its range are left as they are. */
VECTORISED static void round_within_range(const number_format *to, int64_t count, double *x)
{
    const number_format f = *to;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const double spacing = step_at(&f, x[i]);
        const double rounded = rint(x[i] / spacing) * spacing;
        x[i] = fabs(x[i]) <= f.max ? rounded : x[i];
    }
}

static tolcal_status evaluate_cast(step *s)
{
    const number_format *const to = format_of(s->node->dtype);
    const bool may_change = !s->is_final && to->bytes < 8;
    const bool rounds = may_change && is_trial(s, TOLCAL_TRIAL_REPLAY);
    const bool is_from_float = is_float(s->x[0].v.array.dtype);
    /* A rerun's rounding overflows too. */
    const bool is_left_to_rerun = is_trial(s, TOLCAL_TRIAL_NOISY) && !to->padded;
    if (is_from_float && (is_lossless(s) || is_left_to_rerun))
        return tolcal_share_result(s, s->x[0].v);
    const bool overflows = may_change && exceeds(&s->x[0].v, to->max);
    if (is_from_float && !rounds && !overflows)
        return tolcal_share_result(s, s->x[0].v);
    double *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    tolcal_read(&s->x[0].v, 0, s->shape->count, out);
    if (rounds)
        round_within_range(to, s->shape->count, out);
    for (int64_t i = 0; overflows && i < s->shape->count; i++)
        if (fabs(out[i]) > to->max)
            out[i] = tolcal_converted(to, out[i]);
    return TOLCAL_OK;
}

static bool holds_all(const number_format *to, const view *x)
{
    for (int64_t first = 0; first < x->count; first += CHUNK) {
        const int count = (int)min_i64(x->count - first, CHUNK);
        double room[CHUNK];
        const double *const values = tolcal_peek(x, first, count, room);
        for (int i = 0; i < count; i++)
            if (round_to(to, values[i]) != values[i])
                return false;
    }
    return true;
}

/* The judge allows for the last rounding itself. */
static tolcal_status measure_cast(step *s)
{
    s->error->has_error = s->error->is_noisy = !is_lossless(s) && !s->is_final;
    if (s->error->has_error && !s->varying)
        s->error->is_noisy = !holds_all(format_of(s->node->dtype), &s->x[0].v);
    return TOLCAL_OK;
}

static tolcal_status perturb_cast(step *s)
{
    const number_format *const to = format_of(s->node->dtype);
    const double *exact;
    double *const out = tolcal_rewrite_result(s, &exact);
    if (out && to->padded && s->trial->shared) /* tf32 may be truncated */
        for (int64_t i = 0; i < s->shape->count; i++)
            out[i] = truncate_to(to, exact[i]);
    else if (out)
        tolcal_round_noisily(s, 0, s->shape->count, exact, out);
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static tolcal_status evaluate_rounding(step *s)
{
    const number_format *const to = format_of(s->node->dtype);
    void *const out = tolcal_new_result(s);
    const bool from_integers = s->whole && !is_float(s->x[0].v.array.dtype);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        int64_t *const integers = (int64_t *)out + first;
        double x[CHUNK];
        double exact[CHUNK];
        tolcal_read(&s->x[0].v, first, count, x);
        tolcal_read(is_trial(s, TOLCAL_TRIAL_NOISY) ? &s->exact[0].v : &s->x[0].v, first, count,
                    exact);
        if (from_integers)
            tolcal_read_integers(&s->x[0].v, first, count, integers);
        for (int i = 0; i < count; i++) {
            const double y = tolcal_noisy_conversion(to, exact[i], x[i]);
            if (s->whole)
                integers[i] =
                    wrap_integer(to, (uint64_t)(from_integers ? integers[i] : truncated(y)));
            else
                ((double *)out)[first + i] = y;
        }
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static double bound_at(const step *s, double x, double d)
{
    const number_format *const to = format_of(s->node->dtype);
    const double y = tolcal_converted(to, x);
    if (!isfinite(y))
        return 0;
    if (to->kind == NUMBER_BOOL)
        return d > 0 && fabs(x) <= d;
    if (s->node->op->has_kinks)
        return fmax(fabs(tolcal_converted(to, x + d) - y), fabs(tolcal_converted(to, x - d) - y));
    /* Relative to the value, since a kernel may have scaled it into another part of its binade. */
    const double rounding = unit_roundoff(to) * larger(fabs(x) + d, power_of_two(to->min_exponent));
    return s->error->has_error ? d + (to->padded ? 2 : 1) * rounding : d;
}

static tolcal_status bound(step *s)
{
    double *const out = tolcal_new_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        double x[CHUNK];
        tolcal_read(&s->x[0].v, first, count, x);
        tolcal_read(&s->d[0].v, first, count, out + first);
        for (int i = 0; i < count; i++)
            out[first + i] = bound_at(s, x[i], out[first + i]);
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static const node_op cast = {
    "cast",       .rounds = true, .shape = tolcal_shape_by_broadcast, evaluate_cast, measure_cast,
    perturb_cast, bound,          .cut = tolcal_cut_by_broadcast};
static const node_op rounding = {"cast",
                                 .has_kinks = true,
                                 .shape = tolcal_shape_by_broadcast,
                                 evaluate_rounding,
                                 .bound = bound,
                                 .cut = tolcal_cut_by_broadcast};

static tolcal_node convert(tolcal_graph *g, tolcal_node x, tolcal_dtype dtype, bool must_round)
{
    const graph_node *const a = tolcal_operand(g, x);
    if (!a)
        return 0;
    dtype = tolcal_known_dtype(g, dtype);
    return tolcal_add_node(g, &(graph_node){must_round || !is_float(dtype) ? &rounding : &cast,
                                            .operands = {x}, .dtype = dtype, .rank = a->rank});
}

tolcal_node tolcal_cast(tolcal_graph *g, tolcal_node x, tolcal_dtype dtype)
{
    return convert(g, x, dtype, false);
}

tolcal_node tolcal_quantize(tolcal_graph *g, tolcal_node x, tolcal_dtype dtype)
{
    return convert(g, x, dtype, true);
}

static tolcal_status evaluate_weight_scale(step *s)
{
    double *const out = tolcal_new_result(s);
    if (!out)
        return TOLCAL_NO_MEMORY;
    tolcal_read(&s->x[0].v, 0, s->shape->count, out);
    for (int64_t i = 0; i < s->shape->count; i++)
        out[i] = attention_weight_scale(out[i]);
    return TOLCAL_OK;
}

tolcal_node tolcal_weight_scale(tolcal_graph *g, tolcal_node x)
{
    static const node_op op = {"weight scale", .ignores_noise = true,
                               .shape = tolcal_shape_by_broadcast, evaluate_weight_scale,
                               .cut = tolcal_cut_by_broadcast};
    const graph_node *const a = tolcal_operand(g, x);
    return a ? tolcal_add_node(
                   g, &(graph_node){&op, .operands = {x}, .dtype = a->dtype, .rank = a->rank})
             : 0;
}
