/* From a function's errors in each binade to the few ranges that a table holds. */
#include "calibrate/store/ranges.h"

#include <float.h>

#define FINITE_BINADES (BINADES - 2)
#define F32_ULP 0x1p-23 /* relative to the result, at most */

/* Neighbouring binades share a range if that loosens neither by more than these factors. */
#define SIMILAR_ULPS 1.25
#define SIMILAR_ABSOLUTE 2

/* An absolute error that comes from cancelling varies by up to this factor from one binade to the
 * next: the terms that cancel may lie on either side of a power of two, and so may their sum. */
#define SAME_CANCELLATION 4

/* A sample of k arguments meets results down to about 1 / k, near a periodic function's zeros. It
 * has some twenty below this many times that, and so tells their error. */
#define SMALLEST_SAMPLED 32

/* A sample may skip two stretches in a row, and a fault may start anywhere within the third. */
#define UNSEEN_STRETCHES 3

/* The index of the finite binade that is k-th from the left. */
static int binade_from_left(int k)
{
    const int per_sign = FINITE_BINADES / 2;
    return k < per_sign ? NEGATIVE_BINADES + per_sign - 1 - k : k - per_sign;
}

static function_range between(uint32_t first, uint32_t last)
{
    const float ends[] = {float_from_bits(first), float_from_bits(last)};
    return (function_range){.low = fminf(ends[0], ends[1]), .high = fmaxf(ends[0], ends[1])};
}

static uint32_t first_bits(int binade)
{
    return (uint32_t)binade << FRACTION_BITS;
}

static uint32_t last_bits(int binade)
{
    return first_bits(binade) + ((1U << FRACTION_BITS) - 1);
}

/* The extent, widened by what a sample may have skipped. */
static extent with_unseen(const measurement *m, extent e)
{
    const int64_t unseen = (sweep_stride(&m->c) - 1) * UNSEEN_STRETCHES;
    const int index = binade_of(e.first);
    e.first = (uint32_t)max_i64(e.first - unseen, first_bits(index));
    e.last = (uint32_t)min_i64(e.last + unseen, last_bits(index));
    return e;
}

/* Where small results come from terms that cancel, no relative bound is of any use. */
static bool needs_absolute(const binade_errors *b, const test_case *c)
{
    const op_info *const op = &tolcal_op_table[c->op];
    const double relative = b->ulps * F32_ULP;
    if (b->ulps > op->ulps && b->absolute <= op->argument_ulps * F32_ULP / ORDINARY_ULPS)
        return true; /* every answer has a far larger absolute part anyway */
    return relative > coarsest_error(c->dtype) && b->absolute < relative;
}

/* Marks the binades whose errors are held as absolute ones: those that need it, and from each of
 * those on, the neighbours that have the same absolute error and are poor in ulps because of it. */
static void choose_absolute(const measurement *m, bool is_absolute[FINITE_BINADES])
{
    const double documented = tolcal_op_table[m->c.op].ulps;
    for (int direction = 0; direction < 2; direction++) {
        double cancelled = 0;
        for (int i = 0; i < FINITE_BINADES; i++) {
            const int k = direction ? FINITE_BINADES - 1 - i : i;
            const binade_errors *const b = &m->function->binades[binade_from_left(k)];
            if (needs_absolute(b, &m->c))
                cancelled = b->absolute;
            else if (b->ulps <= documented || b->absolute > SAME_CANCELLATION * cancelled)
                cancelled = 0;
            is_absolute[k] |= cancelled > 0;
        }
    }
}

static function_range range_of_binade(const measurement *m, int index, bool is_absolute)
{
    const binade_errors *const b = &m->function->binades[index];
    const bool is_sample = sweep_stride(&m->c) > 1;
    const double margin = is_sample ? UNSEEN_MARGIN : 1;
    function_range r = between(first_bits(index), last_bits(index));
    r.absolute = margin * b->flushed;
    if (is_absolute)
        r.absolute = margin * fmax(b->absolute, b->flushed);
    else
        r.ulps = margin * b->ulps;
    const bool has_zeros =
        tolcal_op_table[m->c.op].is_periodic && fminf(fabsf(r.low), fabsf(r.high)) >= 1;
    if (is_sample && has_zeros) {
        const double smallest = SMALLEST_SAMPLED / ((double)m->c.trials / BINADES);
        r.absolute += fmax(r.ulps, tolcal_op_table[m->c.op].ulps) * F32_ULP * smallest;
    }
    return r;
}

/* A range that is being extended, with the least errors of its binades. */
typedef struct {
    function_range most, least;
    bool has_no_digit; /* its errors are as large as its results, so a tighter bound is no better */
} growing_range;

