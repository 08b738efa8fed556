/* What is kept of a function's errors: the largest for each sign and exponent of the argument, so
 * that any range can be answered and one bad range spoils no other. These add exactly, as tallies
 * do. */
#ifndef TOLCAL_BINADES_H
#define TOLCAL_BINADES_H

#include "io/diag.h"

/* A binade's index is the top nine bits of its arguments as f32: the sign, and the exponent. */
#define BINADES 512
#define FRACTION_BITS 23
#define NEGATIVE_BINADES 256 /* the index of the first */

/* The least and the greatest of some arguments in one binade, by their bits as f32. */
typedef struct {
    bool is_any;
    uint32_t first, last;
} extent;

/* An argument counts among the errors, the flushed or the faults, and in no other of them. */
typedef struct {
    double ulps, absolute; /* the largest error in ulps of f32, and the largest as it stands */
    double flushed;        /* the largest error of a result or an argument that was flushed */
    extent faults;         /* the results that are nonsense */

    /* A fault may set in by degrees, as where exp clamps its argument. These tell the errors on the
     * way to it from those of the rest of the binade. */
    extent coarse;        /* the errors over ORDINARY_ULPS */
    double ordinary_ulps; /* the largest of the others */
} binade_errors;

/* What a function does apart from its errors. Tables hold these bits, so they never change. */
enum {
    FLUSHES_RESULTS = 1 << 0,
    FLUSHES_ARGUMENTS = 1 << 1,
    WRONG_FOR_NAN = 1 << 2,
    WRONG_FOR_INFINITY = 1 << 3,
    WRONG_AT_POLE = 1 << 4,        /* as for log(0) */
    WRONG_OUTSIDE_DOMAIN = 1 << 5, /* as for log(-1) */
    ALL_ODDITIES = (1 << 6) - 1
};

typedef struct {
    binade_errors binades[BINADES];
    float max_ulps; /* in the arguments' own type, with the result's rounding */
    uint32_t at;    /* the least such argument's bits, as f32 */
    unsigned oddities;
} function_tally;

static inline int binade_of(uint32_t bits)
{
    return (int)(bits >> FRACTION_BITS);
}

/* Not that of the infinities and NaN. */
static inline bool is_finite_binade(int index)
{
    return index % NEGATIVE_BINADES != NEGATIVE_BINADES - 1;
}

void extend(extent *e, uint32_t first, uint32_t last);
void add_worst(function_tally *t, float ulps, uint32_t at);

/* Errors are rounded up on the way, to the few digits that a table keeps. */
void merge_binade(binade_errors *into, const binade_errors *from);
void merge_function_tallies(function_tally *into, const function_tally *from);

/* As one cell of a table; docs/formats.md describes it. */
void write_function_tally(FILE *out, const function_tally *t);
bool read_function_tally(const place *at, const char *cell, function_tally *t);

#endif
