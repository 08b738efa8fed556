/* Pooling the elements' variances, since a few runs say little of any one. */
#ifndef TOLCAL_POOLING_H
#define TOLCAL_POOLING_H

#include "lib/view.h"

/* Replaces variances by the likeliest product of a factor for each row and one for each column.
 * Lines too short to average over count as one. A variance that is NaN takes no part. */
tolcal_status tolcal_pool_variances(const view *shape, double *variances);

#endif
