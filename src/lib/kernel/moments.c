/* From an output's record to each element's moments, and the yardsticks for them. */
#include "lib/kernel/moments.h"

#include <stdlib.h>

#include "lib/kernel/nudge.h"
#include "lib/kernel/places.h"

/* A constant rounded to f32, or a polynomial that stands for a function, errs alike in every run.
 * CUDA documents up to 2 ulps for its common functions, which is this many unit roundoffs. */
#define CONSTANT_ROUNDOFFS 4
/* Each truncated factor is too small by 0.72 unit roundoffs at the mean. Three products have six.
 */
#define TRUNCATION_ROUNDOFFS 4.4
/* That mean is sqrt(3) deviations of its error, and of six together, sqrt(18). */
#define TRUNCATION_DEVIATIONS 4.3
#define FILL_GAP 256 /* see leave_out_fills() */
#define FIT_SWEEPS 3 /* see fit_rows_and_columns() */

static element_moments moments_of(const error_record *r, int64_t i, double nudge)
{
    const element_sums *const sums = &r->sums[i];
    const int runs = r->runs;
    if (isnan(sums->given))
        return (element_moments){0};
    element_moments e = {.value = sums->given + sums->moved / runs, .level = 1};
    for (int run = 1; run <= runs; run++)
        e.mean += r->errors[run][i] / runs;
    for (int run = 1; run <= runs; run++)
        e.noise += pow(r->errors[run][i] - e.mean, 2) / (runs - 1);

    /* The nudges show how far the result moves for a relative change in every input. */
    const double moves =
        larger(sums->moved_squares - sums->moved * sums->moved / runs, 0) / (runs - 1);
    e.sensitivity = moves / pow(NUDGE_RMS * nudge, 2);

    const double rounding = pow(step_at(r->format, e.value), 2) / 12;
    e.reference = larger(sums->plain_squares / runs, sums->modelled + rounding);
    e.excused = larger(sums->plain * sums->plain - sums->plain_squares, 0) / (runs * (runs - 1));
    if (is_truth_rounded(r)) { /* and in the same way, unless it moves */
        const double step = step_at(r->exact_format, e.value);
        e.reference += step * step / 12;
        e.excused += moves < step * step ? step * step / 4 : 0;
    }
    return e;
}

static bool is_correctly_rounded(const moments *m, int64_t i)
{
    const element_moments *const e = &m->elements[i];
    return m->record->sums[i].largest <= step_at(m->record->format, e->value) &&
           total_square(e, m->record->runs) <= pow(step_at(m->record->format, e->value), 2) / 4;
}

/* A mask's -1e9 would set every scale. It shows as a value that is as exact as its type allows, and
 * far larger than those that are not. */
static void leave_out_fills(moments *m)
{
    const int64_t count = m->record->shape.count;
    double squares = 0;
    double inexact = 0;
    for (int64_t i = 0; i < count; i++)
        if (m->elements[i].level > 0 && !is_correctly_rounded(m, i)) {
            squares +=
                pow(m->elements[i].value, 2) + total_square(&m->elements[i], m->record->runs);
            inexact++;
        }
    const double largest = inexact > 0 ? FILL_GAP * sqrt(squares / inexact) : INFINITY;
    for (int64_t i = 0; i < count; i++)
        if (fabs(m->elements[i].value) > largest && is_correctly_rounded(m, i))
            m->elements[i] = (element_moments){0};
}

double tolcal_typical_moment(const moments *m, double (*field)(const element_moments *e))
{
    const view *const shape = &m->record->shape;
    const int sampled = (int)min_i64(shape->count, CHUNK);
    double values[CHUNK];
    size_t count = 0;
    for (int i = 0; i < sampled; i++) {
        values[count] = field(&m->elements[tolcal_sample_place(shape, i, sampled)]);
        count += values[count] > 0;
    }
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[count / 2] : 0;
}

/* Each line's factor becomes the mean of its variances over the factors of the lines that cross it.
 * Element k of line i is at i * apart + k * stride. */
