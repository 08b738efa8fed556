/* The one pass over an actual and an expected array. Nearly every chunk holds nothing new: no
 * failure, no NaN, no record error. A vectorised loop proves that, and only the other chunks are
 * looked at element by element. */
#include "lib/check/scan.h"

typedef struct {
    int64_t first;
    int count;
    double actual[CHUNK], expected[CHUNK], allowances[CHUNK];
    double errors[CHUNK]; /* of integers, which a double's difference may miss */
    bool has_errors;
} chunk;

/* An integer that is wrong at all is off by 1. */
static double least_error(const comparison *c)
{
    return is_float(c->out) ? 0 : 1;
}

/* Adds the chunk to the sums if it is unremarkable, and says whether it was. */
VECTORISED static bool absorb(const comparison *c, const chunk *k, scan *s)
{
    const number_format *const out = format_of(c->out);
    const double ratio = s->worst_count < WORST_KEPT ? 0 : fmin(s->worst[WORST_KEPT - 1].ratio, 1);
    const double max_error = s->max_error;
    const double lowest = power_of_two(out->min_exponent);
    const double per_binade = is_float(c->out) ? s->max_ulps * 2 * unit_roundoff(out) : max_error;
    const double rounding_rtol = c->rounding_rtol;
    const double typical = c->typical;
    const double sharpest = s->sharpest;
    const double sharpest_by_steps = s->sharpest_by_steps;
    const double least = least_error(c);
    const double coarsest = fmin(s->coarsest, 1);
    double squares = 0;
    double outwards = 0;
    double sizes = 0;
    double size_squares = 0;
    uint64_t margins = 0; /* their sign bits tell if anything is over its limit, or sets a record */
#pragma omp simd reduction(+ : squares, outwards, sizes, size_squares) reduction(| : margins)
    for (int i = 0; i < k->count; i++) {
        const double x = k->expected[i];
        const double size = fabs(x);
        const double allowance = k->allowances[i];
        const double by_steps = with_half_steps(allowance, rounding_rtol, x);
        const double difference = k->actual[i] - x;
        const double record =
            smaller(smaller(ratio * allowance, max_error), per_binade * larger(binade(x), lowest));
        margins |= double_bits(smaller(by_steps, record) - fabs(difference));
        margins |= double_bits(
            smaller(sharpest * (allowance + least), sharpest_by_steps * (by_steps + least)) - size);
        margins |= double_bits(coarsest * larger(size, typical) - allowance);
        squares += difference * difference;
        outwards +=
            double_from_bits(double_bits(difference) ^ (double_bits(x) & UINT64_C(1) << 63));
        sizes += size;
        size_squares += size * size;
    }
    if (margins >> 63 || !isfinite(squares))
        return false;
    s->squares += squares;
    s->outwards += outwards;
    s->sizes += sizes;
    s->size_squares += size_squares;
    return true;
}

/* What one output's allowance could tell apart. */
static void note_allowance(const comparison *c, double expected, double allowance, scan *s)
{
    const double size = fabs(expected);
    if (!isfinite(size))
        return;
    s->sizes += size;
    s->size_squares += size * size;
    s->wide += c->typical > 0 && allowance > fmax(size, c->typical);
    /* A hair more, so that absorb() finds no record in these very ratios. */
    if (allowance > 0 && fmax(size, c->typical) > 0)
        s->coarsest = fmax(s->coarsest, allowance * (1 + 0x1p-50) / fmax(size, c->typical));
    const double raised = size * (1 + 0x1p-50);
    s->sharpest = fmax(s->sharpest, raised / (allowance + least_error(c)));
    s->sharpest_by_steps =
        fmax(s->sharpest_by_steps,
             raised / (with_half_steps(allowance, c->rounding_rtol, size) + least_error(c)));
}

