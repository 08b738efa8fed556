/* A graph's shapes, once it is bound to a run. */
#ifndef TOLCAL_BIND_H
#define TOLCAL_BIND_H

#include "lib/graph/nodes/graph.h"

/* Gives each node its shape: a view of the caller's array for an input, and one without data for
 * the others. *shapes is allocated, or NULL; free it whatever the status. */
tolcal_status tolcal_bind(const tolcal_graph *graph, const tolcal_run *run, view **shapes,
                          char *message);

/* Refuses a run whose outputs are not those of the graph, with these shapes. */
tolcal_status tolcal_require_outputs(const tolcal_graph *g, const tolcal_run *run,
                                     const view *shapes, char *message);

/* Every node's reduction size, as nvFuser counts it; -1 where that overflows. NULL if memory ran
 * out. */
int64_t *tolcal_count_reduced(const tolcal_graph *graph, const view *shapes);

#endif
