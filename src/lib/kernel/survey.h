/* One look at one output of one run, with no memory of other runs. */
#ifndef TOLCAL_RUN_SURVEY_H
#define TOLCAL_RUN_SURVEY_H

#include "core/words.h"
#include "lib/view.h"

#define LARGEST_MEASURED 1e140 /* beyond it, sums of squares would overflow */
#define SHOWN_VALUES 3

/* `plain` has no data if the reference was not run in its own types. */
typedef struct {
    view actual, exact, plain;
} run_views;

typedef struct {
    double actual, exact;
    double plain; /* rounded as the output is; the exact value so rounded, if there is no other */
} element_values;

typedef struct {
    int count;
    double actual[CHUNK], exact[CHUNK], plain[CHUNK];
} run_chunk;

/* Up to CHUNK elements from `first` on, and before `end`. */
void tolcal_read_run(const run_views *run, int64_t first, int64_t end, run_chunk *chunk);

typedef struct {
    int64_t index;
    double actual, exact;
} shown_value;

/* The NaNs, infinities and integers that are not the reference's. */
typedef struct {
    int64_t count;
    int64_t shared; /* of those, the ones that the reference has too, in its own types */
    int run;
    shown_value first[SHOWN_VALUES];
    float *marks; /* if not NULL, each one's is set to 1 */
} mismatches;

static inline void note_mismatch(mismatches *m, int run, int64_t index, const element_values *x)
{
    if (m->count && run != m->run)
        return;
    if (m->count < SHOWN_VALUES)
        m->first[m->count] = (shown_value){index, x->actual, x->exact};
    if (m->marks)
        m->marks[index] = 1;
    m->run = run;
    m->count++;
    m->shared +=
        isfinite(x->exact) && (x->actual == x->plain || (isnan(x->actual) && isnan(x->plain)));
}

static inline bool is_measurable(const number_format *f, double exact)
{
    return fabs(exact) <= smaller(f->max, LARGEST_MEASURED);
}

/* For a value that is not measurable, or that stands for an integer. */
bool tolcal_is_odd_mismatch(const number_format *f, const element_values *x, bool is_nudged);

/* Whether no noise could explain the kernel's value, of the float type `f`. NaN matches NaN. */
static inline bool is_mismatch(const number_format *f, const number_format *exact_format,
                               const element_values *x, bool is_nudged)
{
    const bool is_ordinary = is_measurable(f, x->exact) && fabs(x->actual) <= LARGEST_MEASURED &&
                             exact_format->kind == NUMBER_FLOAT;
    return !is_ordinary && tolcal_is_odd_mismatch(f, x, is_nudged);
}

typedef struct {
    int64_t count;     /* of all elements */
    int64_t nans;      /* among the exact values */
    int64_t overflows; /* exact values that are infinite, or past the output's range */
    int64_t unfinite;  /* the kernel's NaNs and infinities */
    mismatches mismatch;
    shown_value first_nan; /* where both sides have one; its index is -1 if they do nowhere */
    uint64_t digest;       /* of the kernel's values */

    /* RMS sizes, over the elements that are measurable. */
    double values, errors;
    double rounding;   /* the error that rounding the output alone would leave */
    double reference;  /* the error of the reference in its own types */
    double from_plain; /* the kernel's distance from that */

    /* The errors beyond the output's own rounding, relative to the values. Each is the worst of the
     * whole array, the rows and the elements, after the room that lines and elements are given. */
    double excess;       /* a small row is held to its own values */
    double large_excess; /* no row counts as smaller than the RMS of the array */
    shown_value worst;   /* the element with the largest error, for its value and its row */
} survey;

/* Equal for equal values, and for no others but by chance. */
uint64_t tolcal_digest(const view *v);

/* Errors of up to `slack` count as none. `marks` is for the mismatches. */
survey tolcal_survey(const run_views *run, double slack, float *marks);

#endif
