/* A correctly solved problem, and the families of faults that spoil one. */
#ifndef TOLCAL_CAUSE_PROBLEM_H
#define TOLCAL_CAUSE_PROBLEM_H

#include "cases.h"
#include "support/sums.h"

typedef enum { RANDN, UNIFORM, SHIFTED, SMALL, CONSTANT, WIDE, SQUARES } data_kind;

/* Sets of ops, types and data, with a bit for each. */
enum {
    SUMS = 1 << TOLCAL_SUM,
    MEANS = 1 << TOLCAL_MEAN,
    DOTS = 1 << TOLCAL_DOT,
    EXPS = 1 << TOLCAL_EXP,
    TANHS = 1 << TOLCAL_TANH,
    REDUCTIONS = SUMS | MEANS | DOTS,
    POINTWISE = 1 << TOLCAL_ADD | 1 << TOLCAL_MUL | EXPS | TANHS,

    IN_F32 = 1 << TOLCAL_F32,
    IN_F16 = 1 << TOLCAL_F16,
    IN_BF16 = 1 << TOLCAL_BF16,
    IN_16_BITS = IN_F16 | IN_BF16,
    IN_ANY = IN_F32 | IN_16_BITS,

    USUAL = 1 << RANDN | 1 << UNIFORM | 1 << SHIFTED | 1 << SMALL
};

typedef struct {
    random_source random;
    tolcal_spec spec;
    data_kind data;
    tolcal_dtype narrow; /* the 16-bit type that a fault uses: the inputs' own, if they have one */
    int64_t rows, n, columns, outputs;
    float *a;         /* rows x n; a pointwise op has n = 1 */
    float *b;         /* a dot's columns, columns x n; a pointwise op's second operand; or NULL */
    summation *sum;   /* one that is correct for the declared order */
    double *exact;    /* the reference */
    float *reference; /* replaces exact, unless it is NULL */
    float *result;    /* the kernel's outputs, before the final cast */
    char detail[40];  /* the fault's parameters, for the case's name */
} problem;

typedef struct {
    const char *name;
    known_cause cause;
    int count;
    void (*spoil)(problem *p);
    int ops, dtypes, data; /* the sets that its cases are drawn from */
    int min_n;
} family;

/* Each list ends with a family of no name, and its counts add up to the number here. */
enum { EXPLAINED_CASES = 300, BUG_CASES = 200 };
extern const family explained_families[], bug_families[];

/* Draws one of the family's problems, and solves it correctly. */
void draw_problem(const family *f, int number, problem *p);
const char *data_name(data_kind data);

int64_t draw_below(problem *p, int64_t limit);
double draw_size(problem *p, double low, double high); /* log-uniform */

/* The factors of output i's terms. column_of() is NULL for a sum or a mean. */
const float *row_of(const problem *p, int64_t i);
const float *column_of(const problem *p, int64_t i);
float term_of(const problem *p, int64_t i, int64_t k);

/* The correct sum of output i's terms from start up to end. */
float sum_between(const problem *p, int64_t i, int64_t start, int64_t end);

/* The output for that sum: a mean divides it by n. */
float finish(const problem *p, float sum);

#endif
