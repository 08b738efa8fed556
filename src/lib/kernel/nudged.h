/* Making nudged runs until every open output's verdict is clear. */
#ifndef TOLCAL_NUDGED_H
#define TOLCAL_NUDGED_H

#include "lib/kernel/examined.h"

/* Starts afresh with q->nudging, which it may change. It closes each output, but returns
 * TOLCAL_MISMATCH with them still open if no nudges were accepted. */
tolcal_status tolcal_make_nudged_runs(inquiry *q);

/* Judges an output's runs again, with its present excuses. */
tolcal_status tolcal_look_again(const inquiry *q, const examined_output *o, outcome *found);

#endif
