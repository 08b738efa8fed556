/* The CPU's kernels in float, compiled for AVX-512. */
typedef float real;
#define LANES_AVX2
#define LANES_AVX512

#include "lanes_sum.h"

const lane_kernels lanes_f32_avx512 = {run_trials, draw_doubles};
