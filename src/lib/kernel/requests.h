/* Asking the front end for a run, and reading its answer. */
#ifndef TOLCAL_REQUESTS_H
#define TOLCAL_REQUESTS_H

#include "lib/kernel/inputs.h"
#include "lib/kernel/survey.h"

#define WANTS_A_RUN (TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN)

typedef struct {
    tolcal_runs runs;
    tolcal_options options;
    bool is_set_by_hand; /* the first check's tolerances are */
    double false_alarm;  /* for one set of inputs */

    /* What requests are about. */
    const input_set *inputs;
    const char *variant;
    double progress;

    /* What answers have said. */
    tolcal_array *answers; /* the last one's actual, exact and plain outputs */
    int weight_count;
    bool has_stopped;                  /* with an error of its own */
    char message[TOLCAL_MESSAGE_SIZE]; /* an error; or why the inputs were refused */
    char overrun[TOLCAL_MESSAGE_SIZE], changed[TOLCAL_MESSAGE_SIZE];
} front_end;

typedef struct {
    uint32_t wants;
    tolcal_nudging nudging;
    tolcal_dtype only; /* if not 0, only inputs of this type are nudged */
    tolcal_weight_nudging weights;
    tolcal_dtype rounded_to;
    tolcal_control control;
    bool has_same_inputs;
} request;

/* Returns TOLCAL_MISMATCH if it was refused. */
tolcal_status tolcal_ask(front_end *f, const request *r);

/* Output i of the last answer. If the kernel did not run, `actual` is the plain reference, or
 * failing that the exact one. Unless `like` is NULL, the arrays must have its shape. */
tolcal_status tolcal_view_answer(front_end *f, size_t i, const view *like, run_views *run);

/* The first check's, for output i. They may have no data. */
tolcal_status tolcal_view_allowances(front_end *f, size_t i, const view *like, view *allowances);

#endif
