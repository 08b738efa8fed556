/* The size of one op's own error. */
#ifndef TOLCAL_NOISE_H
#define TOLCAL_NOISE_H

#include "core/words.h"

/* tolcal_noise_of(), for words that are valid and have their profile. */
tolcal_status tolcal_size_noise(const tolcal_spec *words, tolcal_op op, tolcal_dtype a,
                                tolcal_dtype b, int64_t n, tolcal_noise *e);

#endif
