/* Refusing a kernel. Unlike other failures, which end a run, a refusal ends only that op.
 *
 * Whatever finds the fault calls refuse_kernel() and fails as usual. The caller that can go on
 * without the op then asks take_refusal() which kind of failure it was. */
#ifndef TOLCAL_REFUSAL_H
#define TOLCAL_REFUSAL_H

#include "calibrate/store/case.h"

#define REMARK_SIZE 512

/* Says on stderr what is wrong with the case's kernel, and returns false. Any thread may call it;
 * the first reason is the one that is kept. */
TOLCAL_PRINTF(2, 3) bool refuse_kernel(const test_case *c, const char *format, ...);

/* The reason, if a kernel was refused since the last call; else NULL. */
const char *take_refusal(void);

/* After a failure of `c`: marks every case of its op and type as refused. False if the failure was
 * no refusal. */
bool mark_refused(case_list *cases, const test_case *c);

/* A remark as tables hold it, which lasts until the program ends. */
const char *kept_remark(const char *text);

#endif
