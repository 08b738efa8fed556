/* Kinks and jumps. Just short of one a rerun would show no noise, where a kernel may cross it. So
 * it is crossed wherever an operand is within TOLCAL_KINK_REACH times its noise of it. Noise is
 * uniform up to sqrt(3) deviations, so that reaches up to 10 of them: as far as an element's
 * allowance does. An operand with no noise crosses nothing, so an exact tie has one right answer.
 */
#ifndef TOLCAL_EDGES_H
#define TOLCAL_EDGES_H

#include "core/words.h"

/* A rerun's result of a pointwise op that is kinked, jumps or compares. A unary op's second
 * operands are 0. */
double tolcal_noisy_edge(tolcal_op op, const double exact[2], const double noisy[2]);

/* A conversion that rounds: to nearest for a float, towards zero for an integer. */
double tolcal_converted(const number_format *to, double x);

/* A rerun's result of that. */
double tolcal_noisy_conversion(const number_format *to, double exact, double noisy);

#endif
