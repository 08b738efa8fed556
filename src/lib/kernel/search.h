/* The whole of a check: the given inputs, their variants, and the smallest inputs that fail. */
#ifndef TOLCAL_SEARCH_H
#define TOLCAL_SEARCH_H

#include "lib/kernel/habits.h"
#include "lib/kernel/trial.h"

typedef struct {
    bool was_tried;
    trial_state state;
    tolcal_verdict verdict;
    char why[TOLCAL_MESSAGE_SIZE];
} variant_result;

typedef struct {
    front_end front;
    double false_alarm; /* for the whole search */
    double deadline;
    input_set given;
    inquiry on_given;

    variant_list variants;
    variant_result *results; /* one for each */
    habits habits;

    /* The first failure. `failed` is NULL if it is that of the given inputs. */
    const variant *failed;
    inquiry on_failed;
    char message[TOLCAL_MESSAGE_SIZE],
        overrun[TOLCAL_MESSAGE_SIZE]; /* the front end's, at the time */
    input_set failing; /* with `vary`, after a failure; all of them are the set's own */
    bool has_shrunk;
} search;

static inline bool is_varying(const tolcal_runs *runs)
{
    return runs->vary.kinds || runs->vary.factor_count;
}

/* s->front has its runs and options, and the rest of `s` is zero but for `false_alarm`. Free it
 * whatever the status. */
tolcal_status tolcal_search(search *s);
void tolcal_free_search(search *s);

#endif
