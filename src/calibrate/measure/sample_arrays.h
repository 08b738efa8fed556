/* Running trials on a back end that takes arrays. */
#ifndef TOLCAL_SAMPLE_ARRAYS_H
#define TOLCAL_SAMPLE_ARRAYS_H

#include "calibrate/measure/group.h"

bool sample_arrays(const sampler *s, const case_group *group, int64_t first, int64_t count,
                   block_reader *reader, void *context);

/* Refuses a kernel that cannot add up exactly summable inputs. */
bool prove_exact(const sampler *s, const test_case *c);

/* The same with every extent a little smaller, and odd. A plan's shapes are mostly whole tiles, and
 * would hide a kernel that forgets the last, partial one. A kernel that knows only its plan's
 * shapes may decline. */
bool prove_exact_at_odd_shape(const sampler *s, const test_case *planned);

#endif
