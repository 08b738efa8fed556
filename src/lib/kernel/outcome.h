/* The verdict on one output, and what it rests on. */
#ifndef TOLCAL_OUTCOME_H
#define TOLCAL_OUTCOME_H

#include "lib/kernel/finding.h"
#include "lib/kernel/precision.h"
#include "lib/kernel/record.h"

typedef enum {
    REASON_NONE,
    REASON_MISMATCH, /* a NaN, an infinity or an integer */
    REASON_REFUSED,  /* the nudged inputs were */
    REASON_LASTS,
    REASON_GIVEN_RUN, /* errors that only the given inputs show */
    REASON_STRAY,     /* a few, far beyond the noise, that do not last */
    REASON_TOO_NOISY
} verdict_reason;

typedef struct {
    tolcal_verdict verdict;
    verdict_reason reason;
    finding finding;
    int runs;         /* nudged ones */
    bool is_measured; /* there were nudged runs, and the figures below are set */
    /* RMS errors of the whole array, as fractions of its RMS. */
    double lasting, noise, given;
    double bits, least_bits; /* that the errors amount to, and that would pass */
    double resolution;
    double headroom; /* of the noise under its limit */
} outcome;

/* An error lasts, but is no larger than the noise may be. */
static inline bool may_be_a_rounding(const outcome *o)
{
    return o->reason == REASON_LASTS && o->bits >= o->least_bits;
}

/* Judges the runs so far. `nudge` is their nudges' size. */
tolcal_status tolcal_look_at(const error_record *r, const standard *s, double nudge, look *l,
                             outcome *o);

#endif
