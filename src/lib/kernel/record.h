/* One output's errors, in the run on the given inputs and in each nudged run. */
#ifndef TOLCAL_RECORD_H
#define TOLCAL_RECORD_H

#include "core/words.h"
#include "lib/kernel/survey.h"

#define MOST_NUDGED_RUNS 15

/* What is kept of one element beside its errors. The sums are over the nudged runs. The floats
 * here, and the errors, count in units of unit_of_element(), so that they neither overflow nor
 * underflow. */
typedef struct {
    double given; /* the exact value for the given inputs; NaN if it is not to be measured */
    float moved;  /* the sum of the exact values' distances from that */
    float moved_squares;
    float plain; /* the sum of the errors of the reference in its own types */
    float plain_squares;
    float modelled; /* the deviation behind the first check's allowance */
    float largest;  /* of the errors, in any run, that the plain reference does not share */
} element_sums;

typedef struct {
    view shape; /* of the kernel's output, with its type and no data */
    const number_format *format;
    const number_format *exact_format; /* narrower than double if the reference casts down */
    double least_unit;
    int runs; /* nudged ones */
    float *errors[MOST_NUDGED_RUNS + 1];
    element_sums *sums;
    mismatches mismatch;  /* of the first run that had any */
    bool has_moved;       /* a nudge has changed an exact value */
    bool has_left_domain; /* and one has made a finite one NaN */
} error_record;

static inline double unit_of_element(const error_record *r, int64_t i)
{
    return larger(fabs(r->sums[i].given), r->least_unit);
}

static inline double error_in_run(const error_record *r, int run, int64_t i)
{
    return r->errors[run][i] * unit_of_element(r, i);
}

static inline bool is_truth_rounded(const error_record *r)
{
    return r->exact_format->kind == NUMBER_FLOAT && r->exact_format->bytes < 8;
}

/* Records run 0, of which `given` is the survey. `allowances` may have no data; they are
 * `deviations` times the reference's noise, and half a step. Free the record whatever the status.
 */
tolcal_status tolcal_start_record(error_record *r, const run_views *run, const survey *given,
                                  const view *allowances, double deviations);
void tolcal_free_record(error_record *r);

tolcal_status tolcal_record_run(error_record *r, const run_views *run);

/* Forgets the nudged runs, so that they can be made again in another way. */
void tolcal_forget_runs(error_record *r);

/* Takes `shift` times `sign` off each element's error in every run. It counts in the same units. */
void tolcal_shift_errors(error_record *r, const float *shift, float sign);

/* The mean square of the distances between an array and the given run's exact values. */
double tolcal_mean_move(const error_record *r, const view *exact);

#endif
