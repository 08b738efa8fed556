/* Saying where an error is, once the whole array has failed. This changes no verdict. */
#ifndef TOLCAL_LOCATE_H
#define TOLCAL_LOCATE_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

/* One row that is far off fails the whole array too. This moves such a finding to the smallest
 * place that holds nearly all of what lasts, if there is one. */
void tolcal_locate_finding(const moments *m, finding *found);

#endif
