/* One pass over a graph serves all its outputs, and frees each value after its last use. */
#include "lib/graph/walk.h"

#include <stdlib.h>

void *tolcal_new_result(step *s)
{
    const tolcal_dtype whole = s->node->dtype == TOLCAL_U64 ? TOLCAL_U64 : TOLCAL_I64;
    tolcal_release(&s->walk->pool, &s->out);
    return tolcal_new_value(&s->walk->pool, s->shape, s->whole ? whole : TOLCAL_F64, &s->out);
}

double *tolcal_own_result(step *s)
{
    double *values = tolcal_if_unshared(&s->out);
    if (values)
        return values;
    value before = s->out;
    values = tolcal_new_value(&s->walk->pool, s->shape, TOLCAL_F64, &s->out);
    if (values)
        tolcal_read(&before.v, 0, s->shape->count, values);
    tolcal_release(&s->walk->pool, &before);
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

static int operand_count(const graph_node *node)
{
    int count = 0;
    while (count < MAX_OPERANDS && node->operands[count] && !node->op->ignores_data)
        count++;
    return count;
}

static bool rescales(const tolcal_graph *g, const graph_node *user, int k)
{
    if (user->function != TOLCAL_MUL && user->function != TOLCAL_DIV)
        return false;
    const graph_node *const factor = &g->nodes[user->operands[!k]];
    return factor->dtype || binade(factor->value) != fabs(factor->value);
}

tolcal_status tolcal_begin_walk(walk *w, const tolcal_array *stored)
{
    const tolcal_graph *const g = w->graph;
    node_state *const states = w->states = calloc((size_t)g->node_count + 1, sizeof *states);
    if (!states)
        return TOLCAL_NO_MEMORY;
    for (int i = 0; i < g->output_count; i++) {
        const graph_node *const node = &g->nodes[g->outputs[i].node];
        node_state *const state = &states[g->outputs[i].node];
        state->is_final = (state->is_final || !state->uses) && stored[i].dtype == node->dtype;
        state->uses++;
    }
    for (int i = 0; i < g->output_count; i++) {
        const graph_node *const node = &g->nodes[g->outputs[i].node];
        if (tolcal_is_ranking(node)) /* it is judged by its operand's values */
            states[node->operands[0]].uses++;
    }
    for (int i = g->node_count; i > 0; i--)
        for (int k = 0; states[i].uses && k < operand_count(&g->nodes[i]); k++) {
            node_state *const used = &states[g->nodes[i].operands[k]];
            used->uses++;
            used->is_final = false;
            used->is_scaled |= rescales(g, &g->nodes[i], k);
            used->is_kept |= g->nodes[i].op->has_kinks;
        }
    return TOLCAL_OK;
}

static void forget(walk *w, node_state *state)
{
    tolcal_release(&w->pool, &state->exact);
    free(state->deviation_at);
    free(state->bias_at);
    free(state->noise);
    state->deviation_at = state->bias_at = NULL;
    state->noise = NULL;
    state->has_error = state->is_biased = false;
}

void tolcal_end_walk(walk *w)
{
    for (int i = 1; w->states && i <= w->graph->node_count; i++) {
        forget(w, &w->states[i]);
        tolcal_release(&w->pool, &w->states[i].now);
        tolcal_release(&w->pool, &w->states[i].bound);
    }
    free(w->states);
    tolcal_drain(&w->pool);
}

static bool operands_vary(const step *s)
{
    for (int k = 0; k < operand_count(s->node); k++)
        if (s->walk->states[s->node->operands[k]].varies)
            return true;
    return false;
}

static tolcal_status take_reference(step *s)
{
    const node_op *const op = s->node->op;
    node_state *const state = s->state;
    forget(s->walk, state);
    s->has_exact_operands = !operands_vary(s);
    tolcal_status status = op->evaluate(s);
    if (status == TOLCAL_OK && op->measure && !s->whole)
        status = op->measure(s);
    /* An op with kinks may round a constant that it compares with. */
    state->varies = state->has_error || operands_vary(s) || op->has_kinks;
    if (state->is_kept || (op->is_costly && !operands_vary(s)))
        state->exact = tolcal_share(&s->out);
    return status;
}

static tolcal_status evaluate_again(step *s)
{
    if (!s->node->op->is_costly || operands_vary(s))
        return s->node->op->evaluate(s);
    s->out = tolcal_share(&s->state->exact);
    return TOLCAL_OK;
}

static tolcal_status rerun(step *s)
{
    for (int k = 0; s->node->op->has_kinks && k < operand_count(s->node); k++)
        s->exact[k] = &s->walk->states[s->node->operands[k]].exact.v;
    const tolcal_status status = evaluate_again(s);
    return status == TOLCAL_OK && s->state->has_error ? s->node->op->perturb(s) : status;
}

static tolcal_status evaluate_in_tf32(step *s)
{
    const number_format *const tf32 = format_of(TOLCAL_TF32);
    tolcal_trial *const trial = s->walk->trial;
    value factors[2] = {0};
    bool had_memory = true;
    for (int k = 0; k < 2 && had_memory; k++) {
        const view *const x = &s->x[k].v;
        double *const values = tolcal_new_value(&s->walk->pool, x, TOLCAL_F64, &factors[k]);
        had_memory = values != NULL;
        if (values)
            tolcal_read(x, 0, x->count, values);
        for (int64_t i = 0; values && i < x->count; i++)
            values[i] = trial->site ? truncate_to(tf32, values[i]) : round_to(tf32, values[i]);
        s->x[k] = factors[k];
    }
    const tolcal_status status = had_memory ? s->node->op->evaluate(s) : TOLCAL_NO_MEMORY;
    for (int k = 0; k < 2; k++)
        tolcal_release(&s->walk->pool, &factors[k]);
    snprintf(trial->text, sizeof trial->text, "the factors");
    return status;
}

/* `site` counts down to the one that is to be rounded. */
static tolcal_status replay_step(step *s, int64_t *site)
{
    tolcal_trial *const trial = s->walk->trial;
    if (trial->narrow == TOLCAL_TF32) {
        const bool is_cut = s->node->function == TOLCAL_DOT && s->node->dtype == TOLCAL_F32;
        return is_cut ? evaluate_in_tf32(s) : evaluate_again(s);
    }
    const tolcal_status status = evaluate_again(s);
    const bool is_site = s->state->has_error && format_of(s->node->dtype)->bytes >= 4;
    if (status || !is_site || (*site)-- != 0)
        return status;
    double *const values = tolcal_own_result(s);
    for (int64_t i = 0; values && i < s->shape->count; i++)
        values[i] = round_to(format_of(trial->narrow), values[i]);
    snprintf(trial->text, sizeof trial->text, "node %d (%s)", (int)s->id, name_of_op(s->node));
    return values ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static tolcal_status take_bound(step *s)
{
    static const double zero = 0;
    for (int k = 0; k < operand_count(s->node); k++)
        s->d[k] = s->walk->states[s->node->operands[k]].bound;
    tolcal_status status = evaluate_again(s);
    s->state->now = s->out;
    s->out = (value){
        .v = spread_over(s, tolcal_contiguous(&zero, TOLCAL_F64, 0, s->shape->array.shape))};
    s->whole = false;
    if (status == TOLCAL_OK && s->node->op->bound && s->state->varies)
        status = s->node->op->bound(s);
    s->state->bound = s->out;
    s->out = s->state->now;
    return status;
}

static tolcal_status take_step(walk *w, tolcal_node id, int64_t *site)
{
    const graph_node *const node = &w->graph->nodes[id];
    step s = {.walk = w,
              .id = id,
              .node = node,
              .shape = &w->shapes[id],
              .state = &w->states[id],
              .whole = node->dtype && !is_float(node->dtype)};
    tolcal_status status;
    for (int k = 0; k < MAX_OPERANDS && node->operands[k]; k++)
        s.x[k] = node->op->ignores_data ? (value){.v = w->shapes[node->operands[k]]}
                                        : w->states[node->operands[k]].now;
    if (is_trial(&s, TOLCAL_TRIAL_REFERENCE))
        status = take_reference(&s);
    else if (is_trial(&s, TOLCAL_TRIAL_NOISY))
        status = rerun(&s);
    else
        status = is_trial(&s, TOLCAL_TRIAL_REPLAY) ? replay_step(&s, site) : take_bound(&s);
    s.state->now = s.out;
    for (int k = 0; k < operand_count(node); k++) {
        node_state *const used = &w->states[node->operands[k]];
        if (--used->uses_left == 0) {
            tolcal_release(&w->pool, &used->now);
            tolcal_release(&w->pool, &used->bound);
        }
    }
    return status;
}

tolcal_status tolcal_walk(walk *w, tolcal_trial *trial)
{
    int64_t site = trial->site;
    tolcal_status status = TOLCAL_OK;
    w->trial = trial;
    for (int i = 1; i <= w->graph->node_count; i++) {
        tolcal_release(&w->pool, &w->states[i].now);
        tolcal_release(&w->pool, &w->states[i].bound);
        w->states[i].uses_left = w->states[i].uses;
    }
    for (int i = 1; i <= w->graph->node_count && status == TOLCAL_OK; i++)
        if (w->states[i].uses)
            status = take_step(w, i, &site);
    return status;
}
