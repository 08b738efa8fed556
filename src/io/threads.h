/* OpenMP's number of threads. Apple's compiler may have no OpenMP, and there is then one. */
#ifndef TOLCAL_THREADS_H
#define TOLCAL_THREADS_H

#ifdef _OPENMP
#include <omp.h>

static inline int thread_count(void)
{
    return omp_get_max_threads();
}

static inline void set_thread_count(int count)
{
    omp_set_num_threads(count);
}
#else
static inline int thread_count(void)
{
    return 1;
}

static inline void set_thread_count(int count)
{
    (void)count;
}
#endif

#endif
