/* Measuring a plan, with checkpoints and shards. */
#ifndef TOLCAL_MEASURE_H
#define TOLCAL_MEASURE_H

#include "calibrate/measure/sample.h"
#include "calibrate/store/measurements.h"

typedef struct {
    sampler sampler;
    const char *folder; /* where the checkpoint goes */
    int shard, shards;  /* from 1 */
    bool choose_units;  /* the plan leaves each kernel's unit to the probe */
    measurement_list results;
    char *checkpoint; /* its path, which names the run */
} measuring;

/* Measures a settled plan, resuming from the run's checkpoint if there is one. SIGINT and SIGTERM
 * save a checkpoint and make it fail. */
bool measure_plan(measuring *m, const case_list *plan);

/* Keeps the results for the same command to find, after a later step has failed. */
bool save_checkpoint(const measuring *m);

/* If the results are safely stored, the checkpoint goes. */
void finish_measuring(measuring *m, bool stored);

#endif
