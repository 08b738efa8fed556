/* Choosing the CPU's kernels at run time. */
#include "lanes.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_avx2, has_avx512;

/* Once, because cpuid costs tens of microseconds in a virtual machine. */
__attribute__((constructor)) static void detect(void)
{
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    __builtin_cpu_init();
    has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512bw");
}
#endif

const lane_kernels *lanes_at(int i, tolcal_dtype acc)
{
    const bool is_double = acc == TOLCAL_F64;
#ifdef __x86_64__
    if (has_avx512 && i-- == 0)
        return is_double ? &lanes_f64_avx512 : &lanes_f32_avx512;
    if (has_avx2 && i-- == 0)
        return is_double ? &lanes_f64_avx2 : &lanes_f32_avx2;
#endif
    if (i > 0)
        return NULL;
    return is_double ? &lanes_f64 : &lanes_f32;
}
