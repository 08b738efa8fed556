/* Choosing how far the nudges reach, and which values they move. */
#ifndef TOLCAL_REACH_H
#define TOLCAL_REACH_H

#include "lib/kernel/examined.h"

/* By the coarsest of the types and the limits. */
tolcal_nudging tolcal_usual_nudging(const inquiry *q);

/* For a second look at a rounding that the present nudges have left as it was. */
tolcal_nudging tolcal_wide_nudging(const inquiry *q);

/* The least that draws the open outputs' roundings afresh. */
double tolcal_needed_nudge(const inquiry *q);

/* How far the present nudges move a value, which is never less than its step. */
double tolcal_true_nudge(const inquiry *q);

/* After a run that ended with `status`, chooses other nudges if these cannot serve. */
bool tolcal_change_nudges(inquiry *q, tolcal_status status);

/* Whether an input is largely powers of two, which the present nudges do not move. */
bool tolcal_leaves_many_still(const inquiry *q);

#endif
