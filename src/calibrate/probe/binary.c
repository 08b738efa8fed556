/* Probing an op of two operands: the relative error of its large results, and the absolute error
 * that its small ones have beyond that. */
#include "calibrate/probe/probe.h"
#include "calibrate/store/found.h"
#include "calibrate/store/ranges.h"

#define ARGUMENTS ((1 << 16) + 255) /* so that the last tile of any size is partial */
#define LARGEST_EXPONENT 6          /* of an operand; products then fit f16 */
#define LOWEST_ARGUMENT (-128.0)
#define DENSE_RANGE 24
/* From here on, an absolute error is no more than 4 times as large as a relative one. */
#define LARGE_RESULT 0.25

/* Half spread evenly over a usual range, and half over all sizes down to the subnormal. */
static double argument(const test_case *c, uint64_t operand, int64_t i)
{
    const number_format *const f = format_of(c->dtype);
    const uint64_t random = probe_random(operand, i);
    const double uniform = (double)(random >> 11) * 0x1p-52 - 1; /* from -1 to 1 */
    const int lowest = f->min_exponent - f->precision / 2;
    if (i % 2)
        return round_to(
            f, ldexp(uniform, lowest + (int)(random % (uint64_t)(LARGEST_EXPONENT - lowest))));
    return round_to(f, i % 16 ? uniform * DENSE_RANGE : fabs(uniform) * LOWEST_ARGUMENT);
}

/* Infinite if one of the two is not finite, and the other is not the same. */
static double error_at(const probe_batch *batch, int64_t i, double *exact)
{
    const op_info *const op = &tolcal_op_table[batch->c.op];
    const number_format *const acc = format_of(batch->c.acc);
    const double result = batch->results[i];
    *exact = op->evaluate(batch->a[i], batch->b[i]);
    if ((isnan(result) && isnan(*exact)) || (isinf(result) && result == round_to(acc, *exact)))
        return 0;
    const double error = fabs(result - *exact);
    return isnan(error) ? INFINITY : error;
}

/* The most bits for which 2^-bits covers the error, with the margin. */
static int bits_covering(double error)
{
    return (int)floor(-log2(UNSEEN_MARGIN * error));
}

static const char *judge(const probe_batch *batch, arithmetic *found)
{
    const number_format *const dtype = format_of(batch->c.dtype);
    const number_format *const acc = format_of(batch->c.acc);
    const double coarsest = coarsest_error(batch->c.dtype);
    double exact = 0;
    double relative = 0;
    for (int64_t i = 0; i < batch->rows; i++) {
        const double error = error_at(batch, i, &exact);
        if (error > 0 && fabs(exact) >= LARGE_RESULT)
            relative = fmax(relative, isinf(error) ? INFINITY : error / fabs(exact));
    }
    if (relative > coarsest)
        return "it is further off than the coarsest function that a vendor documents";
    if (relative > unit_roundoff(acc))
        found->accumulator_bits = bits_covering(relative);

    const double ulps = allowed_ulps(found, batch->c.acc);
    double absolute = 0;
    for (int64_t i = 0; i < batch->rows; i++) {
        const double error = error_at(batch, i, &exact);
        if (isinf(error) || error > ulps * step_at(acc, exact))
            absolute = fmax(absolute, error);
    }
    /* The most that flushing can cost: a subnormal argument, times the largest other one. */
    const double flushed = power_of_two(dtype->min_exponent) * -LOWEST_ARGUMENT;
    const bool is_approximate = tolcal_op_table[batch->c.op].ulps > 0.5;
    if (absolute > (is_approximate ? coarsest : flushed))
        return "its small results are further off than those of any function that a vendor "
               "documents";
    if (absolute > 0) {
        found->absolute_bits = bits_covering(absolute);
        found->flushes = absolute <= power_of_two(acc->min_exponent) * -LOWEST_ARGUMENT;
    }
    return NULL;
}

bool probe_binary(const backend *b, const test_case *c, probe_result *result)
{
    const arithmetic ieee = tolcal_ieee_arithmetic(c->dtype, c->acc, TOLCAL_SERIAL);
    test_case contiguous = *c;
    contiguous.layout = LAYOUT_ROWS;
    probe_batch batch = new_batch(b, &contiguous, ARGUMENTS);
    for (int64_t i = 0; i < ARGUMENTS; i++) {
        batch.a[i] = argument(c, 0, i);
        batch.b[i] = argument(c, 1, i);
    }
    run_batch(&batch);
    arithmetic found = ieee;
    const char *const fault = judge(&batch, &found);
    *result = (probe_result){.found = fault ? ieee : found, .fault = fault};
    free_batch(&batch);
    return !has_failed(&batch);
}
