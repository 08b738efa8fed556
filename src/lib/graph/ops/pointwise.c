/* Functions of one or two values. Each one's meaning and error are in core/ops.c. */
#include "lib/graph/nodes/build.h"
#include "lib/graph/nodes/errors.h"
#include "lib/graph/nodes/shapes.h"
#include "lib/noise/edges.h"
#include "lib/noise/function.h"

/* The largest slope of a CURVE_WAVY op: GELU's, at sqrt(2). */
#define STEEPEST_WAVE 1.13

typedef double chunk_pair[2][CHUNK];

static const op_info *function_of(const step *s)
{
    return &tolcal_op_table[s->node->function];
}

static tolcal_dtype works_in(const graph_node *node)
{
    return node->compares ? node->compares : node->dtype;
}

static void read_pair(const step *s, const view *x, const view *y, int64_t first, int count,
                      chunk_pair pair)
{
    const view *const operands[] = {x, y};
    for (int k = 0; k < 2; k++) {
        const view v = s->node->operands[k] ? spread_over(s, *operands[k]) : (view){0};
        tolcal_read_or_fill(&v, 0, first, count, pair[k]);
    }
}

/* A kernel has to round a constant, or an integer, to compute with it. */
static bool is_converted(const step *s, int k)
{
    const graph_node *const x = s->node->operands[k] ? operand_node(s, k) : NULL;
    if (!x || works_in(s->node) != TOLCAL_F32)
        return false;
    return x->dtype ? format_of(x->dtype)->precision > format_of(TOLCAL_F32)->precision
                    : round_to(format_of(TOLCAL_F32), x->value) != x->value;
}

/* e^x to 1e-11, which is plenty for a rerun of an f32 op, in a form that vectorises. With
 * x = k ln 2 + r and |r| at most (ln 2) / 2, it is 2^k times ten terms of the series for e^r. */
HOST_DEVICE double quick_exp(double x)
{
    const double ln2 = 0.6931471805599453;
    const double limit = 700;             /* far beyond f32's range, and within double's */
    const double shift = 0x1.8p52 + 1023; /* adding it leaves 2^k's exponent in the last bits */
    const double kept = x > limit ? limit : x;
    const double shifted = kept * (1 / ln2) + shift;
    const double r = kept - (shifted - shift) * ln2;
    const double square = r * r;
    const double even =
        1 + square * (1. / 2 + square * (1. / 24 + square * (1. / 720 + square * (1. / 40320))));
    const double odd =
        1 + square * (1. / 6 + square * (1. / 120 + square * (1. / 5040 + square * (1. / 362880))));
    return x < -limit ? 0 : (even + r * odd) * double_from_bits(double_bits(shifted) << 52);
}

/* `out` may be x. The commonest ops have loops that vectorise. */
VECTORISED static void apply(tolcal_op op, bool is_rough, const double *x, const double *y,
                             int count, double *out)
{
    double (*const evaluate)(double, double) = tolcal_op_table[op].evaluate;
    if (op == TOLCAL_ADD || op == TOLCAL_SUB) {
        const double sign = op == TOLCAL_ADD ? 1 : -1;
#pragma omp simd
        for (int i = 0; i < count; i++)
            out[i] = x[i] + sign * y[i];
    } else if (op == TOLCAL_MUL) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            out[i] = x[i] * y[i];
    } else if (op == TOLCAL_EXP && is_rough) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            out[i] = quick_exp(x[i]);
    } else {
        for (int i = 0; i < count; i++)
            out[i] = evaluate(x[i], y[i]);
    }
}

/* A chunk of operand k, as the op gets it. */
static const double *operand_values(const step *s, int k, int64_t first, int count, double *room)
{
    const view x = spread_over(s, s->x[k].v);
    if (!is_trial(s, TOLCAL_TRIAL_NOISY) || !is_converted(s, k))
        return tolcal_peek(&x, first, count, room);
    tolcal_read(&x, first, count, room);
    for (int i = 0; i < count; i++)
        room[i] = round_to(format_of(TOLCAL_F32), room[i]);
    return room;
}

static void evaluate_floats(const step *s, int64_t first, int count, double *out)
{
    static const double zeros[CHUNK];
    chunk_pair room;
    chunk_pair exact;
    const double *const x = operand_values(s, 0, first, count, room[0]);
    const double *const y =
        s->node->operands[1] ? operand_values(s, 1, first, count, room[1]) : zeros;
    const bool is_rough =
        is_rough_replay(s) || (is_trial(s, TOLCAL_TRIAL_NOISY) && s->node->dtype == TOLCAL_F32);
    apply(s->node->function, is_rough, x, y, count, out);
    if (!s->node->op->has_kinks || !is_trial(s, TOLCAL_TRIAL_NOISY))
        return;
    read_pair(s, &s->exact[0].v, &s->exact[1].v, first, count, exact);
    for (int i = 0; i < count; i++)
        out[i] = tolcal_noisy_edge(s->node->function, (double[]){exact[0][i], exact[1][i]},
                                   (double[]){x[i], y[i]});
}

