/* What each kind of trial does at one node. */
#include "lib/graph/pass.h"

#include <stdlib.h>

#include "lib/graph/replay.h"
#include "lib/noise/rounding.h"

static bool is_outer(const pass *p, tolcal_node id)
{
    return p->slice && is_imported(p->slice->region, p->graph, id);
}

static node_state *operand_state(const pass *p, const step *s, int k)
{
    const tolcal_node id = s->node->operands[k];
    return is_outer(p, id) ? &p->outer_states[id] : &p->states[id];
}

static bool outlives_pass(const pass *p, tolcal_node id)
{
    return p->uses[id].last_user > (p->slice ? p->slice->region->last : p->graph->node_count);
}

static bool is_set(const value *v)
{
    return v->v.array.dtype != 0;
}

/* The part of one of operand k's values that the step needs. */
static value operand_part(const pass *p, const step *s, int k, value whole)
{
    if (is_outer(p, s->node->operands[k]))
        whole.v = tolcal_part_of(p->slice, s->id, k, whole.v, NULL);
    return whole;
}

static void fetch_operands(const pass *p, step *s)
{
    for (int k = 0; k < MAX_OPERANDS && s->node->operands[k]; k++) {
        if (s->node->op->ignores_data) {
            s->x[k].v = p->shapes[s->node->operands[k]];
            continue;
        }
        const node_state *const x = operand_state(p, s, k);
        /* A slice takes its reference again in later trials, when `now` is that trial's. */
        const bool is_exact = is_trial(s, TOLCAL_TRIAL_REFERENCE)
                                  ? is_outer(p, s->node->operands[k])
                                  : is_trial(s, TOLCAL_TRIAL_NOISY) && !x->varies;
        s->x[k] = operand_part(p, s, k, is_exact ? x->exact : x->now);
        s->varying |= (unsigned)x->varies << k;
    }
}

/* ---- The reference ---- */

void tolcal_clear_state(pool *p, node_state *state)
{
    tolcal_release(p, &state->now);
    tolcal_release(p, &state->bound);
    tolcal_release(p, &state->exact);
    tolcal_release(p, &state->absorbed);
    free(state->error.deviation_at);
    free(state->error.bias_at);
    free(state->error.noise);
    state->is_read_by_slices = false;
    state->error = (own_error){.has_error = state->error.has_error};
}

/* One draw of noise says little of an element's deviation, but the largest of this many says much
 * of them all. With fewer, there is no time to save either. */
#define FEWEST_ABSORBED 4096

static tolcal_status take_reference(const pass *p, step *s, node_state *state)
{
    const node_op *const op = s->node->op;
    s->error->has_error = false;
    tolcal_status status = op->evaluate(s);
    if (status == TOLCAL_OK && op->measure && (!s->whole || op->has_kinks))
        status = op->measure(s);
    state->varies = s->error->is_noisy || (s->varying && !op->ignores_noise);
    state->may_absorb = op->rounds && s->error->has_error && s->varying &&
                        format_of(s->node->dtype)->bytes <= 2 && s->shape->count >= FEWEST_ABSORBED;

    const bool is_cached = op->is_costly && !s->varying;
    const bool is_linear = op->is_bilinear && s->varying != 3;
    if (is_cached || is_linear || (!state->varies && outlives_pass(p, s->id)))
        state->exact = tolcal_share(&s->out);
    for (int k = 0; state->varies && !is_cached && k < operands_read(s->node); k++) {
        node_state *const x = operand_state(p, s, k);
        if (!x->varies || op->has_kinks || is_linear || state->may_absorb)
            keep_exact(x);
    }
    return status;
}

static tolcal_status evaluate_unless_cached(step *s, const node_state *state, bool is_changed)
{
    if (is_changed || !s->node->op->is_costly || !is_set(&state->exact))
        return s->node->op->evaluate(s);
    s->out = tolcal_share(&state->exact);
    return TOLCAL_OK;
}

/* ---- A noisy rerun ---- */

static void find_needed(const pass *p, tolcal_node first, tolcal_node last)
{
    for (tolcal_node id = first; id <= last; id++)
        p->states[id].is_needed = outlives_pass(p, id) || p->states[id].is_read_by_slices;
    for (tolcal_node id = last; id >= first; id--) {
        const graph_node *const node = &p->graph->nodes[id];
        const node_state *const state = &p->states[id];
        if (!state->is_needed || !state->varies || is_set(&state->absorbed))
            continue;
        for (int k = 0; k < operands_read(node); k++)
            if (!is_outer(p, node->operands[k]))
                p->states[node->operands[k]].is_needed = true;
    }
}

VECTORISED static bool is_dwarfed(const number_format *f, const view *noisy, const view *exact)
{
    int64_t too_large = 0;
    for (int64_t first = 0; first < noisy->count && !too_large; first += CHUNK) {
        const int count = (int)min_i64(noisy->count - first, CHUNK);
        double room[2][CHUNK];
        const double *const x = tolcal_peek(noisy, first, count, room[0]);
        const double *const y = tolcal_peek(exact, first, count, room[1]);
#pragma omp simd reduction(+ : too_large)
        for (int i = 0; i < count; i++)
            too_large += (x[i] != y[i]) & !(fabs(x[i] - y[i]) <= DWARFED_NOISE * step_at(f, y[i]));
    }
    return !too_large;
}

