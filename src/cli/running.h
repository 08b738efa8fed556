/* What the commands that run kernels share: their flags, and an open, tested back end. */
#ifndef TOLCAL_RUNNING_H
#define TOLCAL_RUNNING_H

#include "calibrate/measure/measure.h"
#include "cli/options.h"

extern const flag backend_flags[], plan_flags[];

/* Opens the back end, says which and why, and self-tests a GPU. Close it even after a failure. */
bool start_sampler(arguments *args, const char *default_backend, uint64_t default_seed, backend *b,
                   sampler *s);

/* The cases of --plan, or of the back end's built-in plan, for --mode. */
bool read_chosen_plan(arguments *args, measuring *m, case_list *plan);

/* Heeds --exhaustive. read_chosen_plan() does so itself. */
void apply_exhaustive(const arguments *args, case_list *plan);

/* Prints the settled plan, a case a line. */
void print_plan(const case_list *plan);

/* measure_plan(), and a line on stderr about how long it took. */
bool measure_and_time(measuring *m, const case_list *plan);

#endif
