/* A kernel's report: its figures, its JSON and its lifetime. */
#ifndef TOLCAL_KERNEL_REPORT_H
#define TOLCAL_KERNEL_REPORT_H

#include "lib/kernel/search.h"

/* These set *report, if that is wanted, as tolcal_check_kernel() does, and return its status. */
tolcal_status tolcal_report_search(const search *s, tolcal_kernel_report **report);
tolcal_status tolcal_report_kernel_error(tolcal_status status, const char *message,
                                         const tolcal_options *options,
                                         tolcal_kernel_report **report);

/* Gives a report the first check's, which it then owns. */
void tolcal_attach_first_check(tolcal_kernel_report *report, tolcal_report *first);

#endif
