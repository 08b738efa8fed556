/* One output's errors, in the run on the given inputs and in each nudged run. */
#ifndef TOLCAL_RECORD_H
#define TOLCAL_RECORD_H

#include "lib/view.h"

#define MOST_NUDGED_RUNS 15

/* What is kept of one element beside its errors. The sums are over the nudged runs. */
typedef struct {
    double given; /* the exact value for the given inputs; NaN if it is not to be measured */
    double moved; /* the sum of the exact values' distances from that */
    double moved_squares;
    double plain; /* the sum of the errors of the reference in its own types */
    double plain_squares;
    double modelled; /* the variance behind the first check's allowance */
    double largest;  /* of the errors, in any run, that the plain reference does not share */
} element_sums;

/* A NaN, an infinity or an integer that is not the reference's. */
typedef struct {
    int64_t count; /* in the first run that had one */
    int run;
    int64_t index;
    double actual, exact;
} first_mismatch;

typedef struct {
    view shape; /* of the kernel's output, with its type and no data */
    const number_format *format;
    const number_format *exact_format; /* narrower than double if the reference casts down */
    int runs;                          /* nudged ones */
    double *errors[MOST_NUDGED_RUNS + 1];
    element_sums *sums;
    first_mismatch mismatch;
    bool has_moved;       /* a nudge has changed an exact value */
    bool has_left_domain; /* and one has made a finite one NaN */
} error_record;

static inline bool is_truth_rounded(const error_record *r)
{
    return r->exact_format->kind == NUMBER_FLOAT && r->exact_format->bytes < 8;
}

/* One output of one run. `plain` has no data if the reference was not run in its own types. */
typedef struct {
    view actual, exact, plain;
} run_views;

/* Records run 0. `allowances` may have no data; they are `deviations` times the reference's noise,
 * and half a step. Free the record whatever the status. */
tolcal_status tolcal_start_record(error_record *r, const run_views *run, const view *allowances,
                                  double deviations, bool equal_nan);
void tolcal_free_record(error_record *r);

tolcal_status tolcal_record_run(error_record *r, const run_views *run);

/* Forgets the nudged runs, so that they can be made again in another way. */
void tolcal_forget_runs(error_record *r);

#endif
