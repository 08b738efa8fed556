/* A graph's values alone, with no reruns and no verdict. */
#ifndef TOLCAL_EVALUATE_H
#define TOLCAL_EVALUATE_H

#include "lib/graph/bind.h"

/* Writes each output to `exact` as it is in double, and to `plain` as it is with the graph's own
 * roundings: row-major, as doubles, or as int64_t where the run's output holds integers. The run
 * must have passed tolcal_require_outputs(). */
tolcal_status tolcal_evaluate_graph(const tolcal_graph *graph, const tolcal_spec *words,
                                    const tolcal_run *run, void *const *exact, void *const *plain,
                                    char *message);

/* Whether a node is of a wider type than an operand that is a 16-bit float. */
bool tolcal_upcasts(const tolcal_graph *graph);

#endif
