/* Cases that run together on the same inputs, and the blocks in which their results come back. */
#ifndef TOLCAL_GROUP_H
#define TOLCAL_GROUP_H

#include "calibrate/store/case.h"

#define MAX_BLOCK 4096

typedef struct {
    const backend *backend;
    uint64_t seed;
    bool device_reference; /* the device sums the reference too, and the CPU audits a sample */
    bool keeps_subnormals; /* inputs keep them even for a device that flushes them */
    double device_time;    /* seconds in the device's kernels so far */
} sampler;

typedef struct {
    const test_case *cases;
    int count; /* up to MAX_KERNELS; 1 unless the back end generates the inputs */
    data_draw draw;
} case_group;

typedef struct {
    int64_t count; /* up to MAX_BLOCK */
    const double *results[MAX_KERNELS];
    const exact_sum *exact;
} sample_block;

/* Called from several threads at once, in no fixed order. Returns false to stop. */
typedef bool block_reader(void *context, const sample_block *block);

/* A sum is at most its terms' RMS times n, plus what its rarest terms add. The largest of those is
 * exp(3 z) at the generator's limit of z = 6.56, where it is 43,000 RMS; one in 1e9 passes this. */
#define RAREST_TERM 8000

static inline double largest_sum(double scale, int64_t n)
{
    return scale * ((double)n + RAREST_TERM);
}

/* The gain, lowered if need be so that the device's sums do not overflow. */
double gain_that_fits(const test_case *c, double gain);

/* The first cases of a sorted list that can run together. */
case_group group_at(const sampler *s, const test_case *cases, int64_t available, double gain);

/* A range for a generating back end, without its result arrays. */
trial_range range_of(const case_group *group, int64_t first, int64_t count);

/* How many trials of n terms make a thread's share of work. */
int64_t block_size(int64_t n);

/* The unit of a sum's or a dot's curve; see core/curve.h. */
error_unit curve_unit(const case_group *group);

/* One case's errors in that unit, or in ulps for a pointwise op. */
void scaled_errors(const case_group *group, const sample_block *block, int k,
                   double errors[MAX_BLOCK]);

#endif
