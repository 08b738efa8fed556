/* How the tools (never the library) report trouble and get memory. */
#ifndef TOLCAL_DIAG_H
#define TOLCAL_DIAG_H

#include <stdlib.h>

#include "core/words.h"

enum { EXIT_FINE, EXIT_DIFFERENT, EXIT_TROUBLE };

/* Where a value came from: a line of a file, or (line 0) a flag. */
typedef struct {
    const char *name;
    int64_t line;
} place;

/* Prints "tolcal: place: ..." to stderr. `at` may be NULL. */
TOLCAL_PRINTF(2, 3) void note_at(const place *at, const char *format, ...);

#define note(...) note_at(NULL, __VA_ARGS__)
#define fail(...) (note_at(NULL, __VA_ARGS__), false)
#define fail_at(at, ...) (note_at(at, __VA_ARGS__), false)

/* The memory, unless it is NULL: running out ends the program with EXIT_TROUBLE. */
void *or_exit(void *memory);

/* Zeroed memory. */
void *allocate(int64_t count, size_t size);

/* The array, with room for one more than `count` items; the new one is zeroed. */
void *with_room(void *items, int64_t count, size_t size);

/* Adds a zeroed item to a struct of {items, count}, and points to it. */
#define APPEND(list)                                                                 \
    ((list)->items = with_room((list)->items, (list)->count, sizeof *(list)->items), \
     &(list)->items[(list)->count++])

/* An allocated string. */
TOLCAL_PRINTF(1, 2) char *text_of(const char *format, ...);

/* A copy that lasts until the program ends, and that equal texts share. */
const char *interned(const char *text);

/* A bar on stderr, if that is a terminal. A fraction of 1 or more erases it. */
void show_progress(const char *doing, double fraction);

double seconds_now(void);

#endif
