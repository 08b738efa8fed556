/* Saying where an error is, and which values show it. This changes no verdict. */
#ifndef TOLCAL_LOCATE_H
#define TOLCAL_LOCATE_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

/* One row that is far off fails the whole array too. This moves a finding of bias to the smallest
 * place or edge that holds nearly all of it, if there is one. */
void tolcal_locate_finding(const moments *m, finding *found);

/* Picks the elements of the place that show its error best on the given inputs. Returns how many.
 */
int tolcal_pick_values(const moments *m, const place *p, shown_value shown[SHOWN_VALUES]);

#endif
