/* A device's arithmetic, as a probe found it. */
#include "core/arithmetic.h"

static const spelling rounding_names[] = {
    [ROUNDS_NEAREST] = {"nearest", NULL}, [ROUNDS_STOCHASTIC] = {"stochastic", NULL},
    [ROUNDS_ZERO] = {"zero", NULL},       [ROUNDS_UP] = {"up", NULL},
    [ROUNDS_DOWN] = {"down", NULL},       [ROUNDS_OTHER] = {"other", NULL},
};

const word_set tolcal_roundings = WORD_SET("rounding", rounding_names);

static const spelling answers[] = {{"no", "false"}, {"yes", "true"}};
const word_set tolcal_no_or_yes = WORD_SET("answer", answers);

#define DOUBLE_BITS 53
#define SMALLEST_DOUBLE_BITS 1022 /* the most that loss_of() takes */

const arithmetic_field tolcal_arithmetic_fields[ARITHMETIC_FIELDS] = {
    {"input_bits", offsetof(arithmetic, input_bits), NULL, 1, DOUBLE_BITS},
    {"input_rounding", offsetof(arithmetic, input_rounding), &tolcal_roundings, 0, 0},
    {"term_bits", offsetof(arithmetic, term_bits), NULL, 0, DOUBLE_BITS},
    {"accumulator_bits", offsetof(arithmetic, accumulator_bits), NULL, 1, DOUBLE_BITS},
    {"partial_bits", offsetof(arithmetic, partial_bits), NULL, 0, DOUBLE_BITS},
    {"rounding", offsetof(arithmetic, rounding), &tolcal_roundings, 0, 0},
    {"found_order", offsetof(arithmetic, order), &tolcal_orders, 0, 0},
    {"absolute_bits", offsetof(arithmetic, absolute_bits), NULL, 0, SMALLEST_DOUBLE_BITS},
    {"flushes", offsetof(arithmetic, flushes), &tolcal_no_or_yes, 0, 0},
};

arithmetic tolcal_ieee_arithmetic(tolcal_dtype dtype, tolcal_dtype acc, tolcal_order order)
{
    return (arithmetic){.input_bits = format_of(dtype)->precision,
                        .accumulator_bits = format_of(acc)->precision,
                        .order = (int)order};
}

bool tolcal_is_unusual(const arithmetic *a, tolcal_dtype acc)
{
    if (!is_probed(a))
        return false;
    return a->term_bits || a->partial_bits || a->rounding != ROUNDS_NEAREST ||
           a->accumulator_bits < format_of(acc)->precision;
}

/* Of two counts of bits, in which 0 stands for no loss. */
static int fewer_bits(int a, int b)
{
    if (!a || !b)
        return a + b;
    return (int)min_i64(a, b);
}

static int coarser_rounding(int a, int b)
{
    if (a != b && a >= ROUNDS_ZERO && b >= ROUNDS_ZERO)
        return ROUNDS_OTHER;
    return (int)max_i64(a, b);
}

arithmetic tolcal_coarser(const arithmetic *a, const arithmetic *b)
{
    arithmetic both = {.input_bits = fewer_bits(a->input_bits, b->input_bits),
                       .input_rounding = coarser_rounding(a->input_rounding, b->input_rounding),
                       .term_bits = fewer_bits(a->term_bits, b->term_bits),
                       .accumulator_bits = fewer_bits(a->accumulator_bits, b->accumulator_bits),
                       .partial_bits = fewer_bits(a->partial_bits, b->partial_bits),
                       .rounding = coarser_rounding(a->rounding, b->rounding),
                       .order = (int)max_i64(a->order, b->order),
                       .absolute_bits = fewer_bits(a->absolute_bits, b->absolute_bits),
                       .flushes = a->flushes || b->flushes};
    if (both.partial_bits >= both.accumulator_bits)
        both.partial_bits = 0;
    return both;
}

double tolcal_narrow_underflow(const arithmetic *a, tolcal_dtype dtype, tolcal_dtype acc)
{
    const number_format *const f = format_of(dtype);
    const bool is_narrow = f->bytes == 2 && f->precision < format_of(acc)->precision;
    return is_probed(a) && is_narrow && sum_bits(a) <= f->precision ? step_at(f, 0) : 0;
}
