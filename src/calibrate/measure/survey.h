/* Trying out the kernels of a plan before the long part of a run. */
#ifndef TOLCAL_SURVEY_H
#define TOLCAL_SURVEY_H

#include "calibrate/store/case.h"

/* Sets what measuring each case takes, such as its arithmetic, and says on stderr where that is not
 * IEEE's. A case is given the order that was found, if that is looser than its own; and a
 * framework's, with `choose_units`, the unit. The cases of a broken op are marked as refused. False
 * if the back end fails. */
bool survey_cases(const backend *b, case_list *cases, bool choose_units);

/* The unit that a framework's kernel is filed under, if no plan names one. */
tolcal_unit unit_for(const test_case *c, const arithmetic *found);

#endif
