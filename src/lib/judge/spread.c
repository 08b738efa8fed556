/* From reruns to each element's allowance. */
#include "lib/judge/spread.h"

#include <stdlib.h>

#include "core/output.h"

/* The chance that |T| is over t. With x = v / (v + t^2) and v even, its complement is sqrt(1 - x)
 * times the first v / 2 terms of the series 1 + x / 2 + (1 3) x^2 / (2 4) + ..., which adds up to
 * 1 / sqrt(1 - x). So the chance is the rest of that series, with no cancellation. For t >= 1 and
 * v <= 16, x^400 is under 1e-10. */
static double student_tail(int degrees, double t)
{
    const double x = degrees / (degrees + t * t);
    double term = 1;
    double sum = 0;
    for (int k = 1; k < degrees / 2 + 400; k++) {
        term *= x * (2 * k - 1) / (2 * k);
        sum += k >= degrees / 2 ? term : 0;
    }
    return sqrt(1 - x) * sum;
}

double tolcal_student(int degrees, double chance)
{
    assert(degrees > 0 && degrees % 2 == 0 && degrees <= MOST_RERUNS);
    double low = 1;
    double high = 1e16;
    while (high > low * 1.001) {
        const double middle = sqrt(low * high);
        if (student_tail(degrees, middle) > chance)
            low = middle;
        else
            high = middle;
    }
    return high;
}

/* Integers are kept whole, so that a kernel whose type is too narrow for them fails. */
static view copy_reference(const spread *s, const view *reference)
{
    const tolcal_array *const shape = &reference->array;
    if (is_float(s->actual.array.dtype)) {
        tolcal_read(reference, 0, reference->count, s->memory);
        return tolcal_contiguous(s->memory, TOLCAL_F64, shape->rank, shape->shape);
    }
    tolcal_read_integers(reference, 0, reference->count, s->memory);
    return tolcal_contiguous(s->memory, shape->dtype == TOLCAL_U64 ? TOLCAL_U64 : TOLCAL_I64,
                             shape->rank, shape->shape);
}

tolcal_status tolcal_start_spread(spread *s, const view *reference)
{
    const size_t count = (size_t)reference->count + 1;
    s->memory = calloc(count, sizeof(double));
    s->squares = calloc(count, sizeof *s->squares);
    s->kept = calloc(count, KEPT_RERUNS * sizeof *s->kept);
    if (!s->memory || !s->squares || !s->kept)
        return TOLCAL_NO_MEMORY;
    s->reference = copy_reference(s, reference);
    s->variance_multiplier = s->expected.array.dtype && s->spec.reference == TOLCAL_PEER ? 2 : 1;
    s->roundings = output_roundings(&s->spec, TOLCAL_F64);
    if (!s->expected.array.dtype)
        s->expected = s->reference;
    return TOLCAL_OK;
}

void tolcal_free_spread(spread *s)
{
    free(s->memory);
    free(s->squares);
    free(s->kept);
}

void tolcal_add_rerun(spread *s, const view *rerun)
{
    const double largest = is_float(s->spec.out) ? format_of(s->spec.out)->max : INFINITY;
    bool is_noisy = false;
    for (int64_t first = 0; first < rerun->count; first += CHUNK) {
        const int count = (int)min_i64(rerun->count - first, CHUNK);
        double exact[CHUNK];
        double noisy[CHUNK];
        tolcal_read(&s->reference, first, count, exact);
        tolcal_read(rerun, first, count, noisy);
        for (int i = 0; i < count; i++) {
            /* A NaN or an infinity must be matched as it is. A rerun that loses a finite value
             * shows that a kernel may make it anything. */
            double distance = fabs(exact[i]) <= largest ? noisy[i] - exact[i] : 0;
            distance = isnan(distance) ? INFINITY : distance;
            s->squares[first + i] += distance * distance;
            is_noisy |= distance != 0;
            if (s->reruns < KEPT_RERUNS)
                s->kept[s->reruns * rerun->count + first + i] = (float)distance;
        }
    }
    if (is_noisy && is_float(s->spec.out) && format_of(s->spec.out)->bytes >= 4)
        s->constants = unit_roundoff(format_of(s->spec.out));
    s->reruns++;
}

void tolcal_add_bounds(spread *s, const view *bounds)
{
    tolcal_read(bounds, 0, bounds->count, s->squares);
    for (int64_t i = 0; i < bounds->count; i++)
        s->squares[i] *= s->squares[i];
}

void tolcal_break_exact_ties(spread *s)
{
    const number_format *const out = format_of(s->spec.out);
    if (out->kind != NUMBER_FLOAT || out->bytes > 1 || !is_float(s->reference.array.dtype))
        return;
    double *const values = s->memory;
    for (int64_t i = 0; i < s->reference.count; i++) {
        const double even = round_to(out, values[i]);
        if (s->squares[i] == 0 && 2 * fabs(even - values[i]) == step_at(out, values[i]))
            values[i] = even;
    }
}

/* A step's usual share; or the square of this value's own rounding error, if that is more, as it is
 * for every one of some nearly equal outputs. */
double tolcal_rounding_variance(const spread *s, double expected)
{
    const number_format *const out = format_of(s->spec.out);
    if (!s->roundings)
        return 0;
    const double step = step_at(out, expected);
    const double own = round_to(out, expected) - expected;
    return s->roundings * larger(step * step / 12, isfinite(own) ? own * own : 0);
}

static noise allow_by_spread(void *context, int64_t first, int count, const double *expected,
                             double *allowed)
{
    spread *const s = context;
    const number_format *const out = format_of(s->spec.out);
    noise total = {0};
    for (int i = 0; i < count; i++) {
        const double squares = s->squares[first + i];
        const double size = fabs(expected[i]);
        double carried = sqrt(squares * s->per_square);
        /* Reruns flip an integer far more readily than a kernel does. If none took it further
         * than its neighbour, neither will the kernel. */
        if (out->kind != NUMBER_FLOAT && squares <= s->reruns)
            carried = squares > 0;
        carried = larger(carried, 2 * s->constants * size);
        const bool is_exact = carried == 0 && s->roundings == 1 && round_to(out, size) == size;
        const double rounding = is_exact || isinf(carried)
                                    ? 0
                                    : rounding_allowance(&s->spec, s->roundings, size, carried);
        allowed[i] = overruled_allowance(&s->spec, carried, rounding, size);
        s->widest = larger(s->widest, allowed[i]);
        /* Adding 0 * expected hands a NaN on, which is how the scan learns of it. */
        const double variance = s->variance_multiplier * squares / larger(s->reruns, 1);
        const double step = step_at(out, size);
        total.variance += variance + s->roundings * step * step / 12 + 0 * expected[i];
        total.bias += sqrt(variance);
    }
    return total;
}

comparison tolcal_compare_spread(spread *s, int reruns, bool equal_nan)
{
    const double t = tolcal_student(MOST_RERUNS, s->chance / (double)max_i64(s->actual.count, 1));
    s->per_square = s->reruns ? s->variance_multiplier * t * t / reruns
                              : s->variance_multiplier * s->variance_multiplier;
    s->widest = 0;
    return (comparison){.actual = s->actual,
                        .expected = s->expected,
                        .allow = allow_by_spread,
                        .context = s,
                        .out = s->spec.out,
                        .inexact_reference = s->spec.reference != TOLCAL_EXACT,
                        .equal_nan = equal_nan};
}
