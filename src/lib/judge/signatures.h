/* Whether a kernel's errors bear the marks of a suspect. */
#ifndef TOLCAL_SIGNATURES_H
#define TOLCAL_SIGNATURES_H

#include "lib/judge/spread.h"

#define ALL_BUT_SAME 0.99 /* as a correlation */

/* How well a replay's errors match the kernel's: their correlation, or 0 if that could be chance or
 * their sizes differ. */
double tolcal_likeness(const spread *s, const view *replay);

/* Whether the errors follow the expected values more than rounding's do, as those of a wrong
 * constant or of another formula would. */
bool tolcal_errors_follow_values(const spread *s);

#endif
