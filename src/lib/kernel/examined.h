/* What the stages of an inquiry share. */
#ifndef TOLCAL_EXAMINED_H
#define TOLCAL_EXAMINED_H

#include "lib/kernel/outcome.h"
#include "lib/kernel/requests.h"

typedef struct {
    survey given; /* of the first run */
    evidence evidence;
    outcome outcome;
    bool is_open;  /* it takes part in the next run */
    bool is_stale; /* no nudged run has changed the kernel's result */
} examined_output;

typedef struct {
    front_end *front;
    examined_output *outputs;
    size_t count;
    tolcal_nudging nudging;
    tolcal_weight_nudging weights;
    bool moves_weights;
    bool has_hidden_weights; /* the kernel does not follow their nudges */
    bool was_refused;        /* so the nudges have shrunk, or there are none */
    int made;                /* nudged runs, as far as the verdict rests on them */
} inquiry;

/* Free it whatever the status. */
tolcal_status tolcal_start_inquiry(front_end *f, inquiry *q);
void tolcal_free_inquiry(inquiry *q);

bool tolcal_any_is_open(const inquiry *q);

/* The outcome with the worst verdict. */
const outcome *tolcal_worst_outcome(const inquiry *q);

/* Fails an output for its NaNs, infinities or integers. */
void tolcal_fail_for_mismatches(outcome *o, const mismatches *m);

/* Fails an output for the errors of one run. */
void tolcal_fail_for_survey(outcome *o, verdict_reason reason, const survey *s);

/* Output i of the last answer, surveyed. Its shape must be that of the first. Returns
 * TOLCAL_MISMATCH if it is not. */
tolcal_status tolcal_survey_answer(inquiry *q, size_t i, survey *s);

#endif
