/* What the ops share in making, and in bounding, their own errors. */
#ifndef TOLCAL_ERRORS_H
#define TOLCAL_ERRORS_H

#include "lib/graph/walk.h"
#include "lib/noise/noise.h"

/* Finds the node's noise, for n terms, and notes it in the trial. */
tolcal_status tolcal_find_noise(step *s, tolcal_op op, int64_t n);

/* Where one node's random numbers start, in this rerun. */
uint32_t tolcal_key_of(const step *s, uint32_t purpose);

/* Uniform from -1/2 to 1/2, and the same for the same arguments. */
HOST_DEVICE double uniform_at(uint32_t key, uint32_t i)
{
    uint32_t x = (key + i) * 0x9e3779b1U;
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return (int32_t)(x ^ x >> 16) * 0x1p-32;
}

#define UNIFORM_TO_DEVIATIONS 3.4641016151377544 /* sqrt(12) */

/* A kernel keeps a value that is all but representable, such as a softmax's exp(0). Reruns that
 * round equal values alike do so too; the others stand for kernels that scale such a value first.
 */
#define ALL_BUT_EXACT 1e-3 /* of a step */

/* The error of rounding x to a grid of that spacing, which is shifted by `phase` steps. So it is as
 * large as a real one, but is another in each rerun. A value with only a few bits too many, such as
 * a sum of two narrow ones, has an error whose size is known; and one that underflows becomes 0. */
HOST_DEVICE double rounding_error(double x, double spacing, double phase, double kept_within)
{
    const double steps = x / spacing;
    const double real = rint(steps) - steps;
    const double shifted = rint(steps + phase) - (steps + phase);
    const double chosen = rint(16 * steps) == 16 * steps ? copysign(1, phase) * real : shifted;
    const double unless_kept = fabs(real) < kept_within ? real : chosen;
    const double error = spacing * (fabs(steps) < 0.5 ? real : unless_kept);
    return fabs(x) < INFINITY ? error : 0;
}

/* Rounds so to the node's type, and overflows as that does. `first` is the place
 * of exact[0] in the node. The two arrays may be one. */
void tolcal_round_noisily(const step *s, int64_t first, int64_t count, const double *exact,
                          double *rounded);

/* What a value that is too large for the format becomes. */
double tolcal_overflowed(const number_format *f, double x);

/* How far from its exact value an operand with that noise is taken, to see if it meets a jump. It
 * is never taken further than the next jump, unless the noise itself goes there. */
static inline double reach_of(double noise, double spacing)
{
    return copysign(smaller(TOLCAL_KINK_REACH * fabs(noise), larger(fabs(noise), spacing / 2)),
                    noise);
}

/* A sum's measure(): begin, and then give each output's terms' RMS and their mean magnitude. */
tolcal_status tolcal_begin_sums(step *s, tolcal_op op, int64_t n);
void tolcal_size_sum(step *s, int64_t at, double scale, double magnitude);
tolcal_status tolcal_perturb_sums(step *s);

/* The bounds of an op that moves values, and of one that adds up its operands or their products. */
tolcal_status tolcal_bound_moved(step *s);
tolcal_status tolcal_bound_summed(step *s);

#endif
