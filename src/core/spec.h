/* Validating a query, and filling in its defaults. */
#ifndef TOLCAL_SPEC_H
#define TOLCAL_SPEC_H

#include "core/words.h"

#define DEFAULT_FALSE_ALARM 1e-6

/* Checks each field on its own. */
tolcal_status tolcal_check_ranges(const tolcal_spec *spec, char *message);

/* Fills every default but the profile, or explains in `message` what is wrong. */
tolcal_status tolcal_resolve_spec(tolcal_spec *spec, char *message);

/* The coarser of a resolved spec's two input types, which decides how they are multiplied. */
tolcal_dtype tolcal_deciding_dtype(const tolcal_spec *spec);

static inline double term_scale(const tolcal_spec *spec)
{
    return spec->op == TOLCAL_DOT ? spec->scale * spec->scale_b : spec->scale;
}

/* The name under which a profile holds the spec's op. */
static inline const char *spec_op_name(const tolcal_spec *spec)
{
    return op_or_own_name(spec->op, spec->own_op);
}

static inline bool has_range(const tolcal_spec *spec)
{
    return spec->low != 0 || spec->high != 0;
}

/* How many of n terms a tensor core adds up before its sum moves on to f32. */
static inline double terms_in_core(const tolcal_spec *spec, double n)
{
    return spec->promote_every ? fmin(n, (double)spec->promote_every) : n;
}

/* The chance of a false alarm at one output. */
static inline double output_probability(const tolcal_spec *spec)
{
    return spec->false_alarm / (double)spec->outputs;
}

/* Whether atol and rtol come from somewhere other than the calibrated model. */
static inline bool is_set_by_hand(const tolcal_spec *spec)
{
    return spec->atol.is_set || spec->rtol.is_set || spec->rule != TOLCAL_CALIBRATED;
}

#endif
