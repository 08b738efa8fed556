/* Bugs with no precision cause. Many are of a size that 16-bit arithmetic could also give. */
#include "problem.h"

/* A relative size from 1e-5 to 1e-2, and no smaller than the output's type can show. */
static double draw_error(problem *p)
{
    const double size = draw_size(p, fmax(1e-5, unit_roundoff(format_of(p->spec.dtype))), 1e-2);
    snprintf(p->detail, sizeof p->detail, " of %.1e", size);
    return size;
}

static double output_rms(const problem *p)
{
    double squares = 0;
    for (int64_t i = 0; i < p->outputs; i++)
        squares += p->exact[i] * p->exact[i];
    return sqrt(squares / (double)p->outputs);
}

/* Uniform, with a mean of 0 and a deviation of 1. */
static double random_flat(random_source *r)
{
    return sqrt(12) * (random_uniform(r) - 0.5);
}

/* In proportion either to each output or to their RMS. */
static void add_noise(problem *p, double (*noise)(random_source *r))
{
    const double size = draw_error(p);
    const double rms = output_rms(p);
    const bool per_output = draw_below(p, 2);
    snprintf(p->detail, sizeof p->detail, " of %.1e of %s", size, per_output ? "each" : "the RMS");
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] += (float)(size * noise(&p->random) * (per_output ? p->exact[i] : rms));
}

static void gaussian_noise(problem *p)
{
    add_noise(p, random_normal);
}

static void uniform_noise(problem *p)
{
    add_noise(p, random_flat);
}

static void add_again(problem *p, int64_t start, int64_t end, float times)
{
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] += times * finish(p, sum_between(p, i, start, end));
}

static int64_t draw_tail(problem *p)
{
    const int64_t length = 2 + draw_below(p, 14);
    snprintf(p->detail, sizeof p->detail, " of %d", (int)length);
    return length;
}

static void dropped_term(problem *p)
{
    add_again(p, p->n - 1, p->n, -1);
}

static void doubled_term(problem *p)
{
    add_again(p, 0, 1, 1);
}

static void dropped_tail(problem *p)
{
    add_again(p, p->n - draw_tail(p), p->n, -1);
}

static void doubled_tail(problem *p)
{
    add_again(p, p->n - draw_tail(p), p->n, 1);
}

/* Each row is read up to the next multiple of 32, where small positive or signed values lie. */
static void unmasked_padding(problem *p)
{
    const int64_t padding = 32 - p->n % 32;
    const double size = draw_error(p) * output_rms(p) / sqrt((double)padding);
    const bool positive = draw_below(p, 2);
    for (int64_t i = 0; i < p->outputs; i++) {
        for (int64_t k = 0; k < padding; k++) {
            const double garbage = size * random_normal(&p->random);
            p->result[i] += (float)(positive ? fabs(garbage) : garbage);
        }
    }
}

/* The test declares a mean of squared deviations. The kernel takes E[x^2] - E[x]^2. */
static void one_pass_variance(problem *p)
{
    const double centre = draw_size(p, 10, 500);
    snprintf(p->detail, sizeof p->detail, " about %.0f", centre);
    for (int64_t i = 0; i < p->outputs; i++) {
        const float *const x = normals(&p->random, p->n, centre, 1, TOLCAL_F32);
        const double mean = sum_exactly(x, NULL, p->n) / (double)p->n;
        float *const squares = p->a + i * p->n;
        for (int64_t k = 0; k < p->n; k++)
            squares[k] = (float)((x[k] - mean) * (x[k] - mean));
        p->exact[i] = sum_exactly(squares, NULL, p->n) / (double)p->n;

        const float rounded_mean = finish(p, p->sum(x, NULL, p->n));
        p->result[i] = finish(p, p->sum(x, x, p->n)) - rounded_mean * rounded_mean;
    }
}

/* One tile of 16 terms reads a one place too far along. */
static void shifted_input_tile(problem *p)
{
    const int64_t start = 16 * draw_below(p, (p->n - 1) / 16);
    for (int64_t i = 0; i < p->outputs; i++) {
        const float *const y = p->b ? column_of(p, i) + start : NULL;
        const float wrong = p->sum(row_of(p, i) + start + 1, y, 16);
        p->result[i] += finish(p, wrong - sum_between(p, i, start, start + 16));
    }
}

/* One tile of 16 outputs holds its neighbours' values. */
static void shifted_output_tile(problem *p)
{
    const int64_t start = 16 * draw_below(p, (p->outputs - 1) / 16);
    for (int64_t i = start; i < start + 16; i++)
        p->result[i] = p->result[i + 1];
}

/* One of 64 lanes is not cleared, and still holds its share of the previous output. */
static void stale_lane(problem *p)
{
    for (int64_t i = 1; i < p->outputs; i++) {
        float stale = 0;
        for (int64_t k = 0; k < p->n; k += 64)
            stale += term_of(p, i - 1, k);
        p->result[i] += finish(p, stale);
    }
}

