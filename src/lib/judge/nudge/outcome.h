/* The verdict on one output, and what it rests on. */
#ifndef TOLCAL_OUTCOME_H
#define TOLCAL_OUTCOME_H

#include "lib/judge/nudge/finding.h"
#include "lib/judge/nudge/record.h"

typedef enum {
    REASON_NONE,
    REASON_MISMATCH, /* a NaN, an infinity or an integer */
    REASON_REFUSED,  /* the nudged inputs were */
    REASON_LASTS,
    REASON_GIVEN_RUN, /* errors that only the given inputs show */
    REASON_TOO_NOISY
} verdict_reason;

/* What one output's noise is held to. */
typedef struct {
    double bits;        /* infinite: the reference's own noise alone */
    tolcal_dtype dtype; /* that the bits come from; 0 if they were given as a number */
    bool is_given;      /* by the caller */
    bool has_failed;    /* the first check has, so the output is not `right` */
    bool admits_noisy;
} standard;

typedef struct {
    tolcal_verdict verdict;
    verdict_reason reason;
    finding finding;
    bool is_measured; /* there were nudged runs, and the figures below are set */
    /* RMS errors of the whole array, as fractions of its RMS. */
    double lasting, noise, given;
    double bits, resolution;
} outcome;

tolcal_status tolcal_check_precision(const tolcal_precision *p, char *message);

/* The limit for an output of type `out`, from inputs whose narrowest type is `in`, or 0. */
standard tolcal_standard(const tolcal_precision *precision, tolcal_dtype in, tolcal_dtype out,
                         bool has_failed);

/* Judges the runs so far. `nudge` is their nudges' size. */
tolcal_status tolcal_look_at(const error_record *r, const standard *s, double nudge, look *l,
                             outcome *o);

#endif
