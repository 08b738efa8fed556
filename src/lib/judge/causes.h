/* Naming the cause of a computation's errors. */
#ifndef TOLCAL_CAUSES_H
#define TOLCAL_CAUSES_H

#include "lib/judge/reruns.h"

/* Adds hints to the report on one output. It leaves the computation ready for more trials. */
void tolcal_diagnose_reruns(experiment *e, size_t output, const subject *judged, full_report *r);

#endif
