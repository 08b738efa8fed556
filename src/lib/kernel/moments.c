/* From an output's record to each element's moments, and the yardsticks for them. */
#include "lib/kernel/moments.h"

#include <stdlib.h>

#include "lib/kernel/nudge.h"
#include "lib/kernel/places.h"
#include "lib/kernel/pooling.h"

/* A constant rounded to f32, or a polynomial that stands for a function, errs alike in every run.
 * CUDA documents up to 2 ulps for its common functions, which is this many unit roundoffs. */
#define CONSTANT_ROUNDOFFS 4
/* Each truncated factor is too small by 0.72 unit roundoffs at the mean. Three products have six.
 */
#define TRUNCATION_ROUNDOFFS 4.4
/* That mean is sqrt(3) deviations of its error, and of six together, sqrt(18). */
#define TRUNCATION_DEVIATIONS 4.3
/* A small value may be as noisy as the RMS one, since it is often a sum of terms of that size. If a
 * few huge values decide the RMS, this many times the median takes its place. */
#define MEDIAN_FACTOR 4.0 /* MEASURED */

static double rounding_variance_at(const number_format *f, double value)
{
    return squared(step_at(f, value)) / 12;
}

/* The variance of the reference's errors, or what the first check made of it. */
static double noise_of_reference(const error_record *r, int64_t i, double value, double bias)
{
    const element_sums *const sums = &r->sums[i];
    const double unit = unit_of_element(r, i);
    const double seen = sums->plain_squares * squared(unit) / r->runs - bias;
    const double modelled = squared(sums->modelled * unit) + rounding_variance_at(r->format, value);
    const double of_truth = is_truth_rounded(r) ? rounding_variance_at(r->exact_format, value) : 0;
    return larger(seen, modelled) + of_truth;
}

/* An estimate of the square of the reference's bias. It may be negative. */
static double bias_of_reference(const error_record *r, int64_t i)
{
    const element_sums *const sums = &r->sums[i];
    return (squared(sums->plain) - sums->plain_squares) / (r->runs * (r->runs - 1)) *
           squared(unit_of_element(r, i));
}

double tolcal_reference_noise(const moments *m, int64_t i)
{
    const element_moments *const e = &m->elements[i];
    if (!takes_part(e))
        return 0;
    const double bias = larger(bias_of_reference(m->record, i), 0);
    return larger(noise_of_reference(m->record, i, e->value, bias), e->reference);
}

static element_moments moments_of(const error_record *r, int64_t i, double per_move)
{
    const element_sums *const sums = &r->sums[i];
    const int runs = r->runs;
    if (isnan(sums->given))
        return (element_moments){0};
    double mean = 0;
    double squares = 0;
    for (int run = 1; run <= runs; run++)
        mean += r->errors[run][i];
    mean /= runs;
    for (int run = 1; run <= runs; run++)
        squares += squared(r->errors[run][i] - mean);

    /* The nudges show how far the result moves for a relative change in every input. */
    const double moves = larger(sums->moved_squares - squared(sums->moved) / runs, 0) / (runs - 1);
    const double unit = unit_of_element(r, i);
    return (element_moments){.mean = mean * unit,
                             .noise = squares / (runs - 1) * squared(unit),
                             .value = sums->given + sums->moved * unit / runs,
                             .sensitivity = moves * squared(unit) * per_move,
                             .pooled_variance = 1};
}

static bool is_correctly_rounded(const moments *m, int64_t i)
{
    const error_record *const r = m->record;
    const double step = step_at(r->format, m->elements[i].value);
    return r->sums[i].largest * unit_of_element(r, i) <= step &&
           total_square(&m->elements[i], r->runs) <= squared(step / 2);
}

/* A mask's -1e9 would set every scale. It shows as a value that is as exact as its type allows, and
 * so large that the inexact ones would be lost in its rounding, were it of the coarsest type. */
static void leave_out_fills(moments *m)
{
    const int64_t count = m->record->shape.count;
    double squares = 0;
    double inexact = 0;
    for (int64_t i = 0; i < count; i++)
        if (takes_part(&m->elements[i]) && !is_correctly_rounded(m, i)) {
            squares +=
                squared(m->elements[i].value) + total_square(&m->elements[i], m->record->runs);
            inexact++;
        }
    const double largest = inexact > 0 ? exp2(TRUSTED_BITS) * sqrt(squares / inexact) : INFINITY;
    for (int64_t i = 0; i < count; i++)
        if (fabs(m->elements[i].value) > largest && is_correctly_rounded(m, i))
            m->elements[i] = (element_moments){0};
}

