/* Evaluating a region a slice at a time. Nothing of one slice is kept for the next trial, so its
 * reference is taken again for each; but if no rerun changes what the region reads, several reruns
 * are made from one reference, before they are asked for. */
#ifndef TOLCAL_SLICES_H
#define TOLCAL_SLICES_H

#include "lib/graph/pass.h"

#define RERUNS_AHEAD 8 /* the fewest that the judge asks for */

typedef struct {
    region region;
    bool is_sliced; /* else its nodes take their steps as any others do */
    bool imports_vary;

    /* The reruns in hand: of that many seeds from the first on, and `shared` by turns. */
    uint64_t first_seed;
    bool first_is_shared;
    int count;
    value (*ahead)[RERUNS_AHEAD]; /* for each node that is exported */
} sliced_region;

/* In the reference's pass, on reaching the region: decides whether slices are worth their cost. */
void tolcal_decide_on_slices(const pass *whole, int64_t slice_size, sliced_region *r);

/* Gives each exported node in `whole` what its own step would. `inner` has a state for each node of
 * the graph, for the slices' use. With `expects_reruns`, the reference makes the first of them. */
tolcal_status tolcal_pass_in_slices(pass *whole, sliced_region *r, node_state *inner,
                                    bool expects_reruns);

void tolcal_free_sliced_region(pool *p, sliced_region *r);

#endif
