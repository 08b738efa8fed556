/* Running trials on any back end, on all threads. `first` is a multiple of the cases' granule. */
#ifndef TOLCAL_SAMPLE_H
#define TOLCAL_SAMPLE_H

#include "calibrate/measure/group.h"
#include "calibrate/store/measurements.h"

/* Hands the results on in blocks. */
bool sample(sampler *s, const case_group *group, int64_t first, int64_t count, block_reader *reader,
            void *context);

/* Gives each case's tally of errors in its curve's unit. Refuses a kernel with a wild one. */
bool tally_trials(sampler *s, const case_group *group, int64_t first, int64_t count,
                  tally *tallies);

/* Adds the next `count` trials to the group's rows, whatever the op is. After a failure they are as
 * they were. */
bool add_trials(sampler *s, const case_group *group, int64_t count, measurement *rows);

#endif