/* The median of the positive values of one field, from a sample. 0 if there are none. */
static double median_moment(const moments *m, double (*field)(const moments *m, int64_t i))
{
    const view *const shape = &m->record->shape;
    const int sampled = (int)min_i64(shape->count, CHUNK);
    double values[CHUNK];
    size_t count = 0;
    for (int i = 0; i < sampled; i++) {
        values[count] = field(m, tolcal_sample_place(shape, i, sampled));
        count += values[count] > 0;
    }
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[count / 2] : 0;
}

static double usual_beside(const moments *m, double mean,
                           double (*field)(const moments *m, int64_t i))
{
    const double median = median_moment(m, field);
    return median > 0 ? smaller(mean, squared(MEDIAN_FACTOR) * median) : mean;
}

static double value_field(const moments *m, int64_t i)
{
    return squared(m->elements[i].value);
}

static double sensitivity_field(const moments *m, int64_t i)
{
    return m->elements[i].sensitivity;
}

static double scale_field(const moments *m, int64_t i)
{
    return value_field(m, i) + sensitivity_field(m, i);
}

static void set_yardsticks(moments *m, double nudge)
{
    for (const element_moments *e = m->elements; e < m->elements + m->record->shape.count; e++) {
        m->count += takes_part(e);
        m->values += squared(e->value);
        m->sensitivity += e->sensitivity;
    }
    m->values /= (double)max_i64(m->count, 1);
    m->sensitivity /= (double)max_i64(m->count, 1);
    m->usual_value = usual_beside(m, m->values, value_field);
    m->usual_sensitivity = usual_beside(m, m->sensitivity, sensitivity_field);
    m->rates =
        tolcal_rates_of(m->limit, m->count, m->values > 0 ? m->sensitivity / m->values : 0, nudge);
    m->constant_rate = squared(CONSTANT_ROUNDOFFS * unit_roundoff(format_of(m->limit->constants)));
    m->typical_scale = median_moment(m, scale_field);
}

/* A row in which the reference is further off than `trusted` allows excuses no bias at all. */
static void take_reference_row(moments *m, int64_t start, int64_t width, const noise_rates *trusted,
                               double nudge)
{
    const error_record *const r = m->record;
    const double least = variance_at(trusted, m->usual_value, m->usual_sensitivity);
    double bias = 0;
    double allowed = 0;
    for (int64_t i = start; i < start + width; i++)
        if (takes_part(&m->elements[i])) {
            bias += bias_of_reference(r, i);
            allowed += variance_at(trusted, value_field(m, i), sensitivity_field(m, i)) +
                       squared(step_at(r->format, m->elements[i].value) / 2);
        }
    const bool is_poor = bias > larger(allowed, (double)width * least);
    const bool allows_bias = !is_poor && !m->allowances.is_shifted;
    m->is_reference_poor |= is_poor;
    m->reference_bias += bias / (double)max_i64(m->count, 1);

    for (int64_t i = start; i < start + width; i++) {
        element_moments *const e = &m->elements[i];
        if (!takes_part(e))
            continue;
        const double own_bias = larger(bias_of_reference(r, i), 0);
        const double most = larger(variance_at(trusted, squared(e->value), e->sensitivity), least);
        const double noise = noise_of_reference(r, i, e->value, allows_bias ? 0 : own_bias);
        e->reference = smaller(noise, most + rounding_variance_at(r->format, e->value));
        m->is_reference_noisy |= noise > e->reference;
        m->usual_reference += noise / (double)m->count;
        if (allows_bias) {
            e->plain = r->sums[i].plain * unit_of_element(r, i) / r->runs;
            e->bias_allowance = own_bias;
        }
        /* A rounded truth errs in the same way in each run, unless it moves. */
        const double step = is_truth_rounded(r) ? step_at(r->exact_format, e->value) : 0;
        if (e->sensitivity * squared(NUDGE_RMS * nudge) < squared(step))
            e->bias_allowance += squared(step / 2);
    }
}

