/* Testing a profile's promise on cases that it was not fitted to. */
#ifndef TOLCAL_VERIFY_H
#define TOLCAL_VERIFY_H

#include "calibrate/measure/sample.h"
#include "calibrate/store/tally.h"
#include "core/model.h"

typedef struct {
    char what[CASE_TEXT_SIZE];
    double rate; /* promised, for each output */
    int64_t failures;
    tally ratios;   /* of error to allowance */
    tally in_rms;   /* of error to the RMS error that the model expects */
    bool judge_rms; /* there are too few trials for any rate */
} finding;

typedef struct {
    sampler sampler;
    const tolcal_profile *profile, *fallback;
    bool quick;
    int64_t deep_trials;  /* for each case of verify_deep() */
    tolcal_op only;       /* 0 for all ops */
    const char *only_own; /* the name, if that is an own op */
    uint64_t draws;       /* random numbers used so far */
    struct {
        finding *items;
        int64_t count;
    } findings;
} verification;

/* Each adds findings, and returns false on trouble. */
bool verify_rows(verification *v);
bool verify_products(verification *v);
bool verify_patterns(verification *v);
bool verify_functions(verification *v);
bool verify_fused(verification *v);
bool verify_deep(verification *v); /* on a GPU */

/* Prints how far above the directly measured quantiles atol and rtol lie. */
bool print_tightness(FILE *out, verification *v);

/* Prints the findings, and returns how many promises are broken. */
int64_t print_findings(FILE *out, const verification *v);

/* For the parts. */

int64_t random_below(verification *v, int64_t limit);
double random_log_uniform(verification *v, double lowest, double highest);

/* Above `lowest` and below `highest`, and no power of two. */
int64_t random_size(verification *v, int64_t lowest, int64_t highest);

/* Whether the profile itself has the curves for a case, without falling back. */
bool profile_covers(const verification *v, const tolcal_spec *spec, curve_kind kind);

/* Adds the back end's kernels for a case, if the profile covers it. Each has the arithmetic that
 * the profile found, to be held to. */
void add_covered_kernels(const verification *v, const test_case *c, curve_kind kind,
                         case_list *cases);

/* Adds outputs to a finding, given each one's error over its allowance. Changes the ratios. */
void add_ratios(finding *f, double *ratios, int64_t count);

static inline double error_ratio(double error, double allowance)
{
    return error == 0 ? 0 : error / allowance;
}

#endif
