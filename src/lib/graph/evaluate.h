/* A graph's values alone, with no reruns and no verdict. */
#ifndef TOLCAL_EVALUATE_H
#define TOLCAL_EVALUATE_H

#include "lib/graph/bind.h"

/* Where each output goes: row-major, as doubles, or as int64_t where the run's holds integers. */
typedef struct {
    void *const *exact;      /* as it is in double */
    void *const *plain;      /* as it is with the graph's own roundings; may be NULL */
    tolcal_dtype rounded_to; /* if not 0, `plain` also has every step rounded to this type */
} graph_values;

/* The run must have passed tolcal_require_outputs(). */
tolcal_status tolcal_evaluate_graph(const tolcal_graph *graph, const tolcal_spec *words,
                                    const tolcal_run *run, const graph_values *values,
                                    char *message);

/* Whether a node is of a wider type than an operand that is a 16-bit float. */
bool tolcal_upcasts(const tolcal_graph *graph);

#endif
