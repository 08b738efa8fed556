/* What one output's noise is held to. */
#ifndef TOLCAL_STANDARD_H
#define TOLCAL_STANDARD_H

#include "core/words.h"

typedef struct {
    double bits;            /* infinite: the reference's own noise alone */
    tolcal_dtype dtype;     /* that the bits come from; 0 if they were given as a number */
    tolcal_dtype constants; /* f32, or f64 if everything is */
    bool is_given;          /* by the caller */
    /* The reference computes in the output's 16-bit type, and so has said where a kernel may round.
     */
    bool is_narrow;
    bool has_failed; /* the first check has, so the output is not `right` */
    bool admits_noisy;
    double stuck; /* a variance that may last, over the values' mean square; see stuck.c */
} standard;

tolcal_status tolcal_check_precision(const tolcal_precision *p, char *message);

/* The narrowest of the inputs' types that says how a kernel computes, or 0. */
tolcal_dtype tolcal_narrowest_input(const tolcal_runs *runs);

standard tolcal_standard(const tolcal_runs *runs, tolcal_dtype out);

#endif