static tolcal_status rerun(const pass *p, step *s, node_state *state)
{
    const node_op *const op = s->node->op;
    if (!state->varies && state->is_needed)
        s->out = tolcal_share(&state->exact);
    if (!state->varies || !state->is_needed)
        return TOLCAL_OK;
    for (int k = 0; k < operands_read(s->node); k++)
        s->exact[k] = operand_part(p, s, k, operand_state(p, s, k)->exact);
    s->exact_result = state->exact;

    if (state->may_absorb && is_dwarfed(format_of(s->node->dtype), &s->x[0].v, &s->exact[0].v))
        state->absorbed = tolcal_share(&s->x[0]);
    state->may_absorb = false;
    const tolcal_node first = s->node->operands[0];
    if (is_set(&state->absorbed))
        s->x[0] = state->absorbed;
    else if (s->varying & 1 && !is_outer(p, first) && p->uses[first].last_user == s->id)
        s->spare = &p->states[first].now;

    const tolcal_status status = evaluate_unless_cached(s, state, s->varying);
    return status == TOLCAL_OK && s->error->has_error && op->perturb ? op->perturb(s) : status;
}

/* ---- A replay ---- */

static tolcal_status replay_step(pass *p, step *s, node_state *state)
{
    const node_op *const op = s->node->op;
    const tolcal_dtype narrow = s->trial->narrow;
    bool is_changed = false;
    for (int k = 0; k < operands_read(s->node); k++)
        is_changed |= operand_state(p, s, k)->is_changed;
    state->is_changed = is_changed || (op->rounds && s->error->has_error);
    state->narrowed = 0;
    if (narrow == TOLCAL_TF32 && s->node->function == TOLCAL_DOT && s->node->dtype == TOLCAL_F32) {
        state->is_changed = true;
        return tolcal_evaluate_in_tf32(s);
    }
    const int64_t length = tolcal_length_of_parts(s->trial, s->node, &s->x[0].v);
    if (length) {
        state->is_changed = true;
        return tolcal_evaluate_in_parts(s, length);
    }
    const tolcal_status status = evaluate_unless_cached(s, state, is_changed);
    const bool is_site = narrow != TOLCAL_TF32 && tolcal_is_site(s->node, s->error) &&
                         (s->trial->site == EVERY_SITE || p->sites_left-- == 0);
    if (status || !(is_site || (op->picks && operand_state(p, s, 0)->narrowed)))
        return status;
    state->is_changed = true;
    if (is_site)
        tolcal_name_site(s);
    if (!op->is_input || !p->uses[s->id].is_only_picked)
        return tolcal_narrow_result(s);
    state->narrowed = narrow; /* so that a few rows of a table cost no more than those rows */
    return TOLCAL_OK;
}

/* ---- Bounds ---- */

static tolcal_status take_bound(const pass *p, step *s, node_state *state)
{
    static const double zero = 0;
    for (int k = 0; k < operands_read(s->node); k++)
        s->d[k] = operand_part(p, s, k, operand_state(p, s, k)->bound);
    tolcal_status status = evaluate_unless_cached(s, state, false);
    s->result = s->out;
    s->out = (value){
        .v = spread_over(s, tolcal_contiguous(&zero, TOLCAL_F64, 0, s->shape->array.shape))};
    s->whole = false;
    if (status == TOLCAL_OK && s->node->op->bound && state->varies)
        status = s->node->op->bound(s);
    state->bound = s->out;
    s->out = s->result;
    return status;
}

/* ---- Any of them ---- */

void tolcal_begin_pass(pass *p, tolcal_node first, tolcal_node last)
{
    for (tolcal_node id = first; id <= last; id++) {
        tolcal_release(p->pool, &p->states[id].now);
        tolcal_release(p->pool, &p->states[id].bound);
        if (p->trial->kind == TOLCAL_TRIAL_REFERENCE)
            tolcal_clear_state(p->pool, &p->states[id]);
    }
    if (p->trial->kind == TOLCAL_TRIAL_NOISY)
        find_needed(p, first, last);
}

void tolcal_release_operands(pass *p, tolcal_node id)
{
    const graph_node *const node = &p->graph->nodes[id];
    for (int k = 0; k < operands_read(node); k++) {
        const tolcal_node operand = node->operands[k];
        if (p->uses[operand].last_user == id && !is_outer(p, operand)) {
            tolcal_release(p->pool, &p->states[operand].now);
            tolcal_release(p->pool, &p->states[operand].bound);
        }
    }
}

tolcal_status tolcal_take_step(pass *p, tolcal_node id)
{
    const graph_node *const node = &p->graph->nodes[id];
    node_state *const state = &p->states[id];
    int64_t origin[TOLCAL_MAX_RANK] = {0};
    view shape = p->shapes[id];
    step s = {.graph = p->graph,
              .trial = p->trial,
              .pool = p->pool,
              .id = id,
              .node = node,
              .shape = &shape,
              .origin = origin,
              .whole = node->dtype && !is_float(node->dtype),
              .is_final = p->uses[id].is_final,
              .is_scaled = p->uses[id].is_scaled,
              .error = &state->error};
    if (p->slice) {
        const view part = tolcal_part_of(p->slice, id, NODE_ITSELF, shape, origin);
        for (int axis = 0; axis < node->rank; axis++)
            s.slice_key += (uint32_t)(origin[axis] * shape.array.strides[axis]);
        shape = tolcal_contiguous(NULL, TOLCAL_F64, node->rank, part.array.shape);
    }
    fetch_operands(p, &s);

    tolcal_status status;
    if (is_trial(&s, TOLCAL_TRIAL_REFERENCE))
        status = take_reference(p, &s, state);
    else if (is_trial(&s, TOLCAL_TRIAL_NOISY))
        status = rerun(p, &s, state);
    else if (is_trial(&s, TOLCAL_TRIAL_REPLAY))
        status = replay_step(p, &s, state);
    else
        status = take_bound(p, &s, state);
    state->now = s.out;
    tolcal_release_operands(p, id);
    return status;
}
