/* Summaries of an operand's lines. */
#include "lib/noise/lines.h"

#define LANES 8

/* A chunk of the line, from `done` on. */
HOST_DEVICE void read_chunk_of_line(const line_source *s, int64_t done, int count, double *values)
{
    double room[CHUNK];
    const double *x = tolcal_peek(s->values, s->start + done, count, room);
    if (s->factors) {
        tolcal_read(s->factors, s->factor_start + done, count, values);
        for (int i = 0; i < count; i++)
            values[i] *= x[i];
        x = values;
    }
#pragma omp simd
    for (int i = 0; i < count; i++)
        values[i] = fabs(x[i]) < INFINITY ? x[i] : 0;
}

/* ---- Size ---- */

typedef struct {
    long double squares; /* for their range */
    double magnitudes;
} moment_sums;

/* In lanes, and so in an order that no compiler changes. x has room to be padded with zeros. */
HOST_DEVICE void add_moments(moment_sums *s, double *x, int count)
{
    double lanes[2][LANES] = {{0}};
    double magnitudes = 0;
    double squares = 0;
    for (int i = count; i % LANES; i++)
        x[i] = 0;
    for (int i = 0; i < count; i += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            lanes[0][lane] += fabs(x[i + lane]);
            lanes[1][lane] += x[i + lane] * x[i + lane];
        }
    for (int lane = 0; lane < LANES; lane++) {
        magnitudes += lanes[0][lane];
        squares += lanes[1][lane];
    }
    s->magnitudes += magnitudes;
    if (isnormal(squares) || magnitudes == 0)
        s->squares += squares;
    else
        for (int i = 0; i < count; i++)
            s->squares += (long double)x[i] * x[i];
}

static line_size size_from(const moment_sums *s, int64_t n)
{
    const double count = (double)max_i64(n, 1);
    return (line_size){(double)sqrtl(s->squares / count), s->magnitudes / count};
}

VECTORISED static line_size measure_line(const line_source *source, const double *weights)
{
    moment_sums sums = {0};
    for (int64_t done = 0; done < source->n; done += CHUNK) {
        const int count = (int)min_i64(source->n - done, CHUNK);
        double x[CHUNK];
        read_chunk_of_line(source, done, count, x);
        for (int i = 0; weights && i < count; i++)
            x[i] *= weights[done + i];
        add_moments(&sums, x, count);
    }
    return size_from(&sums, source->n);
}

line_size tolcal_size_of_line(const line_source *source, const double *weights)
{
    return measure_line(source, weights);
}

/* ---- A running sum that climbs ---- */

/* Below this the curves are within a small factor of the worst case, which covers any pattern. */
#define SHORTEST_PATTERN 16
/* A random walk spans over x RMS results with a chance of about 8 (1 - Phi(x)) (Feller, 1951): for
 * 6, once in 1e8. */
#define CHANCE_SPAN 6

/* The running sum is looked at once in a block, the largest power of two up to sqrt(n) / 2. Within
 * one it cannot move by more than chance moves it. */
static int block_of(int64_t n)
{
    return (int)fmin(fmax(binade(sqrt((double)n) / 2), 1), CHUNK);
}

VECTORISED static double span_of_running_sum(const line_source *source)
{
    const int block = block_of(source->n);
    double sum = 0;
    double lowest = 0;
    double highest = 0;
    for (int64_t done = 0; done < source->n; done += CHUNK) {
        const int count = (int)min_i64(source->n - done, CHUNK);
        double x[CHUNK];
        read_chunk_of_line(source, done, count, x);
        for (int first = 0; first < count; first += block) {
            double part = 0;
            for (int i = first; i < first + block && i < count; i++)
                part += x[i];
            sum += part;
            lowest = smaller(lowest, sum);
            highest = larger(highest, sum);
        }
    }
    return highest - lowest;
}

/* A sorted line spans at least half of its magnitudes, which marks it however short it is. */
static double climb_of(const line_source *source, line_size plain)
{
    const double n = (double)source->n;
    const double span = span_of_running_sum(source);
    const bool climbs = span > CHANCE_SPAN * plain.rms * sqrt(n) || span > plain.mean * n / 2;
    return climbs ? span / (plain.mean * n) : 0;
}

/* ---- Values that repeat ---- */

#define BUCKET_BITS 6

/* A count sketch (Charikar, Chen and Farach-Colton, 2002). Each value adds 1 or -1, as its hash
 * says, to one bucket; the buckets' squares then add up to about the sum of m^2, over values that
 * come m times. */
typedef struct {
    int64_t counts[1 << BUCKET_BITS][2][2]; /* by bucket, the hash's sign, and the value's */
    int64_t nonzero;
    int64_t even_rises; /* values that are as far from the last as that was from the one before */
} sketch;

