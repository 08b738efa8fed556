/* The roundings that a replay adds to a graph. */
#include "lib/graph/replay.h"

bool tolcal_is_site(const step *s)
{
    const tolcal_dtype dtype = s->node->dtype;
    if (s->node->op->is_input)
        return is_float(dtype) && format_of(dtype)->bytes >= 4;
    return s->error->has_error && format_of(dtype)->bytes >= 4;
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