static bool try_to_extend(growing_range *range, const growing_range *next, double documented)
{
    growing_range both = *range;
    both.most.high = next->most.high;
    both.most.ulps = fmax(both.most.ulps, next->most.ulps);
    both.least.ulps = fmin(both.least.ulps, next->least.ulps);
    both.most.absolute = fmax(both.most.absolute, next->most.absolute);
    both.least.absolute = fmin(both.least.absolute, next->least.absolute);
    both.has_no_digit &= next->has_no_digit;
    /* No answer is tighter than the documented bound, so errors below that are all alike. */
    if (both.most.ulps > fmax(SIMILAR_ULPS * both.least.ulps, documented))
        return false;
    if (both.most.absolute > SIMILAR_ABSOLUTE * both.least.absolute && !both.has_no_digit)
        return false;
    *range = both;
    return true;
}

/* Whether the binade or one beside it has faults. */
static bool is_near_faults(const measurement *m, int k)
{
    for (int near = (int)max_i64(k - 1, 0); near <= min_i64(k + 1, FINITE_BINADES - 1); near++)
        if (m->function->binades[binade_from_left(near)].faults.is_any)
            return true;
    return false;
}

/* The binade as one range; or as up to three, if the coarse errors that lead to a fault lie in only
 * a part of it. Returns how many. */
static int split_binade(const measurement *m, int k, bool is_absolute, function_range parts[3])
{
    const int index = binade_from_left(k);
    const binade_errors *const b = &m->function->binades[index];
    const function_range whole = parts[0] = range_of_binade(m, index, is_absolute);
    if (is_absolute || !b->coarse.is_any || !is_near_faults(m, k))
        return 1;
    const extent coarse = with_unseen(m, b->coarse);
    const function_range middle = between(coarse.first, coarse.last);
    const double ordinary = whole.ulps * b->ordinary_ulps / b->ulps; /* with the same margin */
    int count = 0;
    if (whole.low < middle.low)
        parts[count++] = (function_range){whole.low, nextafterf(middle.low, -INFINITY), ordinary,
                                          whole.absolute};
    parts[count++] = (function_range){middle.low, middle.high, whole.ulps, whole.absolute};
    if (middle.high < whole.high)
        parts[count++] = (function_range){nextafterf(middle.high, INFINITY), whole.high, ordinary,
                                          whole.absolute};
    return count;
}

range_list error_ranges(const measurement *m)
{
    bool is_absolute[FINITE_BINADES] = {false};
    range_list ranges = {0};
    growing_range range = {0};
    choose_absolute(m, is_absolute);
    for (int k = 0; k < FINITE_BINADES; k++) {
        const double relative = m->function->binades[binade_from_left(k)].ulps * F32_ULP;
        function_range parts[3];
        const int count = split_binade(m, k, is_absolute[k], parts);
        for (int i = 0; i < count; i++) {
            const growing_range next = {parts[i], parts[i], is_absolute[k] && relative >= 0.5};
            if (ranges.count == 0 || !try_to_extend(&range, &next, tolcal_op_table[m->c.op].ulps)) {
                range = next;
                (void)APPEND(&ranges);
            }
            ranges.items[ranges.count - 1] = range.most;
        }
    }
    return ranges;
}

static bool is_subnormal(const function_range *r)
{
    return fmaxf(fabsf(r->low), fabsf(r->high)) < FLT_MIN;
}

range_list unusable_ranges(const measurement *m)
{
    range_list ranges = {0};
    bool follows_faults = false;
    for (int k = 0; k < FINITE_BINADES; k++) {
        const binade_errors *const b = &m->function->binades[binade_from_left(k)];
        const extent faults = with_unseen(m, b->faults);
        const function_range r = between(faults.first, faults.last);
        /* A query without a range passes over faults among the subnormals, so they stay apart. */
        if (b->faults.is_any && follows_faults &&
            is_subnormal(&r) == is_subnormal(&ranges.items[ranges.count - 1]))
            ranges.items[ranges.count - 1].high = r.high;
        else if (b->faults.is_any)
            *APPEND(&ranges) = r;
        follows_faults = b->faults.is_any;
    }
    return ranges;
}

const char *describe_unusable(const measurement *m, const function_range *range)
{
    const float smallest_normal = (float)power_of_two(format_of(m->c.dtype)->min_exponent);
    const bool is_flushed = fmaxf(fabsf(range->low), fabsf(range->high)) < smallest_normal;
    if (is_flushed && (m->function->oddities & FLUSHES_ARGUMENTS))
        return "it flushes subnormal arguments to zero";
    return "it gives NaN or infinity or a result that is far off";
}
