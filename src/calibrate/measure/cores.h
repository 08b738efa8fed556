/* Holding a GPU's tensor cores against each model, bit for bit. */
#ifndef TOLCAL_CORES_H
#define TOLCAL_CORES_H

#include "calibrate/store/case.h"

typedef struct {
    uint32_t matching; /* a bit for each unit whose model gave every result */
    char verdict[TOLCAL_MESSAGE_SIZE];
    char details[4 * TOLCAL_MESSAGE_SIZE]; /* a line for each model that did not */
} core_comparison;

/* `c` names a tensor kernel that the back end has for rows. False if the back end fails. */
bool compare_core(const backend *b, const test_case *c, core_comparison *found);

/* Does that for each pair of types that the back end has a kernel for, and counts the kernels that
 * match no model. */
bool print_core_comparisons(FILE *out, const backend *b, int *unmatched);

/* The same for any back end's product, in rows or as a matrix, whose arithmetic has been probed.
 * Sets a bit of `matching` for each unit. */
bool match_known_cores(const backend *b, const test_case *c, uint32_t *matching);

/* How far off a dot product may be on a core that no model describes, over the sum of its terms'
 * magnitudes. The coarsest known core keeps 13 bits; this allows for one that keeps 11. */
static inline double any_core_error(tolcal_dtype acc, int64_t n)
{
    return (double)(n + 2) * fmax(0x1p-11, 2 * unit_roundoff(format_of(acc)));
}

#endif
