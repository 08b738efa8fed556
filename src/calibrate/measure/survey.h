/* Probing the kernels of a plan, so that each is then held to its own arithmetic. */
#ifndef TOLCAL_SURVEY_H
#define TOLCAL_SURVEY_H

#include "calibrate/probe/probe.h"

/* Sets each case's arithmetic, and says on stderr where that is not IEEE's. A framework's cases are
 * also given the order that was found, and with `choose_units` the unit. False if the back end
 * fails, or a kernel is refused. */
bool survey_cases(const backend *b, case_list *cases, bool choose_units);

/* Reports a probe's fault, and returns false. */
bool refuse_fault(const backend *b, test_case c, const probe_result *result);

/* The unit that a framework's kernel is filed under, if no plan names one. */
tolcal_unit unit_for(const test_case *c, const arithmetic *found);

#endif
