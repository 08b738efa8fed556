/* The CPU's kernels. They run LANES trials side by side, so that every order of addition, however
 * serial, is a plain loop over lanes that the compiler vectorises. lanes_draw.h and lanes_sum.h
 * hold the one source; six small files compile it for each float width and instruction set. */
#ifndef TOLCAL_LANES_H
#define TOLCAL_LANES_H

#include "trials.h"

#define LANES TRIAL_ALIGNMENT
#define TILE ATOMIC_BLOCK /* terms made at a time: three tiles of floats fit a 32 KiB cache */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared here */
#define EACH_LANE(lane) _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)

typedef struct {
    void (*run)(const trial_range *range);
    /* Values from `index` on, of the trials from `trial` on; both are multiples of 16. */
    void (*draw)(const stream *s, int64_t trial, int64_t index, int count, double tile[][LANES]);
} lane_kernels;

/* _f32 serves accumulators up to f32. The _avx2 ones need AVX2, FMA and F16C, and the _avx512 ones
 * AVX-512 F, VL, DQ and BW as well. */
extern const lane_kernels lanes_f32, lanes_f64, lanes_f32_avx2, lanes_f64_avx2, lanes_f32_avx512,
    lanes_f64_avx512;

/* The i-th that this CPU can run, from the fastest on; NULL past the last. All give the same bits.
 */
const lane_kernels *lanes_at(int i, tolcal_dtype acc);

static inline const lane_kernels *lanes_for(tolcal_dtype acc)
{
    return lanes_at(0, acc);
}

#endif
