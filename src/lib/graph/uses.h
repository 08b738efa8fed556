/* How each node of a graph is used, which is known before any value is. */
#ifndef TOLCAL_USES_H
#define TOLCAL_USES_H

#include "lib/graph/nodes/graph.h"

#define USED_AT_THE_END INT32_MAX

typedef struct {
    tolcal_node last_user;    /* 0 if no output needs the node */
    bool is_final, is_scaled; /* as in a step */
    bool is_only_picked;      /* each user takes some of its values, and reads no others */
} node_use;

/* One for each node, to be freed; NULL without memory. `stored` is the kernel's outputs. */
node_use *tolcal_find_uses(const tolcal_graph *graph, const tolcal_array *stored);

#endif
