/* A report as the library holds it, and what it is a report of. */
#ifndef TOLCAL_FINDINGS_H
#define TOLCAL_FINDINGS_H

#include "lib/check/scan.h"
#include "lib/text.h"

#define MAX_HINTS 8
#define HINT_SIZE 200

/* A cause that fits the evidence. */
typedef struct {
    uint64_t cause;
    char text[HINT_SIZE];
    bool has_change;
    tolcal_spec change; /* the words under which the check passes */
    double hides;       /* the check's resolution under them */
} hint;

/* What each constant of judge/aggregate_tests.c would have to be for this output to pass. */
typedef struct {
    double rms, mean_bias, without_row_gains;
} needed_margins;

/* The public struct, and what it points to. */
typedef struct full_report {
    tolcal_report public;
    tolcal_spec spec;
    tolcal_tolerance tolerance;
    scan scan;
    hint hints[MAX_HINTS];
    int hint_count;
    bool varies;     /* outputs have tolerances of their own */
    bool propagated; /* through a computation of many ops */
    int reruns;
    bool is_diagnosed;       /* causes were looked for */
    bool is_out_of_budget;   /* before all of them were tried */
    needed_margins margins;  /* by the tests of a fused check's errors together */
    char finding[HINT_SIZE]; /* which line's errors are too large together, if any */
    char *output;
    double *arrays; /* the reference, then the allowances */
    text_buffer text, json;
} full_report;

typedef struct subject subject;

struct subject {
    comparison comparison;
    tolcal_spec spec; /* resolved */
    const tolcal_options *options;
    bool has_sums;
    /* Adds the hints that are particular to this kind of check. May be NULL. */
    void (*diagnose)(const subject *s, full_report *r);
    /* Replaces the tests of the errors as a whole. It returns their warnings, and gives the
     * smallest error that they would catch. May be NULL. */
    uint64_t (*test_whole)(const subject *s, full_report *r, double *resolution);
};

#endif
