/* A function's exact results on many neighbouring arguments, faster than one call for each. */
#ifndef TOLCAL_REFERENCE_H
#define TOLCAL_REFERENCE_H

#include "core/words.h"

#define REFERENCE_BLOCK 256

/* The arguments are REFERENCE_BLOCK consecutive floats of one binade. */
void exact_on_consecutive(tolcal_op op, const float *arguments, double *exact);

#endif