/* Whether one of two values that are not both finite and in range stands for the other. */
static bool specials_match(const comparison *c, double actual, double expected, double allowance)
{
    const number_format *const out = format_of(c->out);
    const double margin = step_at(out, out->max) / 2; /* rounding overflows this far past max */
    if (isnan(actual) || isnan(expected))
        return c->equal_nan && isnan(actual) && isnan(expected);
    if (actual == expected)
        return true;
    if ((actual < 0) != (expected < 0) || out->kind != NUMBER_FLOAT)
        return false;
    allowance = fmin(allowance, out->max / 2); /* however lax, a small value has not overflowed */
    if (isinf(actual))
        return out->max - fabs(expected) + margin <= allowance;
    if (out->saturates && fabs(actual) == out->max)
        return true;
    return c->inexact_reference && out->max - fabs(actual) + margin <= allowance;
}

static void rank(scan *s, const view *shape, ranked_element e)
{
    int place = s->worst_count;
    if (e.ratio == 0 || (place == WORST_KEPT && e.ratio <= s->worst[place - 1].ratio))
        return;
    tolcal_unravel(shape, e.flat, e.element.index);
    s->worst_count += s->worst_count < WORST_KEPT;
    for (place = s->worst_count - 1; place > 0 && s->worst[place - 1].ratio < e.ratio; place--)
        s->worst[place] = s->worst[place - 1];
    s->worst[place] = e;
}

static void count_failure(scan *s, const view *shape, int64_t flat)
{
    int64_t index[TOLCAL_MAX_RANK];
    tolcal_unravel(shape, flat, index);
    for (int axis = 0; axis < shape->array.rank; axis++) {
        s->lowest[axis] = s->failures ? min_i64(s->lowest[axis], index[axis]) : index[axis];
        s->highest[axis] = max_i64(s->highest[axis], index[axis]);
    }
    s->failures++;
}

static void examine(const comparison *c, const chunk *k, int i, scan *s)
{
    const number_format *const out = format_of(c->out);
    const double pair[2] = {k->actual[i], k->expected[i]};
    const double allowance = k->allowances[i];
    const bool saturated =
        out->saturates && fabs(pair[0]) == out->max && pair[0] * pair[1] > out->max * out->max;
    double error;
    for (int side = 0; side < 2; side++) {
        s->nans[side] += isnan(pair[side]) != 0;
        s->infinities[side] += isinf(pair[side]) != 0;
    }
    if (!(allowance < INFINITY) && isfinite(pair[1])) {
        error = isfinite(pair[0]) ? fabs(pair[0] - pair[1]) : INFINITY;
        s->unjudged++;
    } else if (isfinite(pair[0]) && isfinite(pair[1]) && !saturated) {
        error = k->has_errors ? k->errors[i] : fabs(pair[0] - pair[1]);
        s->max_error = fmax(s->max_error, error);
        s->max_ulps =
            fmax(s->max_ulps, out->kind == NUMBER_FLOAT ? error / step_at(out, pair[1]) : error);
        s->squares += error * error;
        s->outwards += pair[1] < 0 ? pair[1] - pair[0] : pair[0] - pair[1];
        if (error <= allowance) {
            s->misrounded +=
                error > 0 && error > with_half_steps(allowance, c->rounding_rtol, pair[1]);
            rank(s, &c->actual,
                 (ranked_element){k->first + i,
                                  error > 0 ? error / allowance : 0,
                                  {{0}, pair[0], pair[1], error, allowance}});
            return;
        }
    } else if (specials_match(c, pair[0], pair[1], allowance)) {
        return;
    } else {
        error = INFINITY;
        s->misplaced++;
    }
    count_failure(s, &c->actual, k->first + i);
    rank(s, &c->actual,
         (ranked_element){k->first + i,
                          error / allowance > 0 ? error / allowance : INFINITY,
                          {{0}, pair[0], pair[1], error, allowance}});
}

