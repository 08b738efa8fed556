/* What the library's entry points share. */
#ifndef TOLCAL_LIBRARY_H
#define TOLCAL_LIBRARY_H

#include "core/model.h"

/* A copy of a caller's struct, or one of zeros if the pointer is NULL. */
#define COPY_OR_DEFAULT(type, callers) ((callers) ? *(callers) : (type){0})

/* The same for a spec, whose profile is then set. */
tolcal_status tolcal_adopt_spec(tolcal_spec *own, const tolcal_spec *callers, char *message);

static inline bool is_strict(const tolcal_options *options)
{
    return options->strict || !options->lenient;
}

/* Supplies the curves that another profile lacks. */
const tolcal_profile *tolcal_fallback(void);

#endif
