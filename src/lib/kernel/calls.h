/* The first calls of a kernel: on the given inputs, on others, and on the given ones again. */
#ifndef TOLCAL_CALLS_H
#define TOLCAL_CALLS_H

#include "lib/kernel/examined.h"

/* From the front end's last answer, settles each output that one run can settle, and opens the
 * others. */
tolcal_status tolcal_take_given_run(inquiry *q);

/* Calls the kernel on other values, for the outputs that seem right. It may fail or open them. */
tolcal_status tolcal_call_again(inquiry *q);

/* Whether a run on the given inputs is far worse than the first was. */
bool tolcal_has_worsened(const examined_output *o, const survey *again);

/* Surveys the last answer's output i, and fails it if a NaN, an infinity or an integer is off. */
tolcal_status tolcal_survey_given(inquiry *q, size_t i, double slack, run_views *run);

#endif
