/* torch:DEVICE, jax:PLATFORM and python:FILE.py, which a child process computes. */
#ifndef TOLCAL_FRAMEWORK_H
#define TOLCAL_FRAMEWORK_H

#include "backend/exchange.h"
#include "tolcal_backend.h"

typedef enum {
    CALL_DONE,
    CALL_DECLINED, /* only where the caller allows that */
    CALL_FAILED    /* and that was reported */
} call_outcome;

/* What the child calls a sum down the columns of a matrix. No own op can have this name. */
#define COLUMN_SUM "column-sum"

extern const tolcal_backend framework_backend;

/* Whether a back end's name is one of those. */
bool names_framework(const char *which);

/* The FILE.py of such a name, or NULL. */
const char *framework_file(const char *which);

/* Says which of them framework_backend is to open next. One is open at a time. */
void choose_framework(const char *which);

/* Whether the device has that op in that type. After a failure the answer is yes, so that whoever
 * goes on to compute it fails too. */
bool framework_has(const char *op, tolcal_dtype dtype);

/* In place of framework_backend.compute. */
call_outcome framework_compute(const tolcal_problem *p, bool may_decline);

/* Contiguous arrays with their strides filled in, which own their data. */
typedef struct {
    tolcal_array items[MOST_ARRAYS];
    int count;
} array_list;

void free_arrays(array_list *list);

/* For the actions that answer with arrays. Any thread may call it. */
call_outcome framework_call(const request *r, array_list *results);

/* An op of a file's OPS. Its types and its sizes are as a plan's cells. */
typedef struct {
    const char *name;
    char dtypes[REPLY_TEXT_SIZE], sizes[REPLY_TEXT_SIZE];
} own_op_entry;

/* The i-th, from 0. CALL_DECLINED past the last. */
call_outcome framework_own_op(int i, own_op_entry *entry);

#endif
