/* tolcal_validate(): a graph, as a computation for the judge of reruns. */
#include <stdlib.h>

#include "core/spec.h"
#include "lib/check/check.h"
#include "lib/check/report.h"
#include "lib/graph/bind.h"
#include "lib/graph/rankings.h"
#include "lib/graph/room.h"
#include "lib/judge/reruns.h"
#include "lib/library.h"

typedef struct {
    walk walk;
    const tolcal_run *run;
    /* One for each output. A ranking's arrays are replaced by the values at its indices. */
    tolcal_array *actual, *expected;
    const char **names;
    ranking *rankings;
} validation;

static tolcal_status answer_ranking(validation *v, int i, tolcal_array *answer)
{
    const graph_output *const output = &v->walk.graph->outputs[i];
    ranking *const r = &v->rankings[i];
    *answer = v->walk.shapes[output->node].array;
    if (!r->values) {
        const tolcal_status status =
            tolcal_start_ranking(&v->walk, output, &v->run->outputs[i],
                                 v->run->expected ? &v->run->expected[i] : NULL, r);
        if (status)
            return status;
        v->actual[i] = v->expected[i] = *answer;
        v->actual[i].data = r->values;
        v->expected[i].data = r->values + r->count;
    }
    answer->data = tolcal_ranking_answer(&v->walk, output, r);
    return TOLCAL_OK;
}

/* A caller's strides of all 0 mean contiguous, so a single value that is broadcast is written out.
 */
static tolcal_status answer_value(validation *v, int i, value *own, tolcal_array *answer)
{
    const tolcal_dtype declared = v->walk.graph->nodes[v->walk.graph->outputs[i].node].dtype;
    const tolcal_dtype stored = v->run->outputs[i].dtype;
    const bool as_integers = !declared && dtype_name(stored) && !is_float(stored) &&
                             v->walk.trial->kind != TOLCAL_TRIAL_BOUNDS;
    if (as_integers || !tolcal_is_contiguous(&own->v)) {
        value before = *own;
        const bool whole = as_integers || !is_float(before.v.array.dtype);
        const tolcal_dtype integers = widest_integer(declared);
        void *const copy =
            tolcal_new_value(&v->walk.pool, &before.v, whole ? integers : TOLCAL_F64, own);
        if (copy)
            tolcal_read_as(whole, &before.v, 0, before.v.count, copy);
        tolcal_release(&v->walk.pool, &before);
        if (!copy)
            return TOLCAL_NO_MEMORY;
    }
    *answer = own->v.array;
    return TOLCAL_OK;
}

static tolcal_status answer_trial(void *context, tolcal_trial *trial)
{
    validation *const v = context;
    const tolcal_graph *const g = v->walk.graph;
    if (trial->kind == TOLCAL_TRIAL_REPLAY && !tolcal_replay_applies(&v->walk, trial))
        return TOLCAL_OK; /* with no text */
    if (trial->kind == TOLCAL_TRIAL_REFERENCE)
        trial->cost = tolcal_cost_of_walk(&v->walk);
    tolcal_status status = tolcal_walk(&v->walk, trial);
    for (int i = 0; status == TOLCAL_OK && i < g->output_count; i++) {
        node_state *const state = &v->walk.states[g->outputs[i].node];
        value *const own = trial->kind == TOLCAL_TRIAL_BOUNDS ? &state->bound : &state->now;
        status = g->nodes[g->outputs[i].node].op->is_ranking
                     ? answer_ranking(v, i, &trial->values[i])
                     : answer_value(v, i, own, &trial->values[i]);
    }
    return status;
}

