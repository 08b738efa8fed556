/* Repeating a few outputs as a suspect kernel would compute them. */
#include "lib/check/replay.h"

#include <stdlib.h>

#define MOST_TERMS (1 << 18) /* over all the outputs: a few milliseconds for each suspect */
#define FEWEST_REPLAYED 2
#define MOST_LANES 256
#define TILE_TERMS 64 /* a usual tile of K */

static void read_line(const measured_input *input, int64_t output, double *values)
{
    const int64_t n = input->set.n;
    tolcal_read(&input->set.values, tolcal_offset_of(&input->places, output) * n, n, values);
}

static double rounded_to(tolcal_dtype dtype, double x)
{
    if (dtype == TOLCAL_F32)
        return (float)x;
    return dtype ? round_to(format_of(dtype), x) : x;
}

static double as_read(suspect k, double x)
{
    if (k.tf32 == INPUTS_TRUNCATED)
        return truncate_to(format_of(TOLCAL_TF32), x);
    return k.tf32 == INPUTS_ROUNDED ? round_to(format_of(TOLCAL_TF32), x) : x;
}

static double add_up(suspect k, const double *a, const double *b, int64_t n)
{
    double sums[MOST_LANES] = {0};
    const int lanes = (int)max_i64(k.lanes, 1);
    assert(lanes <= MOST_LANES && (lanes & (lanes - 1)) == 0);
    for (int64_t i = 0; i < n; i++) {
        const double term = as_read(k, a[i]) * as_read(k, b[i]);
        double *const sum = &sums[i & (lanes - 1)];
        *sum = rounded_to(k.acc, *sum + (k.rounds_products ? rounded_to(k.acc, term) : term));
    }
    for (int half = lanes / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            sums[lane] = rounded_to(k.joins_narrowly ? k.acc : 0, sums[lane] + sums[lane + half]);
    return sums[0];
}

static int64_t slice_start(suspect k, int64_t n, int64_t part)
{
    const int64_t parts = max_i64(k.split_k, 1);
    if (k.slicing == SLICES_EVEN)
        return n * part / parts;
    const int64_t unit = k.slicing == SLICES_OF_TILES ? TILE_TERMS : 1;
    return min_i64(part * ceil_div(n, parts * unit) * unit, n);
}

static double result_of(const replay *p, suspect k, int output)
{
    double total = 0;
    for (int64_t part = 0; part < max_i64(k.split_k, 1); part++) {
        const int64_t start = slice_start(k, p->n, part);
        const int64_t at = output * p->n + start;
        total += rounded_to(
            k.partial, add_up(k, p->a + at, p->b + at, slice_start(k, p->n, part + 1) - start));
    }
    return total * p->factor;
}

/* Outputs that are the nearest value to their reference tell nothing, so the others go first. */
static void choose_outputs(const comparison *c, int count, int64_t *outputs)
{
    const int sampled = (int)min_i64(c->actual.count, (int64_t)8 * CHUNK);
    int chosen = 0;
    for (int telling = 1; telling >= 0; telling--)
        for (int i = 0; i < sampled && chosen < count; i++) {
            const int64_t output = tolcal_sample_place(&c->actual, i, sampled);
            const double actual = element_at(&c->actual, output);
            const double expected = element_at(&c->expected, output);
            if ((actual != rounded_to(c->out, expected)) == telling)
                outputs[chosen++] = output;
        }
}

void tolcal_prepare_replay(const comparison *c, const tolcal_spec *spec, const output_terms *terms,
                           replay *p)
{
    *p = (replay){.n = terms->a.set.n, .out = spec->out, .factor = spec->alpha.value};
    if (!terms->a.lines || p->n == 0 || selects(spec->op) || spec->beta.value != 0)
        return;
    const int count = (int)min_i64(min_i64(c->actual.count, REPLAYED), MOST_TERMS / p->n);
    p->a = count < FEWEST_REPLAYED ? NULL : malloc(2 * (size_t)(count * p->n) * sizeof *p->a);
    if (!p->a)
        return;
    p->count = count;
    p->b = p->a + count * p->n;
    if (spec->op == TOLCAL_MEAN)
        p->factor /= (double)p->n;
    int64_t outputs[REPLAYED] = {0};
    choose_outputs(c, count, outputs);
    for (int i = 0; i < count; i++) {
        const int64_t output = outputs[i];
        tolcal_read(&c->actual, output, 1, &p->actual[i]);
        tolcal_read(&c->expected, output, 1, &p->expected[i]);
        read_line(&terms->a, output, p->a + i * p->n);
        if (terms->b.lines)
            read_line(&terms->b, output, p->b + i * p->n);
        else
            tolcal_read_or_fill(&(view){0}, 1, 0, (int)p->n, p->b + i * p->n);
        p->exact[i] = result_of(p, (suspect){0}, i);
    }
}

/* Whether the suspect's results leave under a tenth of the squared distance that exact ones do. */
static bool accounts_for(const replay *p, suspect kernel, const double *seen)
{
    double allowed = 0;
    double left = 0;
    for (int i = 0; i < p->count; i++) /* among very few outputs, a tenth could be luck */
        allowed += pow(seen[i] - rounded_to(p->out, p->exact[i]), 2) / (p->count < 8 ? 100 : 10);
    for (int i = 0; i < p->count && left < allowed; i++)
        left += pow(seen[i] - rounded_to(p->out, result_of(p, kernel, i)), 2);
    return left < allowed;
}

bool tolcal_made_actual(const replay *p, suspect kernel)
{
    return accounts_for(p, kernel, p->actual);
}

bool tolcal_made_expected(const replay *p, suspect kernel)
{
    return accounts_for(p, kernel, p->expected);
}

bool tolcal_errors_between(const replay *p, suspect best, suspect worst)
{
    const double leeway = 2.5; /* an RMS of a few outputs, from a kernel that is only of the kind */
    double seen = 0;
    double least = 0;
    double most = 0;
    for (int i = 0; i < p->count; i++) {
        seen += pow(p->actual[i] - p->exact[i], 2);
        least += pow(rounded_to(p->out, result_of(p, best, i)) - p->exact[i], 2);
        most += pow(rounded_to(p->out, result_of(p, worst, i)) - p->exact[i], 2);
    }
    return sqrt(seen) * leeway >= sqrt(fmin(least, most)) &&
           sqrt(seen) <= leeway * sqrt(fmax(least, most));
}
