/* The Python process behind a framework back end. */
#ifndef TOLCAL_CHILD_H
#define TOLCAL_CHILD_H

#include <sys/types.h>

#include "backend/reply.h"

typedef struct {
    const char *python; /* $PYTHON, else python3 */
    pid_t id;           /* 0 once it has been waited for */
    FILE *replies;      /* requests go the other way through the same socket */
} child;

/* Runs `python -m tolcal._backend which device`. Its standard output goes to our standard error. If
 * it cannot be run, `error` says why. */
bool start_child(const char *which, int device, child *c, char error[REPLY_TEXT_SIZE]);

/* A child that has gone shows in the next reply. */
void send_to_child(const child *c, const void *bytes, size_t size);

/* Ends it if it still runs, and says how it ended, as in "exited with status 1". */
const char *stop_child(child *c, char how[TOLCAL_MESSAGE_SIZE]);

#endif