/* The accumulators start from memory that is mostly, but not all, zero. */
static void uninitialised_accumulator(problem *p)
{
    const double size = 4 * draw_error(p) * output_rms(p);
    for (int64_t i = 0; i < p->outputs; i++)
        if (draw_below(p, 4) == 0)
            p->result[i] += (float)(size * random_normal(&p->random));
}

static void constant_offset(problem *p)
{
    double offset = draw_error(p) * output_rms(p);
    if (draw_below(p, 2))
        offset = -offset;
    for (int64_t i = 0; i < p->outputs; i++)
        p->result[i] += (float)offset;
}

/* These outputs are off by up to about a tenth of the outputs' RMS. */
static void disturb(problem *p, int64_t first, int64_t step, int64_t count)
{
    const double size = draw_size(p, fmax(1e-4, 4 * unit_roundoff(format_of(p->spec.dtype))), 0.1);
    const double rms = output_rms(p);
    snprintf(p->detail, sizeof p->detail, ", off by %.1e", size);
    for (int64_t j = 0; j < count; j++) {
        const double z = random_normal(&p->random);
        p->result[first + j * step] += (float)(size * rms * (z + copysign(0.5, z)));
    }
}

static void bad_row(problem *p)
{
    disturb(p, draw_below(p, p->rows) * p->columns, 1, p->columns);
}

static void bad_column(problem *p)
{
    disturb(p, draw_below(p, p->columns), p->columns, p->rows);
}

static void bad_output(problem *p)
{
    disturb(p, draw_below(p, p->outputs), 1, 1);
}

/* Updates of one term, or of a block of 32, are not atomic, and a few are lost. */
static void lost_updates(problem *p)
{
    const int64_t width = draw_below(p, 2) ? 32 : 1;
    const int losses = (int)ceil(draw_size(p, 1, (double)p->outputs / 2));
    snprintf(p->detail, sizeof p->detail, ", %d of %d terms", losses, (int)width);
    for (int j = 0; j < losses; j++) {
        const int64_t i = draw_below(p, p->outputs);
        const int64_t start = width * draw_below(p, p->n / width);
        p->result[i] -= finish(p, sum_between(p, i, start, start + width));
    }
}

const family bug_families[] = {
    {"Gaussian noise", KNOWN_BUG, 10, gaussian_noise, REDUCTIONS, IN_F32, USUAL, 0},
    {"Gaussian noise", KNOWN_BUG, 10, gaussian_noise, REDUCTIONS, IN_16_BITS, USUAL, 0},
    {"Gaussian noise", KNOWN_BUG, 6, gaussian_noise, POINTWISE, IN_ANY, USUAL, 0},
    {"uniform noise", KNOWN_BUG, 10, uniform_noise, REDUCTIONS, IN_F32, USUAL, 0},
    {"uniform noise", KNOWN_BUG, 8, uniform_noise, REDUCTIONS, IN_16_BITS, USUAL, 0},
    {"uniform noise", KNOWN_BUG, 6, uniform_noise, POINTWISE, IN_F32, USUAL, 0},
    {"dropped term", KNOWN_BUG, 12, dropped_term, REDUCTIONS, IN_F32 | IN_F16, USUAL, 0},
    {"doubled term", KNOWN_BUG, 10, doubled_term, REDUCTIONS, IN_ANY, USUAL, 0},
    {"dropped tail", KNOWN_BUG, 10, dropped_tail, REDUCTIONS, IN_ANY, USUAL, 0},
    {"doubled tail", KNOWN_BUG, 8, doubled_tail, REDUCTIONS, IN_ANY, USUAL, 0},
    {"unmasked padding", KNOWN_BUG, 14, unmasked_padding, REDUCTIONS, IN_ANY, USUAL, 0},
    {"one-pass variance", KNOWN_BUG, 12, one_pass_variance, MEANS, IN_F32, 1 << SQUARES, 0},
    {"shifted input tile", KNOWN_BUG, 10, shifted_input_tile, REDUCTIONS, IN_ANY, USUAL, 0},
    {"shifted output tile", KNOWN_BUG, 6, shifted_output_tile, REDUCTIONS | EXPS, IN_ANY, USUAL, 0},
    {"stale lane", KNOWN_BUG, 10, stale_lane, REDUCTIONS, IN_ANY, USUAL, 0},
    {"uninitialised start", KNOWN_BUG, 8, uninitialised_accumulator, REDUCTIONS, IN_ANY, USUAL, 0},
    {"offset", KNOWN_BUG, 12, constant_offset, REDUCTIONS, IN_ANY, USUAL, 0},
    {"offset", KNOWN_BUG, 4, constant_offset, POINTWISE, IN_ANY, USUAL, 0},
    {"bad row", KNOWN_BUG, 6, bad_row, DOTS, IN_ANY, USUAL, 0},
    {"bad column", KNOWN_BUG, 6, bad_column, DOTS, IN_ANY, USUAL, 0},
    {"bad output", KNOWN_BUG, 8, bad_output, REDUCTIONS | TANHS, IN_ANY, USUAL, 0},
    {"lost updates", KNOWN_BUG, 14, lost_updates, REDUCTIONS, IN_ANY, USUAL, 0},
    {0},
};
