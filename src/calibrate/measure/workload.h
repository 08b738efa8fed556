/* A problem whose inputs are arrays on the host, and its exact answer. */
#ifndef TOLCAL_WORKLOAD_H
#define TOLCAL_WORKLOAD_H

#include "calibrate/store/case.h"

typedef enum {
    FILL_DRAWN,    /* from the streams; integers get random bits */
    FILL_SUMMABLE, /* small integers, whose sum is exact in any order */
    FILL_ONES
} fill_rule;

typedef struct {
    tolcal_problem problem; /* without its arrays */
    term_source source;
    stream c;      /* drawn if beta is not 0 */
    int64_t first; /* the streams' trial for the first row of a, and the first column of b */
    fill_rule fill;
    bool transpose_a, transpose_b, strided;
    arithmetic found;   /* summable inputs fit its bits, if it is probed */
    bool no_subnormals; /* they become zeros */
    bool even_rows;     /* sparse rows all have the same length, rather than a random one */
} workload_recipe;

typedef struct {
    tolcal_problem problem;
    double *a, *b, *c;      /* the stored values; each row of a and column of b is contiguous */
    bool may_flush;         /* each outcome's `flushable` is wanted */
    bool defers_magnitudes; /* an outcome's may be too low, and magnitude_of() gives the true one */
} workload;

void make_workload(const workload_recipe *recipe, workload *w);
void free_workload(workload *w);

typedef struct {
    double result;
    exact_sum exact;
    double magnitude; /* the sum of the terms' magnitudes */
    double flushable; /* the same of those with a subnormal factor */
    int64_t n;
} outcome;

/* Runs the case's problem and returns its outcomes, allocated; right integers read as 0. Returns
 * NULL if the back end fails, and refuses it if it leaves an output unwritten or gets an integer
 * wrong. */
outcome *run_workload(const backend *b, const test_case *c, const workload *w);

/* The same for a shape that the back end may decline, which it is then left to say in *declined. */
outcome *try_workload(const backend *b, const test_case *c, const workload *w, bool *declined);

double magnitude_of(const workload *w, const outcome *outcomes, int64_t output);

#define INPUT_TEXT_SIZE 256

/* The inputs behind one output, as in "output 3 of 64, whose terms are 1, -2, 4". */
const char *describe_input(const workload *w, int64_t output, char text[INPUT_TEXT_SIZE]);

#endif
