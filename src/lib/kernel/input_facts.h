/* What the variants need to know of one input. */
#ifndef TOLCAL_INPUT_FACTS_H
#define TOLCAL_INPUT_FACTS_H

#include "lib/kernel/inputs.h"

typedef struct {
    bool is_varied; /* it holds floats that may be changed */
    bool is_indices;
    bool has_equal_halves;       /* in each row, as RoPE's tables have. A kernel may read either. */
    double deviation, low, high; /* of its finite values */
    int rank;
    int64_t count, width;
    const number_format *format;
} input_facts;

input_facts tolcal_facts_of(const tolcal_runs *runs, const input_set *given, size_t i);

#endif
