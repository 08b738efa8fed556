/* The verdict on one output, and what it rests on. */
#ifndef TOLCAL_OUTCOME_H
#define TOLCAL_OUTCOME_H

#include "lib/kernel/finding.h"
#include "lib/kernel/moments.h"

typedef enum {
    REASON_NONE,
    /* Imprecise: */
    REASON_TOO_NOISY,
    /* Wrong: */
    REASON_MISMATCH, /* a NaN, an infinity or an integer */
    REASON_BIAS,
    REASON_GIVEN_RUN, /* errors that only the given inputs show */
    REASON_STRAY,     /* a few, far beyond the noise, that do not last */
    REASON_FAR,       /* one run shows an error that no noise could explain */
    REASON_SWALLOWED, /* the reference passes on a NaN or an infinity, and the kernel does not */
    REASON_OVERRUN,
    REASON_SHAPE,      /* on a variant, an output does not fit the reference's */
    REASON_STALE,      /* other inputs give the very same result */
    REASON_FIRST_CALL, /* the same inputs no longer give the right one */
    /* Undecided: */
    REASON_REFUSED,     /* the nudged inputs were */
    REASON_ONLY_NUDGED, /* it is right on the given inputs alone */
    REASON_POOR_REFERENCE,
    REASON_OTHER_FUNCTION, /* that is what the reference becomes in double */
    REASON_NO_CONTROL,
    REASON_NOISY_CONTROL, /* the reference is as far off, once its steps are rounded */
    REASON_ALL_NAN
} verdict_reason;

typedef struct {
    tolcal_verdict verdict;
    verdict_reason reason;
    view shape; /* the output's, with no data */
    finding finding;
    int64_t mismatch_count;
    int shown_count;
    shown_value shown[SHOWN_VALUES];
    bool are_shown_nudged; /* they are a nudged run's */
    double resolution;

    int runs;         /* nudged ones */
    bool is_measured; /* there were nudged runs, and the figures below are set */
    noise_limit limit;
    double values; /* their RMS */
    /* RMS errors of the whole array, as fractions of that. */
    double bias, noise, given, reference_bias, stuck;
    double gain;        /* the bias along the values */
    double sensitivity; /* over the mean square of the values */
    place tested;       /* where a bias was proved, which may be wider than where it is */
    double bias_share, whole_bias_share; /* there, and in the array */
    double watched_share;                /* and in the evidence's `watched` */
    double bits, least_bits;             /* that the errors amount to, and that would pass */
    double headroom;                     /* of the noise under its limit */
    bool is_reference_poor;
    bool follows_plain; /* the kernel is far nearer to the reference as it ran than to the truth */
    bool is_other_function; /* the reference is, in double */
    int truth_bits;         /* if the truth is no finer than so many, and not a double; else 0 */
    tolcal_dtype advised;   /* a precision whose honest noise the errors look like, or 0 */
} outcome;

static inline bool is_passing(tolcal_verdict verdict)
{
    return verdict == TOLCAL_RIGHT || verdict == TOLCAL_NOISY || verdict == TOLCAL_APPROXIMATE;
}

/* Higher is worse. */
int tolcal_verdict_rank(tolcal_verdict verdict);

/* Sets the reason, and the failing verdict that goes with it. */
void tolcal_fail_for(outcome *o, verdict_reason reason);

/* What the check of reruns made of an output on the given inputs. */
typedef enum { FIRST_CHECK_NONE, FIRST_CHECK_PASSED, FIRST_CHECK_FAILED } first_check;

typedef struct {
    error_record record;
    noise_limit limit;
    bias_allowances allowances;
    first_check first;
    place watched; /* where an earlier look found a bias, if any did */
} evidence;

/* Judges the runs so far. `nudge` is their nudges' size. */
tolcal_status tolcal_look_at(const evidence *e, double nudge, look *l, outcome *o);

#endif