static double stuck_in_row(const moments *m, int64_t start, int64_t width)
{
    double usual = 0;
    for (int64_t i = start; m->allowances.stuck > 0 && i < start + width; i++)
        usual += stuck_variance(m, value_field(m, i), sensitivity_field(m, i)) / (double)width;
    if (!m->allowances.stuck_rows)
        return usual;
    const double own =
        squared(REFERENCE_FACTOR) * m->allowances.stuck_rows[start / width] * m->values;
    return larger(usual, smaller(own, squared(ELEMENT_FACTOR) * usual));
}

static tolcal_status pool_variances(const moments *m, double *variances)
{
    for (int64_t i = 0; i < m->record->shape.count; i++)
        if (!takes_part(&m->elements[i]))
            variances[i] = NAN;
    return tolcal_pool_variances(&m->record->shape, variances);
}

/* Where the kernel rounds as the reference does, its bias is the same element for element. Where it
 * does not, only the size is alike, so an element may also have its neighbours' share. */
static tolcal_status set_bias_allowances(moments *m, double nudge, double *room)
{
    const int64_t count = m->record->shape.count;
    const int64_t width = row_width(&m->record->shape);
    const noise_rates trusted = tolcal_rates_at(smaller(m->limit->bits, TRUSTED_BITS));
    for (int64_t start = 0; start < count; start += width)
        take_reference_row(m, start, width, &trusted, nudge);
    m->usual_reference = usual_beside(m, m->usual_reference, tolcal_reference_noise);
    for (int64_t i = 0; i < count; i++)
        room[i] = m->elements[i].bias_allowance;
    if (pool_variances(m, room))
        return TOLCAL_NO_MEMORY;
    for (int64_t start = 0; start < count; start += width) {
        const double stuck = stuck_in_row(m, start, width);
        for (int64_t i = start; i < start + width; i++) {
            element_moments *const e = &m->elements[i];
            const double shared = smaller(room[i], squared(REFERENCE_FACTOR) * e->reference);
            e->bias_allowance = larger(e->bias_allowance, shared) + stuck;
        }
    }
    return TOLCAL_OK;
}

static tolcal_status set_pooled_variances(moments *m, double *room)
{
    const int64_t count = m->record->shape.count;
    double noise = 0;
    for (int64_t i = 0; i < count; i++) {
        room[i] = larger(m->elements[i].noise, m->elements[i].reference);
        noise += m->elements[i].noise;
    }
    const double relative = m->values > 0 ? noise / (double)m->count / m->values : 0;
    if (pool_variances(m, room))
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        element_moments *const e = &m->elements[i];
        const double own = larger(e->reference, relative * squared(e->value));
        /* No element is weighed as if it could be finer than one rounding of its constants. */
        const double finest = constants_of(m, e) * ROUNDING_VARIANCE / squared(CONSTANT_ROUNDOFFS);
        const double least = larger(larger(finest, approximation_of(m, e)), SMALLEST_VARIANCE);
        if (takes_part(e))
            e->pooled_variance = larger(larger(room[i], own), least);
    }
    return TOLCAL_OK;
}

void tolcal_remove_truncation(moments *m, bool is_stated)
{
    const int64_t count = m->record->shape.count;
    const double values = m->values * (double)m->count;
    double products = 0;
    double noise = 0;
    for (int64_t i = 0; i < count; i++) {
        products += m->elements[i].mean * m->elements[i].value;
        noise += m->elements[i].noise;
    }
    double most = TRUNCATION_ROUNDOFFS * unit_roundoff(format_of(TOLCAL_TF32));
    if (!is_stated)
        most = fmin(most, TRUNCATION_DEVIATIONS * sqrt(noise / values));
    const double gain = fmax(fmin(products / values, 0), -most);
    for (int64_t i = 0; i < count; i++)
        m->elements[i].mean -= gain * m->elements[i].value;
}

tolcal_status tolcal_take_moments(const error_record *r, const noise_limit *limit,
                                  const bias_allowances *allowances, double nudge, moments *m)
{
    const size_t count = (size_t)r->shape.count;
    *m = (moments){.record = r,
                   .limit = limit,
                   .allowances = *allowances,
                   .elements = calloc(count, sizeof *m->elements)};
    double *const room = calloc(count, sizeof *room);
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (m->elements && room) {
        for (int64_t i = 0; i < r->shape.count; i++)
            m->elements[i] = moments_of(r, i, 1 / squared(NUDGE_RMS * nudge));
        leave_out_fills(m);
        set_yardsticks(m, nudge);
        if (!set_bias_allowances(m, nudge, room))
            status = set_pooled_variances(m, room);
    }
    free(room);
    return status;
}
