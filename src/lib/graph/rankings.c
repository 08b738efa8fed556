/* From a kernel's indices to values that the judge can compare. */
#include "lib/graph/rankings.h"

#include <stdlib.h>

static tolcal_status view_indices(const walk *w, const graph_output *output,
                                  const tolcal_array *array, view *v)
{
    char *const message = w->trial->text;
    if (tolcal_view(array, output->name, v, message))
        return TOLCAL_INVALID;
    if (is_float(v->array.dtype) || !tolcal_same_shape(v, &w->shapes[output->node]))
        return invalid(message,
                       "output %s must be integers, one for each index that the graph gives",
                       output->name);
    return TOLCAL_OK;
}

/* An index that is out of range, or is there twice, has no place. */
static bool find_places(const graph_node *node, const view *x, const view *indices, int64_t *places)
{
    const int64_t n = x->array.shape[node->axis];
    const int64_t stride =
        tolcal_count(x->array.rank - node->axis - 1, x->array.shape + node->axis + 1);
    bool *const taken = calloc((size_t)x->count + 1, sizeof *taken);
    tolcal_read_integers(indices, 0, indices->count, places);
    for (int64_t i = 0; taken && i < indices->count; i++) {
        const bool in_range = places[i] >= 0 && places[i] < n;
        const int64_t place =
            in_range ? (i / stride / node->count * n + places[i]) * stride + i % stride : 0;
        places[i] = in_range && !taken[place] ? place : -1;
        taken[place] |= in_range;
    }
    const bool had_memory = taken != NULL;
    free(taken);
    return had_memory;
}

static double value_at(const view *x, int64_t place)
{
    return place >= 0 ? element_at(x, place) : NAN;
}

tolcal_status tolcal_start_ranking(const walk *w, const graph_output *output,
                                   const tolcal_array *actual, const tolcal_array *expected,
                                   ranking *r)
{
    const graph_node *const node = &w->graph->nodes[output->node];
    const view *const x = &w->states[node->operands[0]].now.v;
    view given;
    view right = w->states[output->node].now.v;
    if (view_indices(w, output, actual, &given) ||
        (expected && view_indices(w, output, expected, &right)))
        return TOLCAL_INVALID;
    r->count = given.count;
    r->places = calloc(2 * (size_t)r->count + 1, sizeof *r->places);
    r->values = calloc(3 * (size_t)r->count + 1, sizeof *r->values);
    if (!r->places || !r->values || !find_places(node, x, &given, r->places) ||
        !find_places(node, x, &right, r->places + r->count))
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < 2 * r->count; i++)
        r->values[i] = value_at(x, r->places[i]);
    return TOLCAL_OK;
}

void tolcal_free_ranking(ranking *r)
{
    free(r->places);
    free(r->values);
}

const double *tolcal_ranking_answer(const walk *w, const graph_output *output, ranking *r)
{
    const node_state *const x = &w->states[w->graph->nodes[output->node].operands[0]];
    double *const answer = r->values + 2 * r->count;
    for (int64_t i = 0; i < r->count; i++) {
        const int64_t right = r->places[r->count + i];
        const int64_t given = r->places[i] < 0 ? right : r->places[i];
        const double noise =
            value_at(&x->now.v, given) - r->values[r->places[i] < 0 ? r->count + i : i];
        if (w->trial->kind == TOLCAL_TRIAL_BOUNDS)
            answer[i] = value_at(&x->bound.v, right) + value_at(&x->bound.v, given);
        else
            answer[i] = value_at(&x->now.v, right) - (isfinite(noise) ? noise : 0);
    }
    return answer;
}
