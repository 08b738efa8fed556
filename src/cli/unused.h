/* Flags that a comparison takes, but has no use for. */
#ifndef TOLCAL_UNUSED_H
#define TOLCAL_UNUSED_H

#include "cli/compare_files.h"

/* What a comparison has, that some flag is for. */
enum {
    HAS_TERMS = 1 << 0, /* it is a reduction, of one op */
    HAS_ROUNDED_SUM = 1 << 1,
    HAS_PRODUCT = 1 << 2, /* it is one dot */
    HAS_SCALE = 1 << 3,
    HAS_INPUT = 1 << 4,
    HAS_INPUT_B = 1 << 5,
    HAS_INPUT_C = 1 << 6,
    HAS_EPS = 1 << 7,
    HAS_REFERENCE = 1 << 8,
    HAS_SCORES = 1 << 9,
    HAS_WINDOWS = 1 << 10,
    HAS_RANGE = 1 << 11, /* it is one function */
};

/* Names each on stderr. They are no error, since a script may pass one set of flags to every op. */
void warn_of_unused(const arguments *args, const tolcal_spec *spec, const compare_files *files,
                    unsigned has);

#endif