static void subtract_integers(const comparison *c, chunk *k)
{
    int64_t actual[CHUNK];
    int64_t expected[CHUNK];
    tolcal_read_integers(&c->actual, k->first, k->count, actual);
    tolcal_read_integers(&c->expected, k->first, k->count, expected);
    for (int i = 0; i < k->count; i++) {
        const uint64_t difference = (uint64_t)actual[i] - (uint64_t)expected[i];
        const double rough = fabs(k->actual[i] - k->expected[i]);
        k->errors[i] = rough > 0x1p53 ? rough : fabs((double)(int64_t)difference);
        k->has_errors |= k->errors[i] != rough;
    }
}

static void skip_slices(const comparison *c, chunk *k)
{
    for (int i = 0; i < k->count; i++) {
        int64_t index[TOLCAL_MAX_RANK];
        tolcal_unravel(&c->actual, k->first + i, index);
        for (int axis = 0; axis < c->actual.array.rank; axis++)
            if (c->skipped_axes >> axis & 1 && index[axis] == c->skipped_index[axis])
                k->actual[i] = k->expected[i];
    }
}

/* A NaN or an infinity needs an allowance too, and must stay out of the noise. */
static noise allow_for_specials(const comparison *c, chunk *k)
{
    double finite[CHUNK];
    for (int i = 0; i < k->count; i++)
        finite[i] = isfinite(k->expected[i]) ? k->expected[i] : 0;
    const noise quiet = c->allow(c->context, k->first, k->count, finite, k->allowances);
    for (int i = 0; i < k->count; i++)
        finite[i] = isinf(k->expected[i]) ? format_of(c->out)->max : finite[i];
    c->allow(c->context, k->first, k->count, finite, k->allowances);
    return quiet;
}

static void read_chunk(const comparison *c, chunk *k)
{
    k->count = (int)min_i64(c->actual.count - k->first, CHUNK);
    k->has_errors = false;
    tolcal_read(&c->actual, k->first, k->count, k->actual);
    tolcal_read(&c->expected, k->first, k->count, k->expected);
    for (int i = 0; c->gain != 0 && i < k->count; i++)
        k->expected[i] *= 1 + c->gain;
    if (!is_float(c->actual.array.dtype) && !is_float(c->expected.array.dtype))
        subtract_integers(c, k);
    if (c->skipped_axes)
        skip_slices(c, k);
}

static void scan_chunk(const comparison *c, chunk *k, scan *s)
{
    /* Memory works on the next chunk while the processor works on this one. */
    tolcal_prefetch(&c->actual, k->first + CHUNK, CHUNK);
    noise expected = c->allow(c->context, k->first, k->count, k->expected, k->allowances);
    tolcal_prefetch(&c->expected, k->first + CHUNK, CHUNK);
    if (!isfinite(expected.variance))
        expected = allow_for_specials(c, k);
    for (int i = 0; c->extra_rtol > 0 && i < k->count; i++)
        k->allowances[i] += c->extra_rtol * larger(fabs(k->expected[i]),
                                                   power_of_two(format_of(c->out)->min_exponent));
    add_noise(&s->noise, expected);

    if (k->has_errors || !absorb(c, k, s))
        for (int i = 0; i < k->count; i++) {
            note_allowance(c, k->expected[i], k->allowances[i], s);
            examine(c, k, i, s);
        }
    for (int i = 0; i < k->count && !s->unlike_zero; i++)
        s->unlike_zero = !(fabs(k->expected[i]) <= k->allowances[i]);
    if (c->kept_allowances) {
        memcpy(c->kept_expected + k->first, k->expected, (size_t)k->count * sizeof(double));
        memcpy(c->kept_allowances + k->first, k->allowances, (size_t)k->count * sizeof(double));
    }
}

void tolcal_scan(const comparison *c, scan *s)
{
    assert(tolcal_same_shape(&c->actual, &c->expected));
    chunk k;
    *s = (scan){0};
    for (k.first = 0; k.first < c->actual.count; k.first += CHUNK) {
        read_chunk(c, &k);
        scan_chunk(c, &k, s);
        if (c->stop_at_failure && s->failures)
            return;
    }
}
