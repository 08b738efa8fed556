/* Calling a fused op on drawn inputs, and counting its errors. core/fused.h has their unit. */
#ifndef TOLCAL_FUSED_TRIALS_H
#define TOLCAL_FUSED_TRIALS_H

#include "calibrate/fused/ops.h"
#include "calibrate/store/tally.h"

typedef struct {
    uint64_t seed;
    array_list inputs, result;
    int64_t count; /* of outputs */
    double *actual, *exact;
} fused_call;

/* The seed of a run's call number `number` at the case's size. */
uint64_t call_seed(const test_case *c, uint64_t run_seed, int64_t number);

/* Draws the inputs, and runs both the kernel and the reference. Free the call whatever happens. */
call_outcome make_call(const fused_op *op, uint64_t seed, double gain, fused_call *call);
void free_call(fused_call *call);

/* The error of one output, less what rounding it to a 16-bit type and underflow account for.
 * Infinite for a NaN or an infinity that is out of place. */
double output_error(const fused_call *call, const test_case *c, int64_t i);

/* Refuses the kernel, and shows the call's worst output. `fault` says what is wrong. */
bool refuse_call(const fused_call *call, const test_case *c, const char *fault);

/* The outputs in one trial of a case that has been prepared. */
static inline int64_t row_length_of(const test_case *c)
{
    return c->outputs.row_length ? c->outputs.row_length : c->n;
}

static inline double rms_at(const output_scale *s, int64_t n)
{
    return s->rms * pow((double)n, s->rms_power);
}

/* The largest error of each row from `first` on. */
bool tally_fused(const backend *b, const test_case *c, uint64_t seed, int64_t first, int64_t count,
                 tally *t);

#endif