VECTORISED static void add_to_sketch(sketch *s, const line_source *source, int64_t done, int count)
{
    double x[CHUNK];
    uint32_t places[CHUNK];
    int64_t nonzero = 0;
    int64_t even_rises = 0;
    read_chunk_of_line(source, done, count, x);
#pragma omp simd reduction(+ : nonzero)
    for (int i = 0; i < count; i++) {
        uint32_t hash = (uint32_t)(double_bits(fabs(x[i])) >> (52 - ALIKE_BITS)) * 0x1e3779b1U;
        hash = (hash ^ hash >> 16) * 0x7feb352dU;
        places[i] = hash >> (31 - BUCKET_BITS) << 1 | (x[i] < 0);
        nonzero += x[i] != 0;
    }
#pragma omp simd reduction(+ : even_rises)
    for (int i = 2; i < count; i++)
        even_rises += (x[i] != 0) & (x[i] != x[i - 1]) & (x[i] - x[i - 1] == x[i - 1] - x[i - 2]);
    for (int i = 0; i < count; i++)
        s->counts[places[i] >> 2][places[i] >> 1 & 1][places[i] & 1] += x[i] != 0;
    s->nonzero += nonzero;
    s->even_rises += even_rises;
}

/* A negative value counts as `negative` copies of its magnitude: 1 or -1. */
static double repeats_of(const sketch *s, int64_t negative)
{
    const double count = (double)s->nonzero;
    double squares = 0;
    if (count < SHORTEST_PATTERN)
        return 0;
    /* A ramp, such as arange, repeats its low bits, which are those that round. */
    if (2 * s->even_rises > s->nonzero)
        return 1;
    for (int i = 0; i < COUNT_OF(s->counts); i++) {
        const int64_t up = s->counts[i][0][0] + negative * s->counts[i][0][1];
        const int64_t down = s->counts[i][1][0] + negative * s->counts[i][1][1];
        squares += (double)(up - down) * (double)(up - down);
    }
    /* Distinct values give `count`, give or take sqrt(2 / 64) of it; twice that is no chance. */
    return fmin(fmax(squares - 2 * count, 0) / (count * (count - 2)), 1);
}

#define SAMPLED_STRETCHES 16
#define SHORTEST_STRETCH 8 /* in which a ramp has over half of its rises even */

/* A sample of c values, which repeat with a chance r, has squares of c (1 + r c). With r c = 8,
 * repeats_of() finds 7/8 of r, give or take a fifth. So a quarter of r rules r out. */
static bool sample_rules_out(const line_source *source, double least)
{
    const double stretch = fmax(ceil(8 / least / SAMPLED_STRETCHES), SHORTEST_STRETCH);
    const int64_t apart = source->n / SAMPLED_STRETCHES;
    if (stretch > CHUNK || 2 * stretch > (double)apart)
        return false;
    sketch sample = {0};
    for (int i = 0; i < SAMPLED_STRETCHES; i++)
        add_to_sketch(&sample, source, i * apart, (int)stretch);
    const bool is_full_enough = 3 * (double)sample.nonzero >= SAMPLED_STRETCHES * stretch;
    return is_full_enough && repeats_of(&sample, 1) < least / 4;
}

static void find_repeats(const line_source *source, double least, line *found)
{
    if (sample_rules_out(source, least))
        return;
    sketch whole = {0};
    for (int64_t done = 0; done < source->n; done += CHUNK)
        add_to_sketch(&whole, source, done, (int)min_i64(source->n - done, CHUNK));
    found->repeats = repeats_of(&whole, -1);
    found->unsigned_repeats = repeats_of(&whole, 1);
    found->nonzero = (double)whole.nonzero;
}

/* ---- Values on one grid ---- */

HOST_DEVICE double lowest_bit(double size)
{
    const uint64_t bits = double_bits(size);
    const bool is_power_of_two = (bits << 12) == 0;
    return is_power_of_two ? size : size - double_from_bits(bits & (bits - 1));
}

/* Most lines show a bit that is too fine at once, so the first look is a short one. */
VECTORISED static double grain_of(const line_source *source, double least)
{
    double grain = INFINITY;
    int most = SHORTEST_PATTERN;
    for (int64_t done = 0; done < source->n; done += most, most = CHUNK) {
        const int count = (int)min_i64(source->n - done, most);
        double x[CHUNK];
        read_chunk_of_line(source, done, count, x);
#pragma omp simd reduction(min : grain)
        for (int i = 0; i < count; i++)
            grain = smaller(grain, x[i] != 0 ? lowest_bit(fabs(x[i])) : INFINITY);
        if (grain < least)
            return 0;
    }
    return grain;
}

/* ---- All of them ---- */

/* `plain` is the line's size, if that is known. */
static void find_patterns(const line_source *source, pattern_search search, const line_size *plain,
                          line *found)
{
    const bool is_long = source->n >= SHORTEST_PATTERN;
    *found = (line){.size = found->size, .nonzero = (double)source->n};
    if (search.least_grain < INFINITY)
        found->grain = grain_of(source, search.least_grain);
    if (is_long && search.least_repeats <= 1)
        find_repeats(source, search.least_repeats, found);
    if (!search.climb && found->grain == 0)
        return;
    const line_size size = plain ? *plain : measure_line(source, NULL);
    found->plain_rms = size.rms;
    if (is_long && search.climb)
        found->climb = climb_of(source, size);
}

void tolcal_find_patterns(const line_source *source, pattern_search search, line *found)
{
    find_patterns(source, search, NULL, found);
}

line tolcal_summarise_line(const line_source *source, pattern_search search)
{
    const line_size size = measure_line(source, NULL);
    line found = {.size = size};
    find_patterns(source, search, &size, &found);
    return found;
}