static void fit_lines(const moments *m, const double *variances, double *factors, int64_t lines,
                      int64_t apart, const double *crossing, int64_t length, int64_t stride)
{
    for (int64_t i = 0; i < lines; i++) {
        double sum = 0;
        double count = 0;
        for (int64_t k = 0; k < length; k++) {
            const int64_t at = i * apart + k * stride;
            if (m->elements[at].level > 0 && crossing[k] > 0) {
                sum += variances[at] / crossing[k];
                count++;
            }
        }
        factors[i] = sum / larger(count, 1);
    }
}

/* Replaces variances by the likeliest product of a factor for each row and one for each column,
 * found by fitting each kind in turn. Lines too short to average over count as one. */
static tolcal_status fit_rows_and_columns(const moments *m, double *variances)
{
    const view *const shape = &m->record->shape;
    const int64_t width = row_width(shape);
    const int64_t height = shape->count / width;
    double *const rows = malloc((size_t)(height + width) * sizeof *rows);
    if (!rows)
        return TOLCAL_NO_MEMORY;
    double *const columns = rows + height;
    for (int64_t j = 0; j < width; j++)
        columns[j] = 1;
    fit_lines(m, variances, rows, height, width, columns, width, 1);
    for (int sweep = 1; sweep < FIT_SWEEPS && height >= FEWEST_IN_LINE; sweep++) {
        fit_lines(m, variances, columns, width, 1, rows, height, width);
        fit_lines(m, variances, rows, height, width, columns, width, 1);
    }
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++)
            variances[i * width + j] = rows[i] * columns[j];
    free(rows);
    return TOLCAL_OK;
}

static double scale_field(const element_moments *e)
{
    return e->value * e->value + e->sensitivity;
}

/* Where the kernel rounds as the reference does, what lasts is the same element for element. Where
 * it does not, only the size is alike, so an element may also have its neighbours' share. */
static tolcal_status set_excuses(moments *m, tolcal_dtype constants, double *room)
{
    const int64_t count = m->record->shape.count;
    const double per_scale = pow(CONSTANT_ROUNDOFFS * unit_roundoff(format_of(constants)), 2);
    const double typical = tolcal_typical_moment(m, scale_field);
    for (int64_t i = 0; i < count; i++)
        room[i] = m->elements[i].excused;
    if (fit_rows_and_columns(m, room))
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        element_moments *const e = &m->elements[i];
        e->excused = larger(e->excused, smaller(room[i], 4 * e->reference));
        e->constants = per_scale * larger(scale_field(e), typical);
    }
    return TOLCAL_OK;
}

static tolcal_status set_levels(moments *m, double *room)
{
    const int64_t count = m->record->shape.count;
    double noise = 0;
    for (int64_t i = 0; i < count; i++) {
        const element_moments *const e = &m->elements[i];
        room[i] = larger(e->noise, e->reference);
        noise += e->noise;
        m->values += e->value * e->value;
        m->count += e->level > 0;
    }
    const double relative = m->values > 0 ? noise / m->values : 0;
    m->values /= (double)max_i64(m->count, 1);
    if (fit_rows_and_columns(m, room))
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        element_moments *const e = &m->elements[i];
        const double own = larger(e->reference, relative * e->value * e->value);
        if (e->level > 0)
            e->level = larger(larger(room[i], own), larger(e->constants / 64, SMALLEST_VARIANCE));
    }
    return TOLCAL_OK;
}

void tolcal_excuse_stuck(moments *m, double variance)
{
    const int64_t width = row_width(&m->record->shape);
    m->stuck = variance;
    for (element_moments *row = m->elements; row < m->elements + m->record->shape.count;
         row += width) {
        double values = 0;
        for (int64_t j = 0; j < width; j++)
            values += row[j].value * row[j].value / (double)width;
        for (int64_t j = 0; j < width; j++)
            row[j].excused += variance * values;
    }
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

tolcal_status tolcal_take_moments(const error_record *r, double nudge, tolcal_dtype constants,
                                  moments *m)
{
    const size_t count = (size_t)r->shape.count;
    *m = (moments){.record = r, .elements = malloc(count * sizeof *m->elements)};
    double *const room = calloc(count, sizeof *room);
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (m->elements && room) {
        for (int64_t i = 0; i < r->shape.count; i++)
            m->elements[i] = moments_of(r, i, nudge);
        leave_out_fills(m);
        if (!set_excuses(m, constants, room))
            status = set_levels(m, room);
    }
    free(room);
    return status;
}
