/* Deterministic bounds, for worst_case: every operand's error adds up in full. */
#include "lib/graph/nodes/errors.h"
#include "lib/noise/function.h"

/* A step like `s`, whose result is its own. */
static step beside(const step *s)
{
    step other = *s;
    other.out = (value){0};
    return other;
}

static bool is_data(const step *s, int k)
{
    return s->node->operands[k] && !(s->node->op->indices >> k & 1);
}

/* Whatever is picked by an index that is not certain may be anything. */
static tolcal_status spoil_if_indices_vary(step *s)
{
    bool uncertain = false;
    for (int k = 0; k < MAX_OPERANDS && s->node->operands[k]; k++)
        uncertain |= !is_data(s, k) && !is_float(operand_node(s, k)->dtype) &&
                     tolcal_rms_of(&s->d[k].v, 0, s->d[k].v.count) > 0;
    double *const bounds = uncertain ? tolcal_own_result(s) : NULL;
    for (int64_t i = 0; bounds && i < s->shape->count; i++)
        bounds[i] = INFINITY;
    return uncertain && !bounds ? TOLCAL_NO_MEMORY : TOLCAL_OK;
}

tolcal_status tolcal_bound_moved(step *s)
{
    step moved = beside(s);
    graph_node node = *s->node;
    node.value = 0; /* padding is exact */
    node.function = selects(node.function) ? TOLCAL_MAX : node.function;
    moved.node = &node;
    for (int k = 0; k < MAX_OPERANDS; k++)
        moved.x[k] = is_data(s, k) ? s->d[k] : s->x[k];
    const tolcal_status status = node.op->evaluate(&moved);
    s->out = moved.out;
    return status ? status : spoil_if_indices_vary(s);
}

/* The op on its operands' magnitudes, with their bounds added if they are `widened`. */
static tolcal_status on_magnitudes(const step *s, bool widened, value *result)
{
    step sums = beside(s);
    value sizes[MAX_OPERANDS] = {0};
    tolcal_status status = TOLCAL_OK;
    for (int k = 0; k < MAX_OPERANDS && status == TOLCAL_OK; k++) {
        if (!is_data(s, k))
            continue;
        double *const x = tolcal_new_value(s->pool, &s->x[k].v, TOLCAL_F64, &sizes[k]);
        for (int64_t first = 0; x && first < sizes[k].v.count; first += CHUNK) {
            double d[CHUNK];
            const int64_t count = min_i64(sizes[k].v.count - first, CHUNK);
            tolcal_read(&s->x[k].v, first, count, x + first);
            tolcal_read(&s->d[k].v, first, count, d);
            for (int i = 0; i < count; i++)
                x[first + i] = fabs(x[first + i]) + (widened ? d[i] : 0);
        }
        sums.x[k] = sizes[k];
        status = x ? TOLCAL_OK : TOLCAL_NO_MEMORY;
    }
    if (status == TOLCAL_OK)
        status = s->node->op->evaluate(&sums);
    for (int k = 0; k < MAX_OPERANDS; k++)
        tolcal_release(s->pool, &sizes[k]);
    *result = sums.out;
    return status;
}

tolcal_status tolcal_bound_summed(step *s)
{
    const tolcal_noise none = {0};
    const tolcal_noise *const e = s->error->noise ? s->error->noise : &none;
    value plain = {0};
    tolcal_status status = on_magnitudes(s, true, &s->out);
    if (status == TOLCAL_OK)
        status = on_magnitudes(s, false, &plain);
    double *const bounds = status ? NULL : tolcal_own_result(s);
    for (int64_t i = 0; bounds && i < s->shape->count; i++) {
        const double least = ((const double *)plain.v.array.data)[i];
        const double own = e->worst * bounds[i] + DEVIATIONS_IN_BOUND * e->absolute;
        bounds[i] = isfinite(least) ? larger(bounds[i] - least, 0) + own : 0;
    }
    tolcal_release(s->pool, &plain);
    if (status == TOLCAL_OK)
        status = bounds ? spoil_if_indices_vary(s) : TOLCAL_NO_MEMORY;
    return status;
}
