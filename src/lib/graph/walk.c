/* One pass over a graph serves all its outputs, and frees each value after its last use. */
#include "lib/graph/walk.h"

#include <stdlib.h>

#include "lib/graph/replay.h"

/* 4 MB of doubles, so that the few values in use at once stay in a last-level cache. */
#define USUAL_SLICE_SIZE (INT64_C(1) << 19)

static tolcal_status find_regions(walk *w)
{
    for (tolcal_node from = 1;; from = w->regions[w->region_count - 1].region.last + 1) {
        region found;
        const bool had_memory =
            tolcal_find_region(w->graph, w->shapes, w->uses, w->slice_size, from, &found);
        if (had_memory && !found.first)
            return TOLCAL_OK;
        const size_t count = (size_t)w->region_count + 1;
        sliced_region *const more = had_memory ? realloc(w->regions, count * sizeof *more) : NULL;
        if (!more) {
            tolcal_free_region(&found);
            return TOLCAL_NO_MEMORY;
        }
        w->regions = more;
        w->regions[w->region_count++] = (sliced_region){.region = found};
    }
}

/* The slices' states follow those of the whole nodes. */
static int state_count(const walk *w)
{
    return (w->graph->node_count + 1) * (w->region_count ? 2 : 1);
}

tolcal_status tolcal_begin_walk(walk *w, const tolcal_array *stored)
{
    if (!w->slice_size)
        w->slice_size = USUAL_SLICE_SIZE;
    w->uses = tolcal_find_uses(w->graph, stored);
    if (!w->uses || find_regions(w))
        return TOLCAL_NO_MEMORY;
    w->states = calloc((size_t)state_count(w), sizeof *w->states);
    return w->states ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

void tolcal_end_walk(walk *w)
{
    for (int i = 0; w->states && i < state_count(w); i++)
        tolcal_clear_state(&w->pool, &w->states[i]);
    for (int i = 0; i < w->region_count; i++)
        tolcal_free_sliced_region(&w->pool, &w->regions[i]);
    free(w->regions);
    free(w->states);
    free(w->uses);
    tolcal_drain(&w->pool);
}

static tolcal_status take_steps(pass *p, tolcal_node first, tolcal_node last, bool of_inputs)
{
    tolcal_status status = TOLCAL_OK;
    for (tolcal_node id = first; id <= last && status == TOLCAL_OK; id++)
        if (p->uses[id].last_user && p->graph->nodes[id].op->is_input == of_inputs)
            status = tolcal_take_step(p, id);
    return status;
}

static tolcal_status pass_over_region(walk *w, pass *p, sliced_region *r)
{
    if (p->trial->kind == TOLCAL_TRIAL_REFERENCE)
        tolcal_decide_on_slices(p, w->slice_size, r);
    if (!r->is_sliced)
        return take_steps(p, r->region.first, r->region.last, false);
    node_state *const inner = w->states + w->graph->node_count + 1;
    const tolcal_status status = tolcal_pass_in_slices(p, r, inner, w->expects_reruns);
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        tolcal_release_operands(p, id);
    return status;
}

tolcal_status tolcal_walk(walk *w, tolcal_trial *trial)
{
    const tolcal_node last = w->graph->node_count;
    pass p = {.graph = w->graph,
              .shapes = w->shapes,
              .uses = w->uses,
              .pool = &w->pool,
              .states = w->states,
              .trial = trial,
              .sites_left = trial->site};
    w->trial = trial;
    tolcal_begin_pass(&p, 1, last);
    tolcal_status status = take_steps(&p, 1, last, true);
    tolcal_node next = 1;
    for (int i = 0; i < w->region_count && status == TOLCAL_OK; i++) {
        status = take_steps(&p, next, w->regions[i].region.first - 1, false);
        if (status == TOLCAL_OK)
            status = pass_over_region(w, &p, &w->regions[i]);
        next = w->regions[i].region.last + 1;
    }
    return status ? status : take_steps(&p, next, last, false);
}

bool tolcal_replay_applies(const walk *w, const tolcal_trial *trial)
{
    int64_t sites = 0;
    for (tolcal_node id = 1; id <= w->graph->node_count; id++) {
        const graph_node *const node = &w->graph->nodes[id];
        if (!w->uses[id].last_user)
            continue;
        if (tolcal_length_of_parts(trial, node, &w->shapes[node->operands[0]]))
            return true;
        sites += tolcal_is_site(node, &w->states[id].error);
    }
    return trial->narrow == TOLCAL_TF32 || trial->site < sites;
}

int64_t tolcal_cost_of_walk(const walk *w)
{
    int64_t cost = 0;
    for (tolcal_node id = 1; id <= w->graph->node_count; id++) {
        const graph_node *const node = &w->graph->nodes[id];
        if (!w->uses[id].last_user || node->op->is_input || node->op->is_view)
            continue;
        cost += w->shapes[id].count;
        for (int k = node->op->picks ? 1 : 0; k < operands_read(node); k++)
            cost += w->shapes[node->operands[k]].count;
        cost = min_i64(cost, MAX_ELEMENTS);
    }
    return cost;
}
