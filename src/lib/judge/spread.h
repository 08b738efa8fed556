/* How far one output's reruns stray from its reference, and what that allows a kernel. */
#ifndef TOLCAL_SPREAD_H
#define TOLCAL_SPREAD_H

#include "lib/check/findings.h"

/* With 16 degrees of freedom Student's quantile at 1e-12 is 2.8 times the normal one; with 8 it
 * would be 11 times, and with 32, for twice the work, 1.6 times. */
#define MOST_RERUNS 16
/* The first ones are kept, since they show how far errors move together. There are never fewer. */
#define KEPT_RERUNS 8

typedef struct {
    tolcal_spec spec; /* resolved, for this output */
    view actual;
    view reference; /* the computation's own, in `memory` */
    view expected;  /* that, or the caller's */
    void *memory;
    double *squares;            /* each element's distances, summed; or the square of its bound */
    float *kept;                /* KEPT_RERUNS distances for each element, a rerun after another */
    int reruns;                 /* 0 if `squares` holds bounds */
    double variance_multiplier; /* 2 if the expected values are a peer's */
    int roundings;
    /* A kernel may round a constant that the reference does not, as x * (1 / 3) does for x / 3.
     * That puts every output off by up to this much of itself; 0 if the reruns are all exact. */
    double constants;
    double chance;     /* of a false alarm, for each kind of test */
    double per_square; /* an element is allowed the root of its squares times this */
    double widest;
} spread;

/* Student's two-sided quantile, for an even number of degrees of freedom. */
double tolcal_student(int degrees, double chance);

/* `s` has its spec, its actual and any expected values. Free it even after an error. */
tolcal_status tolcal_start_spread(spread *s, const view *reference);
void tolcal_free_spread(spread *s);

void tolcal_add_rerun(spread *s, const view *rerun);
void tolcal_add_bounds(spread *s, const view *bounds);

/* After the last rerun. A value with no noise that lies on a tie of a quantised output has one
 * right answer, the even one, whereas half a step would allow both. */
void tolcal_break_exact_ties(spread *s);

/* A comparison of the elements, as if the squares so far were those of `reruns` reruns. */
comparison tolcal_compare_spread(spread *s, int reruns, bool equal_nan);

/* What rounding to the output's type adds to the variance of a value that should be `expected`. */
double tolcal_rounding_variance(const spread *s, double expected);

#endif
