/* Finding the arithmetic of one kernel of a plan, at the plan's shapes. */
#ifndef TOLCAL_MEASURE_ARITHMETIC_H
#define TOLCAL_MEASURE_ARITHMETIC_H

#include "calibrate/probe/probe.h"

/* The cases are all those of one sum, product or binary op. Sets the arithmetic of each. False if
 * the back end fails, or the kernel is refused. */
bool find_arithmetic(const backend *b, test_case *const *cases, int64_t count);

/* Refuses a kernel whose probe has found a fault, and returns false. */
bool refuse_fault(const backend *b, test_case c, const probe_result *result);

#endif
