/* One look at one output of one run. */
#include "lib/kernel/survey.h"

#include "lib/kernel/nudge.h"
#include "lib/kernel/places.h"
#include "lib/kernel/thresholds.h"

void tolcal_read_run(const run_views *run, int64_t first, int64_t end, run_chunk *chunk)
{
    const view *const plain = run->plain.array.data ? &run->plain : &run->exact;
    const number_format f = *format_of(run->actual.array.dtype);
    chunk->count = (int)min_i64(end - first, CHUNK);
    tolcal_read(&run->actual, first, chunk->count, chunk->actual);
    tolcal_read(&run->exact, first, chunk->count, chunk->exact);
    tolcal_read(plain, first, chunk->count, chunk->plain);
    for (int i = 0; plain->array.dtype != run->actual.array.dtype && i < chunk->count; i++)
        chunk->plain[i] = round_to(&f, chunk->plain[i]);
}

/* Past the type's range, a cast gives infinity, or NaN if the type has none, or the largest value.
 * Near the end of the range, a kernel may be as far off as one element's limit allows. */
static bool matches_extreme(const number_format *f, double actual, double exact)
{
    if (isnan(exact))
        return isnan(actual);
    if (actual == exact || actual == round_to(f, exact))
        return true;
    if (isfinite(actual) && fabs(actual - exact) <= ELEMENT_FACTOR / 2 * step_at(f, actual))
        return true;
    if (fabs(exact) <= f->max)
        return false;
    return (f->saturates && actual == copysign(f->max, exact)) ||
           (!f->has_infinity && isnan(actual));
}

bool tolcal_is_odd_mismatch(const number_format *f, const element_values *x, bool is_nudged)
{
    if (!is_measurable(f, x->exact))
        return !matches_extreme(f, x->actual, x->exact);
    if (fabs(x->actual) <= LARGEST_MEASURED) /* so the reference gives integers */
        return x->actual != round_to(f, x->exact) && x->actual != x->plain;
    /* A nudge may bring a value so near the end of the range that noise takes it past. */
    const bool is_near_end = fabs(x->exact) >= f->max - ELEMENT_FACTOR / 2 * step_at(f, f->max);
    return !(is_nudged && is_near_end && !isnan(x->actual));
}

uint64_t tolcal_digest(const view *v)
{
    const number_format *const f = format_of(v->array.dtype);
    uint64_t digest = 0;
    for (int64_t first = 0; first < v->count; first += CHUNK) {
        const int count = (int)min_i64(v->count - first, CHUNK);
        int64_t offsets[CHUNK];
        tolcal_read_offsets(v, first, count, offsets);
        for (int i = 0; i < count; i++)
            digest += scramble_bits(load_bits(f, v->array.data, offsets[i]) +
                                    (uint64_t)(first + i) * UINT64_C(0x9e3779b97f4a7c15));
    }
    return digest;
}

/* A negative number and a u64 of 2^63 or more may have the same bits. */
static bool is_same_integer(const view *a, int64_t x, const view *b, int64_t y)
{
    return x == y && (x >= 0 || (a->array.dtype == TOLCAL_U64) == (b->array.dtype == TOLCAL_U64));
}

/* Near a tie or a jump, the reference in its own types may rightly give another integer. */
static void survey_integers(const run_views *run, survey *s)
{
    const view *const as_it_ran = run->plain.array.data ? &run->plain : &run->exact;
    for (int64_t first = 0; first < s->count; first += CHUNK) {
        const int count = (int)min_i64(s->count - first, CHUNK);
        int64_t actual[CHUNK];
        int64_t exact[CHUNK];
        int64_t plain[CHUNK];
        tolcal_read_integers(&run->actual, first, count, actual);
        tolcal_read_integers(&run->exact, first, count, exact);
        tolcal_read_integers(as_it_ran, first, count, plain);
        for (int i = 0; i < count; i++) {
            if (is_same_integer(&run->actual, actual[i], &run->exact, exact[i]) ||
                is_same_integer(&run->actual, actual[i], as_it_ran, plain[i]))
                continue;
            const element_values x = {integer_value(format_of(run->actual.array.dtype), actual[i]),
                                      integer_value(format_of(run->exact.array.dtype), exact[i]),
                                      NAN};
            note_mismatch(&s->mismatch, 0, first + i, &x);
        }
    }
}

/* Sums of squares. `beyond` is for what is left of each error after the output's own rounding. */
typedef struct {
    double count, values, errors, beyond, rounding, reference, from_plain;
} survey_sums;

static void add_odd_element(const run_views *run, int64_t index, const element_values *x, survey *s)
{
    const number_format *const f = format_of(run->actual.array.dtype);
    s->nans += isnan(x->exact);
    s->overflows += !isnan(x->exact) && !is_measurable(f, x->exact);
    s->unfinite += !isfinite(x->actual);
    if (tolcal_is_odd_mismatch(f, x, false))
        note_mismatch(&s->mismatch, 0, index, x);
    else if (isnan(x->exact) && s->first_nan.index < 0)
        s->first_nan = (shown_value){index, x->actual, x->exact};
}

