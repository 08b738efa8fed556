/* Finding and opening a back end: cpu, cuda, a framework, or a user's plug-in. */
#ifndef TOLCAL_BACKEND_LOADER_H
#define TOLCAL_BACKEND_LOADER_H

#include "backend/framework.h"

#define ORIGIN_TEXT 128
#define UNWRITTEN                                                                  \
    0xff /* repeated, a NaN in every float format, and not one that hardware makes \
          */

typedef struct {
    const tolcal_backend *calls;
    char name[ORIGIN_TEXT], device[ORIGIN_TEXT], versions[ORIGIN_TEXT];
    char error[2 * TOLCAL_MESSAGE_SIZE]; /* why it did not open; for auto, why it is not cuda */
} backend;

extern const tolcal_backend cpu_backend;

/* A framework has one way to compute each op, whatever order and unit a case declares. */
static inline bool is_framework(const backend *b)
{
    return b->calls == &framework_backend;
}

/* Ours, as opposed to the CPU back end or a plug-in. */
static inline bool is_gpu(const backend *b)
{
    return b->calls->generator && b->calls != &cpu_backend;
}

/* `which` is auto, cpu, cuda, a framework or a shared object's path. */
bool open_backend(const char *which, int device, backend *b);
void close_backend(backend *b);

/* As tolcal_backend.kernel. */
const char *backend_kernel(const backend *b, const tolcal_problem *problem, int i);

/* Serialises the calls that need it. Reports a failure, and returns false. */
bool backend_compute(const backend *b, const tolcal_problem *problem);

/* The same for a shape that no plan has named, which a kernel is free to decline with an error. */
call_outcome backend_try(const backend *b, const tolcal_problem *problem);

#endif
