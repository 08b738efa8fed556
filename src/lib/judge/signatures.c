/* Whether a kernel's errors bear the marks of a suspect. Nothing here changes a verdict. */
#include "lib/judge/signatures.h"

#include <stdlib.h>

/* Unrelated errors have a correlation of 1 / sqrt(n) in RMS, and 4 times that once in 30,000. */
#define CHANCE_CORRELATIONS 4
#define VALUE_BINS 32

double tolcal_likeness(const spread *s, const view *replay)
{
    const number_format *const out = format_of(s->spec.out);
    double seen = 0;
    double made = 0;
    double both = 0;
    double weighed = 0;
    for (int64_t first = 0; first < replay->count; first += CHUNK) {
        double values[3][CHUNK];
        const int count = (int)min_i64(replay->count - first, CHUNK);
        tolcal_read(&s->actual, first, count, values[0]);
        tolcal_read(replay, first, count, values[1]);
        tolcal_read(&s->reference, first, count, values[2]);
        for (int i = 0; i < count; i++) {
            /* The last rounding is common to every suspect, and so is no evidence. */
            const double nearest = round_to(out, values[2][i]);
            const double x = values[0][i] - nearest;
            const double y = round_to(out, values[1][i]) - nearest;
            const double variance =
                s->squares[first + i] / s->reruns + tolcal_rounding_variance(s, nearest);
            if (!(variance > 0 && isfinite(x + y + variance)))
                continue;
            seen += x * x / variance;
            made += y * y / variance;
            both += x * y / variance;
            weighed += x != 0;
        }
    }
    const double correlation = both / sqrt(seen * made);
    const bool as_large = made > seen / 2 && made < seen * 2;
    return as_large && correlation > fmin(CHANCE_CORRELATIONS / sqrt(weighed), ALL_BUT_SAME)
               ? correlation
               : 0;
}

/* Errors in deviations, added up within ranges of the expected value. */
typedef struct {
    double sums[VALUE_BINS];
    double squares;
} binned_errors;

/* The share of the squares that each range's mean accounts for. */
static double explained_share(const binned_errors *b, const double counts[VALUE_BINS])
{
    double explained = 0;
    for (int bin = 0; bin < VALUE_BINS; bin++)
        if (counts[bin] > 0)
            explained += b->sums[bin] * b->sums[bin] / counts[bin];
    return b->squares > 0 ? explained / b->squares : 0;
}

static void add_error(binned_errors *b, int bin, double error)
{
    b->sums[bin] += error;
    b->squares += error * error;
}

/* Each range starts at its edge, and holds about as many outputs as any other. */
static void find_edges(const view *expected, double edges[VALUE_BINS])
{
    double sample[CHUNK];
    const int count = tolcal_read_sample(expected, sample);
    for (int i = 0; i < count; i++)
        sample[i] = isfinite(sample[i]) ? sample[i] : 0;
    qsort(sample, (size_t)count, sizeof *sample, compare_doubles);
    for (int bin = 0; bin < VALUE_BINS; bin++)
        edges[bin] = count ? sample[bin * count / VALUE_BINS] : 0;
}

static int bin_of(const double edges[VALUE_BINS], double value)
{
    int bin = 0;
    for (int step = VALUE_BINS / 2; step > 0; step /= 2)
        if (value >= edges[bin + step])
            bin += step;
    return bin;
}

bool tolcal_errors_follow_values(const spread *s)
{
    double edges[VALUE_BINS];
    double counts[VALUE_BINS] = {0};
    double count = 0;
    binned_errors kernel = {0};
    binned_errors reruns[KEPT_RERUNS / 2] = {0}; /* those that give each element noise of its own */
    find_edges(&s->expected, edges);
    for (int64_t first = 0; first < s->actual.count; first += CHUNK) {
        double actual[CHUNK];
        double expected[CHUNK];
        const int length = (int)min_i64(s->actual.count - first, CHUNK);
        tolcal_read(&s->actual, first, length, actual);
        tolcal_read(&s->expected, first, length, expected);
        for (int i = 0; i < length; i++) {
            const double deviation =
                sqrt(s->squares[first + i] / s->reruns + tolcal_rounding_variance(s, expected[i]));
            const double error = actual[i] - expected[i];
            if (!(deviation > 0 && isfinite(deviation + error)))
                continue;
            const int bin = bin_of(edges, expected[i]);
            counts[bin]++;
            count++;
            add_error(&kernel, bin, error / deviation);
            for (int64_t r = 0; r < KEPT_RERUNS / 2; r++)
                add_error(&reruns[r], bin,
                          s->kept[2 * r * s->actual.count + first + i] / deviation);
        }
    }
    /* Independent errors give a chi-square over their count, which is twice its mean once in 1,500.
     * Shared ones give more, as the reruns show; with one degree of freedom, three times the
     * largest of four is passed about once in ten. Below a tenth, most of the error is something
     * else. */
    double limit = fmax(2 * VALUE_BINS / count, 0.1);
    for (int r = 0; r < KEPT_RERUNS / 2; r++)
        limit = fmax(limit, 3 * explained_share(&reruns[r], counts));
    return explained_share(&kernel, counts) > limit;
}
