/* Requests to a framework's child process, and its replies. src/python/tolcal/_backend/wire.py is
 * the other end. One child is open at a time, and its callers take turns. */
#ifndef TOLCAL_EXCHANGE_H
#define TOLCAL_EXCHANGE_H

#include "backend/reply.h"

typedef enum {
    ACTION_ASK,       /* has the device that op in that type? */
    ACTION_LIST,      /* the n-th own op: its name, its types and its sizes, a line each */
    ACTION_ROWS,      /* compute a problem in rows */
    ACTION_DENSE,     /* or a matrix product */
    ACTION_KERNEL,    /* run a fused op */
    ACTION_REFERENCE, /* run an own op's reference */
    ACTION_DRAW       /* draw an own op's inputs */
} action;

#define MOST_ARRAYS 16

typedef struct {
    action action;
    const char *op;
    tolcal_dtype dtype;
    int64_t n;
    uint64_t seed;
    bool may_decline;             /* an exception is then REPLY_LACKS, and does not end the child */
    const tolcal_array *operands; /* with their strides filled in */
    int operand_count;
} request;

/* Returns NULL, or why the child is of no use. `ready` gets its first reply. */
const char *open_exchange(const char *which, int device, char ready[REPLY_TEXT_SIZE]);
void close_exchange(void);

/* Ends the child at once, so that a wait for it ends too. A signal handler may call this. */
void interrupt_exchange(void);

/* Sends the request, and reads the first reply. */
reply_kind exchange(const request *r, void *values, size_t values_size, char text[REPLY_TEXT_SIZE]);

/* An array that follows a reply of REPLY_ARRAYS. It is contiguous, and its data is to be freed. */
reply_kind receive_array(tolcal_array *array);

/* For a reply that is not the one wanted: stops the child, and says why on stderr, once. */
void abandon_exchange(const request *r, reply_kind kind, const char *text);

#endif
