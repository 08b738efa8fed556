/* The scoreboard: correct and broken kernels, judged by tolcal and by other projects' rules. */
#ifndef TOLCAL_SCORE_H
#define TOLCAL_SCORE_H

#include "support/sums.h"

/* One set of inputs. A sum or mean has one column, and no b. */
typedef struct {
    tolcal_op op;
    tolcal_dtype dtype;
    const char *data;
    int64_t rows, n, columns;
    const float *a, *b;
    const double *exact;
    const double *magnitudes; /* the sum of each output's terms' magnitudes */
    double framework_error;   /* the largest of a pairwise kernel in the same types */
} score_problem;

typedef struct {
    const char *name;
    summation *sum;
    tolcal_order order; /* what its author would declare; 0 is the default */
    enum {
        SOUND,
        DROPS_TERM,
        DROPS_TAIL,
        ONE_BAD_OUTPUT,
        DIVISOR_OFF,
        NARROW,
        TRUNCATES,
        ZEROS
    } fault;
} score_kernel;

typedef struct {
    const char *name;
    bool (*passes)(const score_problem *p, const score_kernel *k, const float *out);
} score_rule;

/* score_cases.c */
extern const score_kernel score_kernels[];
extern const int score_kernel_count, score_problem_count;

/* False if the results would overflow the type. */
bool make_problem(int number, score_problem *p);

/* NULL if the kernel does not apply. `dtype` is what the results are rounded to. */
float *run_kernel(const score_problem *p, const score_kernel *k, tolcal_dtype dtype);

/* score_rules.c; tolcal's come first. */
#define SCORE_RULES 8
#define OWN_RULES 2
extern const score_rule score_rules[SCORE_RULES];

bool all_close(const score_problem *p, const float *out, double atol, double rtol);
double largest_error(const score_problem *p, const float *out);

#endif
