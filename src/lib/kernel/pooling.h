/* Pooling the elements' variances, since a few runs say little of any one. */
#ifndef TOLCAL_POOLING_H
#define TOLCAL_POOLING_H

#include "lib/kernel/moments.h"

/* Replaces variances by the likeliest product of a factor for each row and one for each column.
 * Lines too short to average over count as one. */
tolcal_status tolcal_pool_variances(const moments *m, double *variances);

#endif
