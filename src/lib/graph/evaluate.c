/* A graph's values alone, with no reruns and no verdict. */
#include "lib/graph/evaluate.h"

#include <stdlib.h>

#include "lib/graph/walk.h"

static tolcal_status walk_to_outputs(walk *w, const tolcal_run *run, tolcal_trial trial,
                                     void *const *outputs, char *message)
{
    const tolcal_status status = tolcal_walk(w, &trial);
    if (status)
        memcpy(message, trial.text, TOLCAL_MESSAGE_SIZE);
    for (int i = 0; status == TOLCAL_OK && i < w->graph->output_count; i++) {
        const view *const v = &w->states[w->graph->outputs[i].node].now.v;
        tolcal_read_as(!is_float(run->outputs[i].dtype), v, 0, v->count, outputs[i]);
    }
    w->trial = NULL;
    return status;
}

tolcal_status tolcal_evaluate_graph(const tolcal_graph *graph, const tolcal_spec *words,
                                    const tolcal_run *run, const graph_values *values,
                                    char *message)
{
    const tolcal_trial in_double = {.kind = TOLCAL_TRIAL_REFERENCE, .spec = words};
    const tolcal_trial rounded = {.kind = TOLCAL_TRIAL_REPLAY,
                                  .spec = words,
                                  .site = values->rounded_to ? EVERY_SITE : INT64_MAX,
                                  .narrow = values->rounded_to ? values->rounded_to : TOLCAL_F32};
    view *shapes = NULL;
    tolcal_status status = tolcal_bind(graph, run, &shapes, message);
    walk w = {.graph = graph, .shapes = shapes};
    if (status == TOLCAL_OK)
        status = tolcal_begin_walk(&w, run->outputs);
    if (status == TOLCAL_OK)
        status = walk_to_outputs(&w, run, in_double, values->exact, message);
    if (status == TOLCAL_OK && values->plain)
        status = walk_to_outputs(&w, run, rounded, values->plain, message);
    tolcal_end_walk(&w);
    free(shapes);
    return status;
}

static int float_bytes(const graph_node *node)
{
    return node->dtype && is_float(node->dtype) ? format_of(node->dtype)->bytes : 0;
}

bool tolcal_upcasts(const tolcal_graph *graph)
{
    for (int i = 1; i <= graph->node_count; i++) {
        const graph_node *const node = &graph->nodes[i];
        for (int k = 0; k < MAX_OPERANDS && node->operands[k]; k++)
            if (float_bytes(&graph->nodes[node->operands[k]]) == 2 && float_bytes(node) > 2)
                return true;
    }
    return false;
}
