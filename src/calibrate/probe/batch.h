/* Chosen inputs for one kernel: each row is an experiment, with one result. */
#ifndef TOLCAL_BATCH_H
#define TOLCAL_BATCH_H

#include "calibrate/store/case.h"

#define PROBE_ROWS 64 /* of a sum or a product: as many as the matrices that are measured have */

typedef struct {
    const backend *backend;
    test_case c;
    int64_t rows;
    double *a, *b; /* rows x c.n each, in values that the type holds */
    double *results;
    bool may_decline;     /* no plan has named this shape */
    call_outcome outcome; /* the worst so far; after any but CALL_DONE, nothing more is run */
} probe_batch;

/* With all inputs zero. A matrix layout puts row i of b in column i, and gives the diagonal. */
probe_batch new_batch(const backend *b, const test_case *c, int64_t rows);
void clear_batch(probe_batch *batch);
void free_batch(probe_batch *batch);

/* A result is NaN if the kernel left it unwritten, or once the back end has failed. */
void run_batch(probe_batch *batch);

static inline bool has_failed(const probe_batch *batch)
{
    return batch->outcome == CALL_FAILED;
}

/* The same bits each time, for a given purpose and index. */
uint64_t probe_random(uint64_t purpose, int64_t index);

#endif
