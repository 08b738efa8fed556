/* Choosing how far the nudges reach, and which values they move. */
#ifndef TOLCAL_REACH_H
#define TOLCAL_REACH_H

#include "lib/kernel/inquiry.h"

/* By the coarsest of the types and the limits. */
double tolcal_usual_nudge(const inquiry *q);
double tolcal_wide_nudge(const inquiry *q);

/* After a run that ended with `status`, chooses other nudges if these cannot serve. */
bool tolcal_change_nudges(inquiry *q, tolcal_status status);

/* Whether an input has many powers of two, which the nudges could move but do not. */
bool tolcal_leaves_many_still(const inquiry *q);

#endif
