/* Number formats: their ranges, rounding to them, and their bit patterns. */
#ifndef TOLCAL_FORMAT_H
#define TOLCAL_FORMAT_H

#include <math.h>

#include "core/common.h"

typedef enum { NUMBER_FLOAT, NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_BOOL } number_kind;

/* How a narrow float spends its bit patterns. */
typedef enum {
    LAYOUT_IEEE,     /* the highest magnitudes are NaN, and any infinity */
    LAYOUT_ONE_ZERO, /* what would be -0 is the only NaN */
    LAYOUT_FINITE,   /* every pattern is a number */
    LAYOUT_EXPONENT  /* a power of two, with no sign and no zero; all ones is NaN */
} number_layout;

typedef struct {
    number_kind kind;
    int bytes;
    int precision;     /* significand bits, the hidden one included */
    int min_exponent;  /* of the smallest normal number */
    double max;        /* the largest finite value */
    bool has_infinity; /* else the top exponent holds finite values, and overflow gives NaN */
    bool saturates;    /* kernels' casts to it commonly give the largest value instead */
    bool padded;       /* it is stored in a wider type, whose low bits the arithmetic drops */
    number_layout layout;
    int spare_bits; /* the high ones of its byte, which it does not use */
} number_format;

HOST_DEVICE double power_of_two(int exponent) /* -1022 to 1023 */
{
    return double_from_bits((uint64_t)(exponent + 1023) << 52);
}

/* The largest power of two not above |x|; 0 for a subnormal double. */
HOST_DEVICE double binade(double x)
{
    return double_from_bits(double_bits(x) & UINT64_C(0x7ff0000000000000));
}

/* u: the largest relative error of one rounding. 0 for integers. */
HOST_DEVICE double unit_roundoff(const number_format *f)
{
    return f->kind == NUMBER_FLOAT ? power_of_two(-f->precision) : 0;
}

/* The distance between the format's values around x. At 0 it is the smallest subnormal. For
 * integers it is 0, as they are never rounded. */
HOST_DEVICE double step_at(const number_format *f, double x)
{
    return larger(binade(x), power_of_two(f->min_exponent)) * (2 * unit_roundoff(f));
}

/* To nearest, ties to even; past the largest value, to infinity. */
HOST_DEVICE double round_to(const number_format *f, double x)
{
    if (f->bytes == 8 || !(fabs(x) < INFINITY))
        return x;
    const double step = step_at(f, x);
    const double rounded = rint(x / step) * step;
    return fabs(rounded) > f->max ? copysign(INFINITY, x) : rounded;
}

/* A result that was rounded to the format was within half a step of it beforehand. Of those values,
 * the one nearest the exact result shows how far off it must already have been. */
HOST_DEVICE double before_rounding(const number_format *f, double result, double exact)
{
    if (result == round_to(f, exact))
        return exact;
    if (!(fabs(result) < INFINITY && fabs(exact) < INFINITY))
        return result;
    /* Just below a power of two, steps are half as long. */
    const double towards_exact = result + copysign(step_at(f, result) / 4, exact - result);
    return result + copysign(step_at(f, towards_exact) / 2, exact - result);
}

HOST_DEVICE double truncate_to(const number_format *f, double x)
{
    const double step = step_at(f, x);
    return fabs(x) < INFINITY ? trunc(x / step) * step : x;
}

/* Whether a value of `from` may change when it is stored as `to`, short of overflowing. */
HOST_DEVICE bool is_narrower(const number_format *to, const number_format *from)
{
    return to->precision < from->precision || to->min_exponent > from->min_exponent;
}

HOST_DEVICE uint32_t sign_bit(const number_format *f)
{
    return (f->bytes == 1 ? 0x80U : 0x8000U) >> f->spare_bits;
}

/* The value of a float of up to 16 bits. */
HOST_DEVICE double decode_small(const number_format *f, uint32_t bits)
{
    if (f->layout == LAYOUT_EXPONENT)
        return bits == 0xff ? NAN : power_of_two((int)bits + f->min_exponent);
    const uint32_t sign = sign_bit(f);
    const uint32_t hidden = 1U << (f->precision - 1);
    const uint32_t fraction = bits & (hidden - 1);
    const int field = (int)((bits & (sign - 1)) >> (f->precision - 1));
    const int exponent = f->min_exponent + (field ? field - 1 : 0) - (f->precision - 1);
    double x = (double)(field ? hidden + fraction : fraction) * power_of_two(exponent);
    if (x > f->max)
        x = fraction ? NAN : INFINITY;
    if (f->layout == LAYOUT_ONE_ZERO && bits == sign)
        return NAN;
    return bits >= sign ? -x : x;
}

