/* A case: one kernel, on one kind of input, at one size. */
#ifndef TOLCAL_CASE_H
#define TOLCAL_CASE_H

#include "backend/backend.h"
#include "core/arithmetic.h"
#include "data.h"

typedef struct {
    spelling word;
    tolcal_form form;
    bool transpose_a, transpose_b;
    bool strided;      /* every second element */
    int rows, columns; /* the outputs of one problem; 0 where rows are independent */
} layout_info;

enum { LAYOUT_ROWS, LAYOUT_COLUMNS = 12 };
extern const layout_info layout_table[];
extern const word_set layout_words;

/* A matrix times a vector, or a vector times a matrix. */
static inline bool has_vector(const layout_info *layout)
{
    return layout->form == TOLCAL_DENSE && (layout->rows == 1 || layout->columns == 1);
}

#define KERNEL_NAME_SIZE 32
#define CASE_TEXT_SIZE 160
#define SWEEP_CHUNK (1 << 16) /* arguments of a function in one problem */

/* What a fused op's outputs are like, and so the unit of their errors; see core/fused.h. */
typedef struct {
    double rms, rms_power; /* their RMS at size n is about rms * n^rms_power */
    double weight;         /* an error is taken over |y| + weight * that RMS */
    int64_t row_length;    /* the outputs in one trial; 0 for n */
} output_scale;

typedef struct {
    tolcal_op op;
    tolcal_dtype dtype, acc;
    tolcal_order order;
    tolcal_unit unit;
    int data, layout;
    char kernel[KERNEL_NAME_SIZE];
    int64_t n, trials;
    tolcal_dtype dtype_b; /* 0, unless the back end cannot multiply two operands of dtype */
    arithmetic found;     /* unprobed for tolcal's own kernels, whose arithmetic is known */
    const char *own_op;   /* the name of an own op */
    const char *refusal;  /* why the op has no table in this type, or NULL */

    /* Of a fused op. */
    output_scale outputs;
    const char *inputs; /* in words */

    /* These are not stored. */
    double epsilon;           /* what a norm adds to the variance */
    int64_t rows_per_call;    /* the trials in one call of a fused op */
    int64_t terms;            /* the plan's cap on n * trials, or 0 */
    tolcal_order asked_order; /* what a plug-in is asked for, if its kernel's order is looser */
    bool is_optional;         /* nobody named it, so it is dropped in silence if it cannot run */
} test_case;

static inline const char *case_op_name(const test_case *c)
{
    return op_or_own_name(c->op, c->own_op);
}

typedef struct {
    test_case *items;
    int64_t count;
} case_list;

/* Sorts so that cases with the same inputs are neighbours. Ignores trials. */
int compare_cases(const test_case *x, const test_case *y);
bool share_inputs(const test_case *x, const test_case *y);

/* Whether they are of one op in one type, which is what a refusal covers. */
bool share_op_and_type(const test_case *x, const test_case *y);

/* The problem as a back end's kernel() sees it: no sizes, no arrays. */
tolcal_problem problem_of(const test_case *c);

/* A run's digest is that of each of its cases in turn, starting from DIGEST_START. */
uint32_t digest_case(uint32_t digest, const test_case *c);

/* Whether the back end draws this case's inputs itself. */
bool is_generated(const backend *b, const test_case *c);

/* Ranges of trials start at multiples of this. */
int64_t trial_granule(const test_case *c);

/* Why the case cannot be measured on that back end, or NULL if it can. */
const char *case_obstacle(const backend *b, const test_case *c);

/* Adds the case once for each kernel that the back end has for it. */
void add_kernels(const backend *b, const test_case *c, case_list *list);

/* The words, without kernel, n or trials. */
const char *describe_case(const test_case *c, char text[CASE_TEXT_SIZE]);

#endif
