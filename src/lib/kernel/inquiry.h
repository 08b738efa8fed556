/* Judging a kernel on one set of inputs.
 *
 *   calls.c    the run on those inputs, and a second call; most right kernels end here
 *   nudged.c   nudged runs, until each output's verdict is clear
 *   appeal.c   second looks at an error that may be a rounding after all
 *   inquiry.c  those in order, and last, whether a failure is the kernel's fault */
#ifndef TOLCAL_INQUIRY_H
#define TOLCAL_INQUIRY_H

#include "lib/kernel/examined.h"

/* Sets each output's outcome. `has_reference` says that the front end's last run was the reference
 * on these inputs. Returns TOLCAL_MISMATCH if the kernel refuses them. */
tolcal_status tolcal_inquire(inquiry *q, bool has_reference);

#endif
