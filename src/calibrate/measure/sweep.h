/* Trying a function on its arguments: all of them, or a sample of each binade. */
#ifndef TOLCAL_SWEEP_H
#define TOLCAL_SWEEP_H

#include "calibrate/measure/group.h"
#include "calibrate/store/binades.h"

/* A sample of f32 has at least 4,096 arguments in each binade. */
#define FEWEST_SAMPLED (INT64_C(1) << 21)
#define USUALLY_SAMPLED (INT64_C(1) << 23) /* as the short plans have it */

/* The number of arguments to try, where a plan asks for that many trials. */
int64_t sweep_trials(tolcal_dtype dtype, int64_t asked);

/* Adds the trials from `first` on to t. Both numbers are multiples of SWEEP_CHUNK. */
bool sweep_function(const sampler *s, const test_case *c, int64_t first, int64_t count,
                    function_tally *t);

#endif
