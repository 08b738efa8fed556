/* What the library's entry points share. */
#ifndef TOLCAL_LIBRARY_H
#define TOLCAL_LIBRARY_H

#include "core/model.h"

/* Copies a caller's struct, which may be older or newer than ours, or NULL. Fields that it lacks
 * are zeroed. Fields that we lack must be zero. */
tolcal_status tolcal_adopt(void *own, size_t own_size, const void *callers, size_t callers_size,
                           const char *what, char *message);

/* The other way: fills a caller's struct from ours, with zeros in any fields that we lack. */
void tolcal_hand_back(void *callers, size_t callers_size, const void *own, size_t own_size);

/* tolcal_adopt() for a spec, whose profile is then set. */
tolcal_status tolcal_adopt_spec(tolcal_spec *own, const tolcal_spec *callers, size_t size,
                                char *message);

static inline bool is_strict(const tolcal_options *options)
{
    return options->strict || !options->lenient;
}

/* Supplies the curves that another profile lacks. */
const tolcal_profile *tolcal_fallback(void);

#endif