/* The nearest such float. Overflow gives infinity; or failing that NaN; or the largest value. */
HOST_DEVICE uint32_t encode_small(const number_format *f, double x)
{
    const uint32_t sign = sign_bit(f);
    const uint32_t hidden = 1U << (f->precision - 1);
    const double size = fabs(round_to(f, x));
    const int above_min = (int)(double_bits(size) >> 52) - 1023 - f->min_exponent;
    if (f->layout == LAYOUT_EXPONENT)
        return x > 0 && size <= f->max ? (uint32_t)max_i64(above_min, 0) : 0xff;
    if (f->layout == LAYOUT_ONE_ZERO && !(size > 0 && size <= f->max))
        return size == 0 ? 0 : sign;
    uint32_t bits = sign - 1;
    if (size <= f->max)
        bits = (uint32_t)(size / step_at(f, size)) + (uint32_t)max_i64(above_min, 0) * hidden;
    else if (size == INFINITY && f->has_infinity)
        bits = sign - hidden;
    return double_bits(x) >> 63 ? bits | sign : bits;
}

/* Reduces an integer to the format, as a C cast does. A u64 keeps its bits. */
HOST_DEVICE int64_t wrap_integer(const number_format *f, uint64_t bits)
{
    const int spare = 64 - 8 * f->bytes;
    if (f->kind == NUMBER_BOOL)
        return bits != 0;
    return f->kind == NUMBER_SIGNED ? (int64_t)(bits << spare) >> spare
                                    : (int64_t)(bits << spare >> spare);
}

/* Element i of an array. Arrays need no alignment, since mapped files may have none. */
HOST_DEVICE uint64_t load_bits(const number_format *f, const void *array, int64_t i)
{
    const uint8_t *const at = (const uint8_t *)array + i * f->bytes;
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (f->bytes) {
    case 1:
        return *at;
    case 2:
        memcpy(&two, at, 2);
        return two;
    case 4:
        memcpy(&four, at, 4);
        return four;
    default:
        memcpy(&eight, at, 8);
        return eight;
    }
}

HOST_DEVICE void store_bits(const number_format *f, void *array, int64_t i, uint64_t bits)
{
    uint8_t *const at = (uint8_t *)array + i * f->bytes;
    const uint16_t two = (uint16_t)bits;
    const uint32_t four = (uint32_t)bits;
    if (f->bytes == 1)
        *at = (uint8_t)bits;
    else if (f->bytes == 2)
        memcpy(at, &two, 2);
    else if (f->bytes == 4)
        memcpy(at, &four, 4);
    else
        memcpy(at, &bits, 8);
}

HOST_DEVICE int64_t load_integer(const number_format *f, const void *array, int64_t i)
{
    return wrap_integer(f, load_bits(f, array, i));
}

HOST_DEVICE double integer_value(const number_format *f, int64_t integer)
{
    return f->kind == NUMBER_UNSIGNED ? (double)(uint64_t)integer : (double)integer;
}

HOST_DEVICE double load_number(const number_format *f, const void *array, int64_t i)
{
    const uint64_t bits = load_bits(f, array, i);
    if (f->kind != NUMBER_FLOAT)
        return integer_value(f, wrap_integer(f, bits));
    if (f->bytes == 4)
        return float_from_bits((uint32_t)bits);
    return f->bytes == 8 ? double_from_bits(bits) : decode_small(f, (uint32_t)bits);
}

/* Rounds to the storage type. For an integer format, x must be within int64_t. */
HOST_DEVICE void store_number(const number_format *f, void *array, int64_t i, double x)
{
    uint64_t bits;
    if (f->kind != NUMBER_FLOAT)
        bits = (uint64_t)wrap_integer(f, (uint64_t)(int64_t)x);
    else if (f->bytes == 4)
        bits = float_bits((float)x);
    else
        bits = f->bytes == 8 ? double_bits(x) : encode_small(f, x);
    store_bits(f, array, i, bits);
}

#endif