/* The largest error of a row so far, over its element's value or `floor`, if that is larger. */
typedef struct {
    double floor, ratio;
    shown_value at;
} worst_element;

static survey_sums sum_row(const run_views *run, int64_t start, int64_t width, double slack,
                           worst_element worst[2], survey *s)
{
    const number_format f = *format_of(run->actual.array.dtype);
    const bool is_for_integers = !is_float(run->exact.array.dtype);
    survey_sums sums = {0};
    for (int64_t first = start; first < start + width; first += CHUNK) {
        run_chunk chunk;
        tolcal_read_run(run, first, start + width, &chunk);
        for (int i = 0; i < chunk.count; i++) {
            const element_values x = {chunk.actual[i], chunk.exact[i], chunk.plain[i]};
            const bool is_measured =
                is_measurable(&f, x.exact) && fabs(x.actual) <= LARGEST_MEASURED;
            if (!is_measured || is_for_integers)
                add_odd_element(run, first + i, &x, s);
            if (!is_measured)
                continue;
            const double step = step_at(&f, x.exact);
            const double beyond = larger(fabs(x.actual - x.exact) - step / 2 - slack, 0);
            sums.count++;
            sums.values += squared(x.exact);
            sums.errors += squared(x.actual - x.exact);
            sums.beyond += squared(beyond);
            sums.rounding += squared(step) / 12;
            sums.reference += fabs(x.plain) <= LARGEST_MEASURED ? squared(x.plain - x.exact) : 0;
            sums.from_plain += squared(x.actual - x.plain);
            for (worst_element *w = worst; w < worst + 2; w++)
                if (beyond > w->ratio * larger(fabs(x.exact), w->floor)) {
                    w->ratio = beyond / larger(fabs(x.exact), w->floor);
                    w->at = (shown_value){first + i, x.actual, x.exact};
                }
        }
    }
    return sums;
}

/* Of the values that the output's type can hold. */
static double measurable_rms(const run_views *run, int64_t start, int64_t width)
{
    const double most = smaller(format_of(run->actual.array.dtype)->max, LARGEST_MEASURED);
    double squares = 0;
    double count = 0;
    for (int64_t first = start; first < start + width; first += CHUNK) {
        double room[CHUNK];
        const int length = (int)min_i64(start + width - first, CHUNK);
        const double *const values = tolcal_peek(&run->exact, first, length, room);
#pragma omp simd reduction(+ : squares, count)
        for (int i = 0; i < length; i++) {
            squares += fabs(values[i]) <= most ? squared(values[i]) : 0;
            count += fabs(values[i]) <= most ? 1 : 0;
        }
    }
    return sqrt(squares / larger(count, 1));
}

static double ratio_of(double error, double values)
{
    return error > 0 ? error / values : 0;
}

static void survey_floats(const run_views *run, double slack, survey *s)
{
    const int64_t width = row_width(&run->actual);
    const double typical = measurable_rms(run, 0, s->count);
    /* A row that is smaller than this is as good as zero beside the others, and is often a sum
     * whose terms cancel. */
    const double least = USELESS_ERROR * typical;
    survey_sums all = {0};
    worst_element worst[2] = {{0}};
    for (int64_t start = 0; start < s->count; start += width) {
        const double own = measurable_rms(run, start, width);
        worst[0].floor = larger(own, least);
        worst[1].floor = larger(own, typical);
        const survey_sums row = sum_row(run, start, width, slack, worst, s);
        const double error = sqrt(row.beyond / larger(row.count, 1)) / LINE_FACTOR;
        s->excess = larger(s->excess, ratio_of(error, worst[0].floor));
        s->large_excess = larger(s->large_excess, ratio_of(error, worst[1].floor));
        all.count += row.count;
        all.values += row.values;
        all.errors += row.errors;
        all.beyond += row.beyond;
        all.rounding += row.rounding;
        all.reference += row.reference;
        all.from_plain += row.from_plain;
    }
    const double count = larger(all.count, 1);
    const double whole = ratio_of(sqrt(all.beyond), sqrt(all.values));
    s->values = sqrt(all.values / count);
    s->errors = sqrt(all.errors / count);
    s->rounding = sqrt(all.rounding / count);
    s->reference = sqrt(all.reference / count);
    s->from_plain = sqrt(all.from_plain / count);
    s->excess = larger(larger(s->excess, whole), worst[0].ratio / ELEMENT_FACTOR);
    s->large_excess = larger(larger(s->large_excess, whole), worst[1].ratio / ELEMENT_FACTOR);
    s->worst = worst[0].at;
}

survey tolcal_survey(const run_views *run, double slack, float *marks)
{
    survey s = {
        .count = run->actual.count, .first_nan.index = -1, .digest = tolcal_digest(&run->actual)};
    s.mismatch.marks = marks;
    if (!is_float(run->actual.array.dtype))
        survey_integers(run, &s);
    else if (s.count)
        survey_floats(run, slack, &s);
    s.mismatch.marks = NULL;
    return s;
}
