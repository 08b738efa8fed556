/* What the ops share in making, and in bounding, their own errors. */
#ifndef TOLCAL_ERRORS_H
#define TOLCAL_ERRORS_H

#include "lib/graph/nodes/step.h"
#include "lib/noise/noise.h"
#include "lib/noise/sum.h"

/* Finds the node's noise, for n terms, and notes it in the trial. */
tolcal_status tolcal_find_noise(step *s, tolcal_op op, int64_t n);

/* Where one node's random numbers start, in this rerun. If it draws one `for_all` of its elements,
 * its slices get the same. */
uint32_t tolcal_key_of(const step *s, uint32_t purpose, bool for_all);

/* Uniform from -1/2 to 1/2, and the same for the same arguments. The mixing is Wellons's
 * lowbias32, after a multiple of the golden ratio. */
HOST_DEVICE double uniform_at(uint32_t key, uint32_t i)
{
    uint32_t x = (key + i) * 0x9e3779b1U;
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return (int32_t)(x ^ x >> 16) * 0x1p-32;
}

#define UNIFORM_TO_DEVIATIONS 3.4641016151377544 /* sqrt(12) */

/* Rounds to the node's type on a shifted grid, and overflows as that does. `first` is the place
 * of exact[0] in the node. The two arrays may be one. */
void tolcal_round_noisily(const step *s, int64_t first, int64_t count, const double *exact,
                          double *rounded);

/* A sum's measure(): begin, and then give the outputs' terms, up to CHUNK at a time. */
tolcal_status tolcal_begin_sums(step *s, tolcal_op op, int64_t n);
void tolcal_size_sums(step *s, int64_t first, int count, const term_summary *terms);
tolcal_status tolcal_perturb_sums(step *s);

/* The bounds of an op that moves values, and of one that adds up its operands or their products. */
tolcal_status tolcal_bound_moved(step *s);
tolcal_status tolcal_bound_summed(step *s);

#endif
