/* Evaluating a region a slice at a time. */
#include "lib/graph/slices.h"

#include <stdlib.h>

/* Where each rerun needs its reference again it takes about three times as long. That is paid only
 * to save values of over this many slices: 128 MB each. */
#define SLICES_WORTH_REPEATING 32

static bool is_evaluated(const pass *p, tolcal_node id)
{
    return p->uses[id].last_user && !p->graph->nodes[id].op->is_input;
}

static bool is_export(const pass *p, const sliced_region *r, tolcal_node id)
{
    return is_exported(&r->region, p->graph, p->uses, id);
}

/* The state of operand k, if the region takes that from outside. Else NULL. */
static node_state *import_at(const pass *whole, const region *r, tolcal_node id, int k)
{
    const graph_node *const node = &whole->graph->nodes[id];
    if (!is_evaluated(whole, id) || k >= operands_read(node) ||
        !is_imported(r, whole->graph, node->operands[k]))
        return NULL;
    return &whole->states[node->operands[k]];
}

void tolcal_decide_on_slices(const pass *whole, int64_t slice_size, sliced_region *r)
{
    r->imports_vary = false;
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        for (int k = 0; k < MAX_OPERANDS; k++) {
            const node_state *const import = import_at(whole, &r->region, id, k);
            r->imports_vary |= import && import->varies;
        }
    r->is_sliced = !r->imports_vary || r->region.largest > SLICES_WORTH_REPEATING * slice_size;
    for (tolcal_node id = r->region.first; r->is_sliced && id <= r->region.last; id++)
        for (int k = 0; k < MAX_OPERANDS; k++) {
            node_state *const import = import_at(whole, &r->region, id, k);
            if (import) {
                keep_exact(import);
                import->is_read_by_slices = true;
            }
        }
}

static void drop_reruns(pool *p, sliced_region *r)
{
    for (int i = 0; r->ahead && i <= r->region.last - r->region.first; i++)
        for (int rerun = 0; rerun < RERUNS_AHEAD; rerun++)
            tolcal_release(p, &r->ahead[i][rerun]);
    r->count = 0;
}

void tolcal_free_sliced_region(pool *p, sliced_region *r)
{
    drop_reruns(p, r);
    free(r->ahead);
    tolcal_free_region(&r->region);
}

/* ---- One slice ---- */

static tolcal_status pass_over_slice(pass *p, tolcal_trial *trial)
{
    const region *const r = p->slice->region;
    tolcal_status status = TOLCAL_OK;
    p->trial = trial;
    tolcal_begin_pass(p, r->first, r->last);
    for (tolcal_node id = r->first; id <= r->last && status == TOLCAL_OK; id++)
        if (is_evaluated(p, id))
            status = tolcal_take_step(p, id);
    return status;
}

/* Copies a slice's part of a node into the whole of it, which the first slice makes. */
static bool put_part(const pass *p, tolcal_node id, const view *part, value *whole)
{
    const bool is_whole = !is_float(part->array.dtype);
    const tolcal_dtype dtype = is_whole ? widest_integer(p->graph->nodes[id].dtype) : TOLCAL_F64;
    if (!whole->memory && !tolcal_new_value(p->pool, &p->shapes[id], dtype, whole))
        return false;
    const view place = tolcal_part_of(p->slice, id, NODE_ITSELF, whole->v, NULL);
    tolcal_copy_into(part, &place);
    return true;
}

/* The slice's values go to the whole pass's states. */
static tolcal_status export_slice(const pass *p, const sliced_region *r)
{
    for (tolcal_node id = r->region.first; id <= r->region.last; id++) {
        const node_state *const part = &p->states[id];
        node_state *const whole = &p->outer_states[id];
        whole->varies |= part->varies; /* which tells the whole pass what the region needs */
        whole->is_changed |= part->is_changed;
        whole->error.has_error |= part->error.has_error;
        if (!is_export(p, r, id))
            continue;
        if (!put_part(p, id, &part->now.v, &whole->now) ||
            (p->trial->kind == TOLCAL_TRIAL_BOUNDS &&
             !put_part(p, id, &part->bound.v, &whole->bound)))
            return TOLCAL_NO_MEMORY;
    }
    return TOLCAL_OK;
}

static tolcal_status rerun_slice(pass *p, sliced_region *r, const tolcal_spec *spec)
{
    tolcal_status status = TOLCAL_OK;
    for (int i = 0; i < r->count && status == TOLCAL_OK; i++) {
        tolcal_trial noisy = {.kind = TOLCAL_TRIAL_NOISY,
                              .spec = spec,
                              .seed = r->first_seed + (uint64_t)i,
                              .shared = r->first_is_shared != i % 2};
        status = pass_over_slice(p, &noisy);
        p->trial = NULL;
        for (tolcal_node id = r->region.first; id <= r->region.last && status == TOLCAL_OK; id++)
            if (is_export(p, r, id) &&
                !put_part(p, id, &p->states[id].now.v, &r->ahead[id - r->region.first][i]))
                status = TOLCAL_NO_MEMORY;
    }
    return status;
}

