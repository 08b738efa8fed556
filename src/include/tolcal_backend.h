/* The plug-in interface: calibrate your own kernel or device.
 *
 * Build a shared object that exports tolcal_backend_v1(), and pass it as `--backend ./FILE.so`.
 * tolcal makes the inputs and the reference; the plug-in only computes. Calls never overlap,
 * though they may come from different threads. examples/plugin_minimal.c is a whole plug-in.
 *
 * SPDX-License-Identifier: MIT */
#ifndef TOLCAL_BACKEND_H
#define TOLCAL_BACKEND_H

#include <tolcal.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Element (h, i, j) is data[h * batch_stride + i * row_stride + j * column_stride]. */
typedef struct tolcal_operand {
    const void *data;
    int64_t batch_stride, row_stride, column_stride;
} tolcal_operand;

typedef enum tolcal_form {
    TOLCAL_ROWS,  /* out[i] = sum of a[i][j], or of a[i][j] * b[i][j], over j < n; a pointwise op
                     has n = 1. The terms of a row are contiguous. For softmax, layernorm and
                     rmsnorm, columns = n, and out[i][j] is that op of the row a[i]. */
    TOLCAL_DENSE, /* out = alpha * a @ b + beta * c, with a rows x n and b n x columns */
    TOLCAL_CSR,   /* the same for a sparse a: a.data holds its `entries` values */
    TOLCAL_COO
} tolcal_form;

/* Later releases may add fields at the end, whose zero keeps today's meaning. A plug-in is given
 * batch = 1, alpha = 1, beta = 0, split_k = 1 and dtype_b = dtype, except by `tolcal verify`. */
typedef struct tolcal_problem {
    tolcal_op op;
    tolcal_dtype dtype, dtype_b; /* of a and b, in their real storage: f16 takes two bytes */
    tolcal_dtype acc;            /* of c and out: results are not rounded any further */
    tolcal_order order;
    tolcal_unit unit;
    tolcal_form form;
    tolcal_dtype partial; /* the type of the split_k partial sums */
    const char *kernel;   /* a name that kernel() gave */
    int64_t batch, rows, columns, n, split_k;
    tolcal_operand a, b, c; /* c is read only if beta is not 0 */
    double alpha, beta;
    int64_t entries;
    const int64_t *row_index;    /* CSR: rows + 1 offsets. COO: each entry's row */
    const int64_t *column_index; /* each entry's column; in COO, repeats add up */
    void *out;                   /* batch x rows x columns, contiguous */
} tolcal_problem;

/* Errors are strings that stay valid until the next call. NULL is success. */
typedef struct tolcal_backend {
    const char *name;

    /* The name of your i-th kernel for such a problem, from i = 0; NULL if there is none. Only the
     * enums of the problem are set. Each kernel is measured, and the worst counts. */
    const char *(*kernel)(const tolcal_problem *problem, int i);

    /* It is also tried at odd shapes beside the plan's, and on a longer sum. There it may return an
     * error, but not a wrong result. */
    const char *(*compute)(const tolcal_problem *problem);

    /* Optional. Selects a device, counted from 0, and names it and its driver or library; each
     * string has room for `size` bytes. Fails for a device that does not exist. */
    const char *(*open)(int device, char *name, char *versions, size_t size);
    void (*close)(void);

    const struct tolcal_generator *generator; /* NULL; tolcal's own back ends make their inputs */
} tolcal_backend;

TOLCAL_API const tolcal_backend *tolcal_backend_v1(void);

#ifdef __cplusplus
}
#endif

#endif