/* nvFuser's rule needs the reference and the reduction sizes, but no rerun. */
static tolcal_status judge_by_nvfuser(const validation *v, experiment *e, full_report **first)
{
    const tolcal_graph *const g = v->walk.graph;
    int64_t *const sizes = tolcal_count_reduced(g, v->walk.shapes);
    tolcal_status status = sizes ? tolcal_start_experiment(e) : TOLCAL_NO_MEMORY;
    full_report *last = NULL;
    for (int i = 0; status == TOLCAL_OK && i < g->output_count; i++) {
        const spread *const s = &e->spreads[i];
        const int64_t n = sizes[g->outputs[i].node];
        const tolcal_spec spec = {
            .dtype = s->actual.array.dtype,
            .n = n < 0 ? MAX_TERMS : min_i64(n, MAX_TERMS), /* its table ends long before */
            .scale = 1,
            .rule = TOLCAL_NVFUSER,
            .profile = e->words.profile,
            .slack = e->words.slack,
            .atol = e->words.atol,
            .rtol = e->words.rtol};
        last = tolcal_append_report(first, last);
        if (!last) {
            status = TOLCAL_NO_MEMORY;
            break;
        }
        tolcal_name_output(last, v->names[i]);
        tolcal_check_views(spec, &s->actual, &s->expected, e->options, last);
        status = last->public.status == TOLCAL_MISMATCH ? TOLCAL_OK : last->public.status;
        memcpy(e->message, last->tolerance.message, sizeof e->message);
    }
    tolcal_free_experiment(e);
    free(sizes);
    return status;
}

static tolcal_status validate(validation *v, experiment *e, full_report **first)
{
    const tolcal_graph *const g = v->walk.graph;
    const tolcal_run *const run = v->run;
    const size_t count = run->output_count;
    if (tolcal_require_outputs(g, run, v->walk.shapes, e->message))
        return TOLCAL_INVALID;
    assert(count > 0);
    v->actual = calloc(2 * count, sizeof *v->actual);
    v->names = (const char **)calloc(count, sizeof *v->names);
    v->rankings = calloc(count, sizeof *v->rankings);
    if (!v->actual || !v->names || !v->rankings || tolcal_begin_walk(&v->walk, run->outputs))
        return TOLCAL_NO_MEMORY;
    if (tolcal_require_room(&v->walk, e->message))
        return TOLCAL_INVALID;
    v->expected = v->actual + count;
    memcpy(v->actual, run->outputs, count * sizeof *v->actual);
    if (run->expected)
        memcpy(v->expected, run->expected, count * sizeof *v->expected);
    for (size_t i = 0; i < count; i++)
        v->names[i] = g->outputs[i].name;
    const tolcal_computation computation = {
        answer_trial, v, v->actual, count, v->names, run->expected ? v->expected : NULL};
    e->computation = &computation;
    const tolcal_status status = e->words.rule == TOLCAL_NVFUSER ? judge_by_nvfuser(v, e, first)
                                                                 : tolcal_judge_reruns(e, first);
    e->computation = NULL;
    return status;
}

tolcal_status tolcal_validate(const tolcal_graph *graph, const tolcal_spec *spec,
                              const tolcal_run *run, const tolcal_options *options,
                              tolcal_report **report)
{
    const tolcal_options given = COPY_OR_DEFAULT(tolcal_options, options);
    const tolcal_run own_run = COPY_OR_DEFAULT(tolcal_run, run);
    experiment e = {0};
    validation v = {.walk = {.graph = graph}, .run = &own_run};
    view *shapes = NULL;
    full_report *first = NULL;
    tolcal_status status = TOLCAL_INVALID;
    if (!tolcal_adopt_spec(&e.words, spec, e.message) && !tolcal_check_ranges(&e.words, e.message))
        status = tolcal_bind(graph, &own_run, &shapes, e.message);
    /* The options' arrays describe one op's terms, which a graph has no use for. */
    const tolcal_options plain = {.equal_nan = given.equal_nan,
                                  .lenient = !is_strict(&given),
                                  .file = given.file,
                                  .line = given.line,
                                  .message = given.message,
                                  .advice = given.advice,
                                  .keep_arrays = given.keep_arrays,
                                  .cause_budget = given.cause_budget};
    e.options = &plain;
    v.walk.shapes = shapes;
    v.walk.expects_reruns = !e.words.worst_case && e.words.rule != TOLCAL_NVFUSER;
    if (status == TOLCAL_OK)
        status = validate(&v, &e, &first);
    for (int i = 0; v.rankings && i < graph->output_count; i++)
        tolcal_free_ranking(&v.rankings[i]);
    tolcal_end_walk(&v.walk);
    free(v.rankings);
    free((void *)v.names);
    free(v.actual);
    free(shapes);
    return tolcal_conclude(status, e.message, &plain, first, report);
}
