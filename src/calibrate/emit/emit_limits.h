/* The part of a C header that PREFIX_find() answers from. */
#ifndef TOLCAL_EMIT_LIMITS_H
#define TOLCAL_EMIT_LIMITS_H

#include "calibrate/emit/emit.h"
#include "io/file.h"

/* limits.h.in and find.h.in, as the build embedded them. What the first declares is permanent,
 * since two headers made by different releases may meet in one file. */
extern const file_view shared_limits, find_functions;

void write_limits(FILE *out, const emission *e);

#endif
