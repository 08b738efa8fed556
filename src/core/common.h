/* Small things that every part of the tree uses. */
#ifndef TOLCAL_COMMON_H
#define TOLCAL_COMMON_H

/* The library is built with NDEBUG, since it must never end its caller, unless ASSERT=1 or
 * SANITIZE=1. */
#include <assert.h>
#include <string.h>

#include "tolcal.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* For arithmetic that the CPU and the GPU compile from the same source. */
#ifdef __CUDACC__
#define HOST_DEVICE static __host__ __device__ __forceinline__
#else
#define HOST_DEVICE static inline __attribute__((always_inline))
#endif

/* Compiles a loop again for AVX2 and for AVX-512, and lets the loader choose. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

#define PI 3.14159265358979323846
#define LARGEST_FACTOR 1e100 /* so that products of scales and sizes stay finite in double */
#define MAX_TERMS (INT64_C(1) << 40)

HOST_DEVICE int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

HOST_DEVICE int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Unlike fmin() and fmax() these are one instruction. If either operand is NaN, they give b. */
HOST_DEVICE double smaller(double a, double b)
{
    return a < b ? a : b;
}

HOST_DEVICE double larger(double a, double b)
{
    return a > b ? a : b;
}

/* For qsort(). */
static inline int compare_doubles(const void *x, const void *y)
{
    const double a = *(const double *)x;
    const double b = *(const double *)y;
    return (a > b) - (a < b);
}

HOST_DEVICE int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

HOST_DEVICE uint32_t float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

HOST_DEVICE float float_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

HOST_DEVICE uint64_t double_bits(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

HOST_DEVICE double double_from_bits(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Fills a message of TOLCAL_MESSAGE_SIZE, and gives TOLCAL_INVALID. */
#define invalid(message, ...) \
    (snprintf(message, TOLCAL_MESSAGE_SIZE, __VA_ARGS__), (tolcal_status)TOLCAL_INVALID)

#endif
