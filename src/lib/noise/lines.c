/* Summaries of an input's lines. */
#include "lib/noise/lines.h"

#include <float.h>
#include <stdlib.h>

#define BUCKETS 64
#define SHORTEST_TO_REPEAT 16 /* below this, the curves are close to the worst case anyway */
/* Values that agree in this many fraction bits round alike in any long f32 sum. */
#define ALIKE_BITS 14
#define CHANCE_SPAN 6 /* a random walk spans over this many RMS results once in 1e8 */

typedef struct {
    long double squares, plain_squares; /* for their range */
    double sizes, plain_sizes;
    double sum, lowest, highest;
    double grain;
    int64_t nonzero;
    double last, last_rise;
    int64_t even_rises; /* values that are as far from the last as that was from the one before */
    /* A count sketch (Charikar, Chen and Farach-Colton, 2002). Each value adds 1 or -1, as its hash
     * says, to one bucket; the buckets' squares then add up to about the sum of m^2, over values
     * that come m times. */
    int64_t buckets[BUCKETS];
} line_sums;

static double lowest_bit(double size)
{
    const uint64_t bits = double_bits(size);
    const bool is_power_of_two = (bits << 12) == 0;
    return is_power_of_two ? size : size - double_from_bits(bits & (bits - 1));
}

/* In a sum, the roundings of x and of -x cancel. In a product, the other factor may flip a sign. */
static void add_to_sketch(line_sums *s, double x, bool opposites_cancel)
{
    uint64_t hash = (double_bits(fabs(x)) >> (52 - ALIKE_BITS)) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t down = (hash >> 57 & 1) ^ (opposites_cancel && x < 0);
    s->buckets[hash >> 58] += 1 - 2 * (int64_t)down;
}

/* `weights` is NULL for the terms of a sum. */
static void add_values(line_sums *s, const double *values, const double *weights, int count)
{
    for (int i = 0; i < count; i++) {
        const double size = fabs(values[i]);
        if (!(size > 0 && size <= DBL_MAX))
            continue;
        const double weighted = weights ? size * weights[i] : size;
        s->squares += (long double)weighted * weighted;
        s->plain_squares += (long double)size * size;
        s->sizes += weighted;
        s->plain_sizes += size;
        s->sum += values[i];
        s->lowest = smaller(s->lowest, s->sum);
        s->highest = larger(s->highest, s->sum);
        s->grain = smaller(s->grain, lowest_bit(size));
        s->nonzero++;
        s->even_rises += values[i] != s->last && values[i] - s->last == s->last_rise;
        s->last_rise = values[i] - s->last;
        s->last = values[i];
        add_to_sketch(s, values[i], !weights);
    }
}

static double repeats_of(const line_sums *s)
{
    const double count = (double)s->nonzero;
    double squares = 0;
    if (count < SHORTEST_TO_REPEAT)
        return 0;
    for (int i = 0; i < BUCKETS; i++)
        squares += (double)s->buckets[i] * (double)s->buckets[i];
    /* A ramp, such as arange, repeats its low bits, which are those that round. */
    if (2 * s->even_rises > s->nonzero)
        return 1;
    /* Distinct values give `count`, give or take a fifth of it. */
    return fmin(fmax(squares - 2 * count, 0) / (count * (count - 2)), 1);
}

/* Line `which` of the set; times line `partner` of the factors, if there are any. */
static line summarise(const line_set *set, int64_t which, const line_set *factors, int64_t partner,
                      const double *weights)
{
    const double n = (double)max_i64(set->n, 1);
    line_sums s = {.grain = INFINITY};
    for (int64_t done = 0; done < set->n; done += CHUNK) {
        const int count = (int)min_i64(set->n - done, CHUNK);
        double values[CHUNK];
        double others[CHUNK];
        tolcal_read(&set->values, which * set->n + done, count, values);
        if (factors)
            tolcal_read(&factors->values, partner * set->n + done, count, others);
        for (int i = 0; factors && i < count; i++)
            values[i] *= others[i];
        add_values(&s, values, weights ? weights + done : NULL, count);
    }
    const double span = s.highest - s.lowest;
    const bool climbs = span > CHANCE_SPAN * sqrtl(s.plain_squares) || span > s.plain_sizes / 2;
    return (line){.rms = (double)sqrtl(s.squares / n),
                  .mean_size = s.sizes / n,
                  .plain_rms = (double)sqrtl(s.plain_squares / n),
                  .climb = climbs && set->n >= SHORTEST_TO_REPEAT ? span / s.plain_sizes : 0,
                  .repeats = repeats_of(&s),
                  .nonzero = (double)s.nonzero,
                  .grain = s.grain};
}

