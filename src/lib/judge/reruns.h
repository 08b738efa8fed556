/* Checking a computation's outputs against its noisy reruns. */
#ifndef TOLCAL_RERUNS_H
#define TOLCAL_RERUNS_H

#include "lib/judge/aggregate_tests.h"

/* A computation under one set of words, and what its reruns showed. */
typedef struct {
    const tolcal_computation *computation;
    const tolcal_options *options;
    tolcal_spec words; /* the caller's, unresolved, with their profile */
    spread *spreads;   /* one for each output */
    tolcal_array *values;
    uint64_t notes, has;
    const char *profile;
    int64_t cost;  /* of one evaluation, in values */
    int64_t spent; /* on causes, in reruns */
    bool has_tried_other_words;
    char message[TOLCAL_MESSAGE_SIZE];
} experiment;

/* Evaluates the reference; and the second, as many reruns as it takes too. Free `e` whatever the
 * status. */
tolcal_status tolcal_start_experiment(experiment *e);
tolcal_status tolcal_run_experiment(experiment *e);
void tolcal_free_experiment(experiment *e);

/* One evaluation. The trial has its kind, and whatever that kind needs. */
tolcal_status tolcal_try(experiment *e, tolcal_trial *trial);

/* What that gave for output i, which must have the shape of the kernel's. */
tolcal_status tolcal_tried_value(experiment *e, size_t i, view *value);

/* Whether the output passes, with no warning. */
bool tolcal_is_quiet(spread *s, int reruns, bool equal_nan, aggregate_result *aggregate);

/* The rest of tolcal_check_reruns(), for words and options that are valid. *first is the chain of
 * reports, for tolcal_conclude(). */
tolcal_status tolcal_judge_reruns(experiment *e, full_report **first);

/* Delivers the reports, the first speaking for all; or one that holds the error. */
tolcal_status tolcal_conclude(tolcal_status status, const char *message,
                              const tolcal_options *options, full_report *first,
                              tolcal_report **report);

#endif
