/* Words and numbers as people type them, in flags and in cells. Each function reports its own
 * failure, naming the place and `what` was wanted. None depends on the locale. */
#ifndef TOLCAL_PARSE_H
#define TOLCAL_PARSE_H

#include "io/diag.h"

#define DIGITS "0123456789"

bool parse_word(const place *at, const word_set *set, const char *text, int *value);

/* One of tolcal's ops; or any other name, which gives TOLCAL_OWN_OP and sets *own_op. */
bool parse_op(const place *at, const char *text, tolcal_op *op, const char **own_op);

/* A decimal point or a decimal comma; also inf and nan. Silent, for trying a cell out. */
bool read_real(const char *text, double *value);

/* Whether "1,234" or "1.234" could as well be grouped thousands. */
bool looks_grouped(const char *text, char mark);

/* Finite. */
bool parse_real(const place *at, const char *what, const char *text, double *value);

/* 4096, 2^12, 1e6 or 1,000,000. */
bool parse_count(const place *at, const char *what, const char *text, int64_t lowest,
                 int64_t highest, int64_t *value);

/* Copies the next item of a list separated by any of `separators`, and moves *list past it. An
 * overlong item is cut and ends in "...", so that it parses as nothing. */
#define ITEM_SIZE 64
bool next_item(const char **list, const char *separators, char item[ITEM_SIZE]);

#endif
