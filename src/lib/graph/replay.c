/* The roundings that a replay adds to a graph. */
#include "lib/graph/replay.h"

bool tolcal_is_site(const graph_node *node, const own_error *error)
{
    if (!node->op->is_input && !error->has_error)
        return false;
    return is_float(node->dtype) && format_of(node->dtype)->bytes >= 4;
}

void tolcal_name_site(const step *s)
{
    char *const text = s->trial->text;
    if (s->node->op->is_input)
        snprintf(text, TOLCAL_MESSAGE_SIZE, "input %s", s->node->name);
    else
        snprintf(text, TOLCAL_MESSAGE_SIZE, "node %d (%s)", (int)s->id, name_of_op(s->node));
}

/* f32 holds every narrow type's values, in half the room of a double. */
VECTORISED static void round_to_floats(const number_format *to, const double *x, int count,
                                       float *out)
{
    const number_format f = *to;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        const double spacing = step_at(&f, x[i]);
        const double rounded = rint(x[i] / spacing) * spacing;
        const double finite = fabs(rounded) > f.max ? copysign(INFINITY, x[i]) : rounded;
        out[i] = (float)(fabs(x[i]) < INFINITY ? finite : x[i]);
    }
}

static bool round_value(pool *p, const view *x, tolcal_dtype dtype, bool truncates, value *rounded)
{
    const number_format *const f = format_of(dtype);
    float *const out = tolcal_new_value(p, x, TOLCAL_F32, rounded);
    for (int64_t first = 0; out && first < x->count; first += CHUNK) {
        const int count = (int)min_i64(x->count - first, CHUNK);
        double room[CHUNK];
        const double *const values = tolcal_peek(x, first, count, room);
        if (!truncates)
            round_to_floats(f, values, count, out + first);
        for (int i = 0; truncates && i < count; i++)
            out[first + i] = (float)truncate_to(f, values[i]);
    }
    return out != NULL;
}

tolcal_status tolcal_narrow_result(step *s)
{
    value before = s->out;
    const bool had_memory = round_value(s->pool, &before.v, s->trial->narrow, false, &s->out);
    tolcal_release(s->pool, &before);
    return had_memory ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

tolcal_status tolcal_evaluate_in_tf32(step *s)
{
    const bool truncates = s->trial->site != 0;
    value factors[2] = {0};
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (round_value(s->pool, &s->x[0].v, TOLCAL_TF32, truncates, &factors[0]) &&
        round_value(s->pool, &s->x[1].v, TOLCAL_TF32, truncates, &factors[1])) {
        memcpy(s->x, factors, sizeof factors);
        status = s->node->op->evaluate(s);
    }
    for (int k = 0; k < 2; k++)
        tolcal_release(s->pool, &factors[k]);
    snprintf(s->trial->text, TOLCAL_MESSAGE_SIZE, "the factors");
    return status;
}

/* ---- Sums in parts ---- */

#define MOST_PARTS 4096 /* of one sum: each is a pass over all its outputs */

static int first_summed_axis(const graph_node *node, const view *x)
{
    int axis = 0;
    while (axis < x->array.rank - 1 && !(node->axes >> axis & 1 && x->array.shape[axis] > 1))
        axis++;
    return axis;
}

int64_t tolcal_length_of_parts(const tolcal_trial *trial, const graph_node *node, const view *x)
{
    const tolcal_op op = node->function;
    const bool adds = op == TOLCAL_SUM || op == TOLCAL_MEAN || op == TOLCAL_DOT;
    if (!adds || !is_float(node->dtype) || (trial->split_k <= 0 && trial->block <= 0))
        return 0;
    view terms = *x;
    const int64_t n = tolcal_move_last(&terms, node->axes);
    if (n < 2)
        return 0;
    const int64_t extent = x->array.shape[first_summed_axis(node, x)];
    const int64_t each = trial->block > 0 ? trial->block : ceil_div(n, trial->split_k);
    const int64_t length = ceil_div(each, n / extent);
    return length < extent && extent <= MOST_PARTS * length ? length : 0;
}

static view stretch_of(view x, int axis, int64_t start, int64_t length)
{
    length = min_i64(length, x.array.shape[axis] - start);
    x.count = x.count / x.array.shape[axis] * length;
    x.array.shape[axis] = length;
    return tolcal_shifted(x, start * x.array.strides[axis]);
}

static void round_in_place(const number_format *f, double *x, int count)
{
    float rounded[CHUNK];
    round_to_floats(f, x, count, rounded);
    for (int i = 0; i < count; i++)
        x[i] = rounded[i];
}

static void add_part(const tolcal_trial *trial, const view *part, double *totals)
{
    const number_format *const narrow = format_of(trial->narrow);
    for (int64_t first = 0; first < part->count; first += CHUNK) {
        const int count = (int)min_i64(part->count - first, CHUNK);
        double x[CHUNK];
        tolcal_read(part, first, count, x);
        if (trial->split_k > 0)
            round_in_place(narrow, x, count);
        for (int i = 0; i < count; i++)
            totals[first + i] += x[i];
        if (trial->rounds_total)
            round_in_place(narrow, totals + first, count);
    }
}

tolcal_status tolcal_evaluate_in_parts(step *s, int64_t length)
{
    const int axis = first_summed_axis(s->node, &s->x[0].v);
    double *const totals = tolcal_new_result(s);
    if (!totals)
        return TOLCAL_NO_MEMORY;
    memset(totals, 0, (size_t)s->shape->count * sizeof *totals);
    graph_node sum = *s->node;
    if (sum.function == TOLCAL_MEAN)
        sum.function = TOLCAL_SUM;
    tolcal_status status = TOLCAL_OK;
    for (int64_t at = 0; at < s->x[0].v.array.shape[axis] && status == TOLCAL_OK; at += length) {
        step part = *s;
        part.node = &sum;
        part.out = (value){0};
        part.x[0].v = stretch_of(s->x[0].v, axis, at, length);
        if (sum.function == TOLCAL_DOT)
            part.x[1].v = stretch_of(s->x[1].v, s->x[1].v.array.rank - 2, at, length);
        status = sum.op->evaluate(&part);
        if (status == TOLCAL_OK)
            add_part(s->trial, &part.out.v, totals);
        tolcal_release(s->pool, &part.out);
    }
    view terms = s->x[0].v;
    const double n = (double)tolcal_move_last(&terms, sum.axes);
    for (int64_t i = 0; s->node->function == TOLCAL_MEAN && i < s->shape->count; i++)
        totals[i] /= n;
    snprintf(s->trial->text, TOLCAL_MESSAGE_SIZE, "the sums");
    return status;
}