static void evaluate_integers(const step *s, int64_t first, int count, int64_t *out)
{
    const op_info *const f = function_of(s);
    const number_format *const format = format_of(works_in(s->node));
    const bool is_signed = format->kind == NUMBER_SIGNED;
    int64_t x[2][CHUNK] = {{0}};
    for (int k = 0; k < 2 && s->node->operands[k]; k++) {
        const view v = spread_over(s, s->x[k].v);
        tolcal_read_whole(&v, first, count, x[k]);
    }
    for (int i = 0; i < count; i++) {
        const uint64_t a = (uint64_t)x[0][i];
        const uint64_t b = (uint64_t)x[1][i];
        const bool above = is_signed ? x[0][i] > x[1][i] : a > b;
        out[i] = f->curve == CURVE_COMPARES
                     ? (int64_t)f->evaluate(above ? 1 : -(a != b), 0)
                     : wrap_integer(format, f->evaluate_whole(a, b, is_signed));
    }
}

/* A rerun writes over its first operand, if that has no other use: memory is what it waits for. */
static void *result_for(step *s)
{
    const tolcal_noise *const e = s->error->noise;
    const bool needs_operands = !e || e->relative > 0; /* afterwards, for its own error */
    double *const own = s->spare && !needs_operands ? tolcal_if_unshared(s->spare) : NULL;
    if (!own || !tolcal_same_shape(&s->spare->v, s->shape))
        return tolcal_new_result(s);
    s->out = *s->spare;
    *s->spare = (value){0};
    return own;
}

