/* The size of one op's own error. */
#ifndef TOLCAL_NOISE_H
#define TOLCAL_NOISE_H

#include "core/words.h"

/* A bound that is met only at a few arguments counts as this many deviations. An error that is
 * uniform within the bound has 1 / sqrt(3) of it as its deviation, and one that is the sum of five
 * such roundings, as a function's or a chain's is at least, has 1 / sqrt(15). */
#define DEVIATIONS_IN_BOUND 4

/* tolcal_noise_of(), for words that are valid and have their profile. */
tolcal_status tolcal_size_noise(const tolcal_spec *words, tolcal_op op, tolcal_dtype a,
                                tolcal_dtype b, int64_t n, tolcal_noise *e);

#endif
