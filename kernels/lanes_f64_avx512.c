/* The CPU's kernels in double, compiled for AVX-512. */
typedef double real;
#define LANES_AVX2
#define LANES_AVX512

#include "lanes_sum.h"

const lane_kernels lanes_f64_avx512 = {run_trials, draw_doubles};
