/* The pure function from a profile and a query to a tolerance. docs/method.md derives it. */
#ifndef TOLCAL_MODEL_H
#define TOLCAL_MODEL_H

#include "core/bound.h"
#include "core/fleet.h"
#include "core/spec.h"

/* By the spec's rule, and with its overrides. */
error_bound tolcal_model_at(const error_model *model, int64_t n);

/* `scale` is the terms' RMS. */
void tolcal_model_tolerance(const error_model *model, int64_t n, double scale,
                            tolcal_tolerance *tolerance);

/* From tolcal_model_init() on, for a single answer. */
tolcal_status tolcal_answer(const tolcal_spec *spec, const tolcal_profile *fallback,
                            tolcal_tolerance *tolerance);

#endif
