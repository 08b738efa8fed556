/* Judging a kernel by its nudged runs. */
#ifndef TOLCAL_INQUIRY_H
#define TOLCAL_INQUIRY_H

#include "lib/kernel/control.h"
#include "lib/kernel/outcome.h"

typedef struct {
    error_record record;
    standard standard;
    outcome outcome;
    outcome before; /* with the powers of two held still, once they have been moved too */
    stuck_sums stuck;
    bool is_open; /* it takes part in the next run */
} examined_output;

typedef struct {
    tolcal_runs runs;
    tolcal_options options;
    double false_alarm;
    examined_output *outputs;
    tolcal_array *arrays; /* where a run's answer goes */
    tolcal_nudging nudging;
    bool has_measured_stuck;
    bool was_refused;                  /* so the nudges have shrunk */
    int made;                          /* nudged runs, as far as the verdict rests on them */
    char message[TOLCAL_MESSAGE_SIZE]; /* an error; or why the nudged inputs were refused */
} inquiry;

#endif
