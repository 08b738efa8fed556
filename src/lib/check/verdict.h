/* From a comparison to a verdict: what a plain check and a graph's output have in common. */
#ifndef TOLCAL_VERDICT_H
#define TOLCAL_VERDICT_H

#include "lib/check/findings.h"

#define FEWEST_FOR_STATISTICS 32

/* Scans, and fills in the report's status, numbers, warnings and hints. */
void tolcal_judge(subject *s, full_report *r);

/* The smallest fraction f for which expected * (1 + f) would fail. */
double tolcal_resolution_of(const scan *s, const comparison *c, bool strict);

/* The warnings that a scan with no failure deserves. */
uint64_t tolcal_oddities(const scan *s, const comparison *c);

/* Whether it has neither a failure nor such a warning. */
static inline bool is_clean(const scan *s, const comparison *c)
{
    return s->failures == 0 && !tolcal_oddities(s, c);
}

/* Adds a hint, unless the report has one of that cause already. */
TOLCAL_PRINTF(4, 5)
void tolcal_add_hint(full_report *r, uint64_t cause, const tolcal_spec *change, const char *format,
                     ...);

#endif