static tolcal_status evaluate(step *s)
{
    void *const out = result_for(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        double truths[CHUNK];
        if (!is_float(works_in(s->node))) {
            evaluate_integers(s, first, count, (int64_t *)out + first);
            continue;
        }
        evaluate_floats(s, first, count, s->whole ? truths : (double *)out + first);
        for (int i = 0; s->whole && i < count; i++)
            ((int64_t *)out)[first + i] = truths[i] != 0;
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static bool are_all_exact(const step *s)
{
    const tolcal_noise *const e = s->error->noise;
    for (int64_t first = 0; first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        const double *const y = (const double *)s->out.v.array.data + first;
        chunk_pair x;
        read_pair(s, &s->x[0].v, &s->x[1].v, first, count, x);
        for (int i = 0; i < count; i++)
            if (!is_exact_result(e, s->node->function, x[0][i], x[1][i], y[i]))
                return false;
    }
    return true;
}

static tolcal_status measure_function(step *s)
{
    const tolcal_status status = tolcal_find_noise(s, s->node->function, 1);
    if (status == TOLCAL_OK && s->error->is_noisy && !s->varying)
        s->error->is_noisy = !are_all_exact(s);
    return status;
}

/* All that it can get wrong by itself is the rounding of an operand. */
static tolcal_status measure_edge(step *s)
{
    s->error->is_noisy = is_converted(s, 0) || is_converted(s, 1);
    return TOLCAL_OK;
}

/* The op's own error, where it has more than the rounding of its result. */
VECTORISED static void add_function_noise(const step *s, int64_t first, int count, double *y)
{
    const tolcal_noise e = *s->error->noise;
    const tolcal_op op = s->node->function;
    const uint32_t stride = e.systematic && s->trial->shared ? 0 : 1;
    const uint32_t key = tolcal_key_of(s, 1, !stride) + stride * (uint32_t)first;
    chunk_pair x;
    double deviations[CHUNK];
    int64_t short_results = 0;
    read_pair(s, &s->x[0].v, &s->x[1].v, first, count, x);
#pragma omp simd reduction(+ : short_results)
    for (int i = 0; i < count; i++) {
        deviations[i] = function_deviation(&e, x[0][i], y[i]);
        short_results += fits_f32(y[i]) & (deviations[i] > 0);
    }
    for (int i = 0; short_results && i < count; i++)
        if (is_exact_result(&e, op, x[0][i], x[1][i], y[i]))
            deviations[i] = 0;
#pragma omp simd
    for (int i = 0; i < count; i++)
        y[i] += deviations[i] * UNIFORM_TO_DEVIATIONS * uniform_at(key, (uint32_t)i * stride);
}

static tolcal_status perturb(step *s)
{
    double *const out = tolcal_own_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        if (s->error->noise->relative > 0)
            add_function_noise(s, first, count, out + first);
        tolcal_round_noisily(s, first, count, out + first, out + first);
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

/* A move of this much of a double is known to 2^-23 of itself, and is short enough to be straight.
 */
#define LEAST_MOVE 0x1p-30

/* How far the result moves when its operands move by up to d. */
static double carried(tolcal_op op, const double x[2], const double d[2], double y)
{
    const op_info *const f = &tolcal_op_table[op];
    if (d[0] == 0 && d[1] == 0)
        return 0;
    if (f->curve == CURVE_COMPARES)
        return fabs(x[0] - x[1]) <= d[0] + d[1];
    if (f->curve == CURVE_WAVY)
        return STEEPEST_WAVE * d[0];
    if (!f->evaluate || (op == TOLCAL_DIV && fabs(x[1]) <= d[1]))
        return INFINITY;
    /* The corners, with a move too small for double to see taken longer, and scaled back. */
    const double seen = LEAST_MOVE * fmin(d[0] > 0 ? fabs(x[0]) / d[0] : INFINITY,
                                          d[1] > 0 ? fabs(x[1]) / d[1] : INFINITY);
    const double longer = f->curve == CURVE_JUMPS ? 1 : fmax(seen, 1);
    const double base = f->curve == CURVE_MONOTONIC ? f->evaluate(x[0], x[1]) : y;
    double most = 0;
    for (int corner = 0; corner < 4; corner++) {
        const double second = x[1] + (corner & 2 ? d[1] : -d[1]) * longer;
        const double moved = f->evaluate(x[0] + (corner & 1 ? d[0] : -d[0]) * longer, second);
        /* log and sqrt start at 0 */
        most = fmax(most, fabs((isnan(moved) ? f->evaluate(0, second) : moved) - base));
    }
    return most / longer;
}

static tolcal_status bound_function(step *s)
{
    const tolcal_noise none = {0};
    const tolcal_noise *const e = s->error->noise ? s->error->noise : &none;
    double *const out = tolcal_new_result(s);
    for (int64_t first = 0; out && first < s->shape->count; first += CHUNK) {
        const int count = (int)min_i64(s->shape->count - first, CHUNK);
        chunk_pair x;
        chunk_pair d;
        double y[CHUNK];
        read_pair(s, &s->x[0].v, &s->x[1].v, first, count, x);
        read_pair(s, &s->d[0].v, &s->d[1].v, first, count, d);
        tolcal_read(&s->result.v, first, count, y);
        for (int i = 0; i < count; i++) {
            for (int k = 0; k < 2; k++)
                if (is_converted(s, k) && isfinite(x[k][i]))
                    d[k][i] += fabs(round_to(format_of(TOLCAL_F32), x[k][i]) - x[k][i]);
            const double moved = carried(s->node->function, (double[]){x[0][i], x[1][i]},
                                         (double[]){d[0][i], d[1][i]}, y[i]);
            const double argument = e->per_argument + e->per_argument_relative * fabs(y[i]);
            const double rest = e->absolute + (isfinite(x[0][i]) ? argument * fabs(x[0][i]) : 0);
            const double underflow = e->worst > 0 ? step_at(format_of(s->node->dtype), 0) : 0;
            const double all =
                moved + e->worst * (fabs(y[i]) + moved) + DEVIATIONS_IN_BOUND * rest + underflow;
            out[first + i] = !isfinite(y[i]) ? 0 : (isnan(all) ? INFINITY : all);
        }
    }
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static const node_op smooth = {.shape = tolcal_shape_by_broadcast,
                               evaluate,
                               measure_function,
                               perturb,
                               bound_function,
                               .cut = tolcal_cut_by_broadcast};
static const node_op kinked = {.has_kinks = true,
                               .shape = tolcal_shape_by_broadcast,
                               evaluate,
                               measure_edge,
                               .bound = bound_function,
                               .cut = tolcal_cut_by_broadcast};

static tolcal_node pointwise(tolcal_graph *g, tolcal_op op, op_kind kind, tolcal_node x,
                             tolcal_node y)
{
    const graph_node *const a = tolcal_operand(g, x);
    const graph_node *const b = kind == OP_BINARY ? tolcal_operand(g, y) : a;
    if (!a || !b)
        return 0;
    if (!op_name(op) || tolcal_op_table[op].kind != kind || op == TOLCAL_SPECIAL)
        return tolcal_refuse(g, "%s is not a %s op", op_name(op) ? op_name(op) : "that",
                             kind == OP_BINARY ? "binary" : "unary");
    const op_curve form = tolcal_op_table[op].curve;
    const tolcal_dtype computed = tolcal_computed_in(g, op, a, b);
    const bool compares = form == CURVE_COMPARES;
    return tolcal_add_node(
        g, &(graph_node){form >= CURVE_KINKED && is_float(computed) ? &kinked : &smooth,
                         op,
                         {x, y},
                         .dtype = compares ? TOLCAL_BOOL : computed,
                         .compares = compares ? computed : TOLCAL_DTYPE_DEFAULT,
                         .rank = (int)max_i64(a->rank, b->rank)});
}

tolcal_node tolcal_unary(tolcal_graph *g, tolcal_op op, tolcal_node x)
{
    return pointwise(g, op, OP_UNARY, x, 0);
}

tolcal_node tolcal_binary(tolcal_graph *g, tolcal_op op, tolcal_node x, tolcal_node y)
{
    return pointwise(g, op, OP_BINARY, x, y);
}

tolcal_node tolcal_clamp(tolcal_graph *g, tolcal_node x, double low, double high)
{
    const tolcal_node raised = tolcal_binary(g, TOLCAL_MAXIMUM, x, tolcal_scalar(g, low));
    return tolcal_binary(g, TOLCAL_MINIMUM, raised, tolcal_scalar(g, high));
}
