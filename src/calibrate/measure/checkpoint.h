/* Resuming a run from its checkpoint. */
#ifndef TOLCAL_CHECKPOINT_H
#define TOLCAL_CHECKPOINT_H

#include "calibrate/measure/sample.h"

/* Takes the tallies of the checkpoint at `path` into `results`, which has a blank row for each
 * case. It leaves them blank if there is no such file, or if the device no longer gives what it
 * holds. */
bool resume_if_same(sampler *s, const case_list *cases, const char *folder, const char *path,
                    measurement_list *results);

#endif
