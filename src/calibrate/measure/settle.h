/* Settling a plan: from what it asks for to what a back end can run. */
#ifndef TOLCAL_SETTLE_H
#define TOLCAL_SETTLE_H

#include "calibrate/store/case.h"

/* Gives own ops their types and sizes, sorts, and merges repeats. Cases that cannot run are
 * dropped, and summed up on stderr by reason; with `list_all`, each is named. Fails if none is
 * left. */
bool settle_plan(const backend *b, case_list *cases, bool list_all);

/* Replaces each case of an own op by those of the back end's OPS that it stands for. */
bool expand_own_ops(const backend *b, case_list *cases);

#endif
