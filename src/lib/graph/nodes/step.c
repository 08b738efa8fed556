/* Making a step's result. */
#include "lib/graph/nodes/step.h"

void *tolcal_new_result(step *s)
{
    const tolcal_dtype whole = widest_integer(s->node->dtype);
    tolcal_release(s->pool, &s->out);
    return tolcal_new_value(s->pool, s->shape, s->whole ? whole : TOLCAL_F64, &s->out);
}

double *tolcal_own_result(step *s)
{
    double *values = tolcal_if_unshared(&s->out);
    if (values)
        return values;
    value before = s->out;
    values = tolcal_new_value(s->pool, s->shape, TOLCAL_F64, &s->out);
    if (values)
        tolcal_read(&before.v, 0, s->shape->count, values);
    tolcal_release(s->pool, &before);
    return values;
}

double *tolcal_rewrite_result(step *s, const double **before)
{
    /* Whoever shares these values keeps them alive. */
    *before = tolcal_if_shared(&s->out);
    if (*before)
        return tolcal_new_result(s);
    double *const values = tolcal_own_result(s);
    *before = values;
    return values;
}

tolcal_status tolcal_share_result(step *s, view v)
{
    s->out = tolcal_share(&s->x[0]);
    s->out.v = v;
    s->out.v.count = s->shape->count;
    return TOLCAL_OK;
}

tolcal_status tolcal_evaluate_reshape(step *s)
{
    const view *const x = &s->x[0].v;
    const tolcal_array *const shape = &s->shape->array;
    if (tolcal_is_contiguous(x))
        return tolcal_share_result(
            s, tolcal_contiguous(x->array.data, x->array.dtype, shape->rank, shape->shape));
    void *const out = tolcal_new_result(s);
    if (out)
        tolcal_read_as(s->whole, x, 0, x->count, out);
    return out ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}