void tolcal_summarise_sums(const line_set *terms, const line_set *factors, line *lines)
{
    for (int64_t i = 0; i < terms->count; i++)
        lines[i] = summarise(terms, i, factors, i, NULL);
}

line tolcal_summarise_pair(const line_set *a, int64_t row, const line_set *b, int64_t column)
{
    return summarise(a, row, b, column, NULL);
}

/* The RMS of each of the n channels over some lines, as a share of the largest value among them. */
static void measure_channels(const line_set *set, int64_t first, int64_t count,
                             long double *squares, double *rms)
{
    long double most = 0;
    memset(squares, 0, (size_t)set->n * sizeof *squares);
    for (int64_t which = first; which < first + count; which++)
        for (int64_t done = 0; done < set->n; done += CHUNK) {
            const int length = (int)min_i64(set->n - done, CHUNK);
            double values[CHUNK];
            tolcal_read(&set->values, which * set->n + done, length, values);
            for (int i = 0; i < length; i++)
                if (isfinite(values[i]))
                    squares[done + i] += (long double)values[i] * values[i];
        }
    for (int64_t k = 0; k < set->n; k++)
        most = fmaxl(most, squares[k]);
    for (int64_t k = 0; k < set->n; k++)
        rms[k] = most > 0 ? (double)sqrtl(squares[k] / most) : 0;
}

/* Row RMS times column RMS is far too large when a's channel k is large just where b's is small. So
 * with alpha_k and beta_k the channels' sizes, an output's terms are given the RMS
 *
 *     rms_k(a_ik beta_k) * rms_k(b_kj alpha_k) / rms_k(alpha_k beta_k),
 *
 * which is exact if |a_ik| and |b_kj| are each a line's size times a channel's. Their mean size is
 * found in the same way. The rows take the divisor. */
bool tolcal_summarise_product(const line_set *a, const line_set *b, int64_t groups, line *rows,
                              line *columns)
{
    const int64_t n = a->n;
    long double *const squares = malloc(((size_t)n + 1) * sizeof *squares);
    double *const alpha = malloc((2 * (size_t)n + 1) * sizeof *alpha);
    for (int64_t group = 0; squares && alpha && group < groups; group++) {
        double *const beta = alpha + n;
        const int64_t row_count = a->count / groups;
        const int64_t column_count = b->count / groups;
        double shared_squares = 0;
        double shared_sizes = 0;
        measure_channels(a, group * row_count, row_count, squares, alpha);
        measure_channels(b, group * column_count, column_count, squares, beta);
        for (int64_t k = 0; k < n; k++) {
            shared_squares += alpha[k] * beta[k] * alpha[k] * beta[k];
            shared_sizes += alpha[k] * beta[k];
        }
        for (int64_t i = group * row_count; i < (group + 1) * row_count; i++) {
            rows[i] = summarise(a, i, NULL, 0, beta);
            rows[i].rms *= shared_squares > 0 ? sqrt((double)n / shared_squares) : 0;
            rows[i].mean_size *= shared_sizes > 0 ? (double)n / shared_sizes : 0;
        }
        for (int64_t j = group * column_count; j < (group + 1) * column_count; j++)
            columns[j] = summarise(b, j, NULL, 0, alpha);
    }
    const bool ok = squares && alpha;
    free(squares);
    free(alpha);
    return ok;
}

term_summary tolcal_terms_of(const line *row, const line *column, double n)
{
    term_summary t = {.scale = row->rms,
                      .magnitude = n * row->mean_size,
                      .climb = row->climb,
                      .repeats = row->repeats,
                      .nonzero = row->nonzero};
    double grain = row->grain;
    double most = t.magnitude;
    if (column) {
        t.scale *= column->rms;
        t.magnitude *= column->mean_size;
        t.climb *= column->climb;
        t.repeats *= column->repeats;
        t.nonzero = smaller(t.nonzero, column->nonzero);
        grain *= column->grain;
        most = n * row->plain_rms * column->plain_rms; /* by Cauchy and Schwarz */
    }
    /* Smaller grains may underflow in one accumulator or another. */
    t.grains = grain >= 0x1p-24 ? most / grain : INFINITY;
    return t;
}
