/* A device's arithmetic, as a probe found it, and the errors that it implies.
 *
 *   input_bits        significant bits that each factor keeps: 24 of an f32, or 11 under TF32
 *   input_rounding    how it loses the others
 *   term_bits         a product is within 2^-term_bits of itself before it is added; 0 if it is
 *                     no further off than the accumulator's rounding leaves it
 *   accumulator_bits  significant bits of a running sum; 0 if nothing was probed
 *   partial_bits      of partial sums or of the result, where those keep fewer; else 0
 *   rounding          of an addition
 *   order             the tightest tolcal_order that covers its additions
 *   flushes           subnormal inputs or results become zero
 *
 * A pointwise function is within 2^-accumulator_bits of its result, plus 2^-absolute_bits if
 * absolute_bits is not 0. */
#ifndef TOLCAL_ARITHMETIC_H
#define TOLCAL_ARITHMETIC_H

#include "core/profile.h"
#include "core/words.h"

typedef struct tolcal_arithmetic_v2 arithmetic;

/* Generated headers hold these numbers, so they never change. */
typedef enum {
    ROUNDS_NEAREST,
    ROUNDS_STOCHASTIC,
    ROUNDS_ZERO, /* from here on, errors lean one way */
    ROUNDS_UP,
    ROUNDS_DOWN,
    ROUNDS_OTHER /* to one of the two neighbours, by no one rule of these */
} rounding_rule;

extern const word_set tolcal_roundings;

/* The fields, as tables and JSON name them. */
typedef struct {
    const char *name;
    size_t offset;
    const word_set *words; /* NULL for a count of bits */
    int lowest, highest;   /* of such a count */
} arithmetic_field;

#define ARITHMETIC_FIELDS 9
extern const arithmetic_field tolcal_arithmetic_fields[ARITHMETIC_FIELDS];
extern const word_set tolcal_no_or_yes;

static inline int field_value(const arithmetic *a, int field)
{
    int number;
    memcpy(&number, (const char *)a + tolcal_arithmetic_fields[field].offset, sizeof number);
    return number;
}

static inline void set_field(arithmetic *a, int field, int number)
{
    memcpy((char *)a + tolcal_arithmetic_fields[field].offset, &number, sizeof number);
}

static inline bool is_probed(const arithmetic *a)
{
    return a->accumulator_bits > 0;
}

/* The bits that every partial sum keeps. */
static inline int sum_bits(const arithmetic *found)
{
    return found->partial_bits ? found->partial_bits : found->accumulator_bits;
}

/* Whether a's sums or terms are coarser than b's, by a factor that no one curve could follow. */
static inline bool keeps_fewer_bits(const arithmetic *a, const arithmetic *b)
{
    return is_probed(a) && is_probed(b) &&
           (sum_bits(a) + 1 < sum_bits(b) || (a->term_bits && !b->term_bits));
}

/* Whether the additions' errors grow as their number does, and not as its root. */
static inline bool has_biased_sums(const arithmetic *a)
{
    return a->rounding >= ROUNDS_ZERO;
}

static inline bool has_biased_terms(const arithmetic *a)
{
    return a->term_bits && a->input_rounding >= ROUNDS_ZERO;
}

/* 2^-bits, where 0 bits stands for no error at all. */
static inline double loss_of(int bits)
{
    return bits ? power_of_two(-bits) : 0;
}

/* The largest relative error of one addition: half a step to nearest, and otherwise a whole one. */
static inline double addition_loss(const arithmetic *a)
{
    const double half_step = loss_of(a->accumulator_bits);
    return a->rounding == ROUNDS_NEAREST ? half_step : 2 * half_step;
}

/* IEEE arithmetic, in those types. */
arithmetic tolcal_ieee_arithmetic(tolcal_dtype dtype, tolcal_dtype acc, tolcal_order order);

/* Whether sums err in a way that IEEE arithmetic in `acc` does not, subnormals aside. */
bool tolcal_is_unusual(const arithmetic *a, tolcal_dtype acc);

/* What underflow can cost a sum that is rounded to its inputs' narrow type, if any are; else 0. */
double tolcal_narrow_underflow(const arithmetic *a, tolcal_dtype dtype, tolcal_dtype acc);

/* An arithmetic whose errors cover those of both. Either may be unprobed. */
arithmetic tolcal_coarser(const arithmetic *a, const arithmetic *b);

#endif