/* `makes_reruns`: those that the region's count says. */
static tolcal_status pass_one_slice(pass *p, sliced_region *r, tolcal_trial *trial,
                                    bool makes_reruns)
{
    const bool is_noisy = trial->kind == TOLCAL_TRIAL_NOISY;
    tolcal_trial reference = {.kind = TOLCAL_TRIAL_REFERENCE, .spec = trial->spec};
    tolcal_status status = TOLCAL_OK;
    if (is_noisy || trial->kind == TOLCAL_TRIAL_BOUNDS)
        status = pass_over_slice(p, &reference);
    if (status == TOLCAL_OK && !is_noisy)
        status = pass_over_slice(p, trial);
    if (status == TOLCAL_OK && !is_noisy)
        status = export_slice(p, r);
    if (status == TOLCAL_OK && makes_reruns)
        status = rerun_slice(p, r, trial->spec);
    p->trial = NULL;
    return status;
}

/* ---- All of them ---- */

static tolcal_status pass_every_slice(pass *whole, sliced_region *r, node_state *inner,
                                      bool makes_reruns)
{
    region_slice slice = {&r->region, {0}};
    pass p = *whole;
    p.states = inner;
    p.outer_states = whole->states;
    p.slice = &slice;
    tolcal_status status;
    do {
        p.sites_left = whole->sites_left;
        status = pass_one_slice(&p, r, whole->trial, makes_reruns);
    } while (status == TOLCAL_OK && tolcal_next_slice(&slice));
    whole->sites_left = p.sites_left;
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        tolcal_clear_state(p.pool, &inner[id]);
    return status;
}

static tolcal_status make_reruns(pass *whole, sliced_region *r, node_state *inner, uint64_t seed,
                                 bool shared)
{
    drop_reruns(whole->pool, r);
    if (!r->ahead)
        r->ahead = calloc((size_t)(r->region.last - r->region.first) + 1, sizeof *r->ahead);
    if (!r->ahead)
        return TOLCAL_NO_MEMORY;
    r->first_seed = seed;
    r->first_is_shared = shared;
    r->count = r->imports_vary ? 1 : RERUNS_AHEAD;
    const tolcal_status status = pass_every_slice(whole, r, inner, true);
    if (status)
        drop_reruns(whole->pool, r);
    return status;
}

static bool is_in_hand(const sliced_region *r, const tolcal_trial *trial)
{
    const uint64_t i = trial->seed - r->first_seed;
    return i < (uint64_t)r->count && trial->shared == (r->first_is_shared != i % 2) &&
           r->ahead[r->region.last - r->region.first][i].memory;
}

/* Each is handed out once, and its memory goes with it. */
static tolcal_status hand_out_rerun(pass *whole, sliced_region *r, node_state *inner)
{
    const tolcal_trial *const trial = whole->trial;
    bool is_needed = false;
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        is_needed |= whole->states[id].is_needed && whole->states[id].varies;
    if (is_needed && !is_in_hand(r, trial)) {
        const tolcal_status status = make_reruns(whole, r, inner, trial->seed, trial->shared);
        if (status)
            return status;
    }
    for (tolcal_node id = r->region.first; id <= r->region.last; id++) {
        node_state *const state = &whole->states[id];
        if (is_export(whole, r, id) && is_needed) {
            value *const made = &r->ahead[id - r->region.first][trial->seed - r->first_seed];
            state->now = *made;
            *made = (value){0};
        } else if (is_export(whole, r, id)) {
            state->now = tolcal_share(&state->exact);
        }
    }
    return TOLCAL_OK;
}

tolcal_status tolcal_pass_in_slices(pass *whole, sliced_region *r, node_state *inner,
                                    bool expects_reruns)
{
    const tolcal_trial_kind kind = whole->trial->kind;
    if (kind == TOLCAL_TRIAL_NOISY)
        return hand_out_rerun(whole, r, inner);
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        if (is_evaluated(whole, id)) {
            whole->states[id].is_changed = false;
            whole->states[id].varies &= kind != TOLCAL_TRIAL_REFERENCE;
        }
    if (kind != TOLCAL_TRIAL_REFERENCE)
        return pass_every_slice(whole, r, inner, false);

    drop_reruns(whole->pool, r);
    /* The judge's seeds count from 1. If they did not, these would only go unused. */
    const tolcal_status status = expects_reruns && !r->imports_vary
                                     ? make_reruns(whole, r, inner, 1, false)
                                     : pass_every_slice(whole, r, inner, false);
    for (tolcal_node id = r->region.first; id <= r->region.last; id++)
        if (is_export(whole, r, id))
            keep_exact(&whole->states[id]);
    return status;
}
