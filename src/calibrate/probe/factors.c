/* Probing the inputs: how many bits of each are used, and how far off a product is. */
#include "calibrate/probe/terms.h"

/* e5m2's. A device that uses fewer is taken for a broken one. */
#define FEWEST_INPUT_BITS 3

/* A few dozen products show about a third of the largest error that any can have. */
#define UNSEEN_MARGIN 4

enum { FOR_LEADING = 1, FOR_TRAILING, FOR_SECOND };

/* A random odd whole number below 2^bits. */
static double random_odd(uint64_t purpose, int64_t row, int bits)
{
    return (double)(probe_random(purpose, row) >> (64 - bits) | 1);
}

/* In [1, 2), with exactly that many bits. They are random, since a device that splits a factor into
 * two bf16 parts holds 1 + 2^-23, but no more than 17 bits in a row. */
static double random_significand(uint64_t purpose, int64_t row, int bits)
{
    return 1 + ldexp(random_odd(purpose, row, bits - 1), 1 - bits);
}

/* Makes a term of x times 1. A dot has x as its second factor in the later half of the rows. */
static void place_factor(prober *p, int64_t row, int64_t k, double x)
{
    const test_case *const c = &p->batch.c;
    const bool is_second = c->op == TOLCAL_DOT && !c->dtype_b && row >= PROBE_ROWS / 2;
    p->batch.a[row * c->n + k] = is_second ? 1 : x;
    p->batch.b[row * c->n + k] = is_second ? x : 1;
}

/* One term with that many bits. If the sum has room for fewer, its leading ones are taken off
 * first, and what is left of it is short enough. */
static bool inputs_keep(prober *p, int bits)
{
    const int room = sum_bits(&p->found);
    const double last = power_of_two(1 - bits);
    double exact[PROBE_ROWS];
    clear_batch(&p->batch);
    for (int row = 0; row < PROBE_ROWS; row++) {
        const double leading = random_significand(FOR_LEADING, row, (int)min_i64(bits, room));
        if (bits <= room) {
            exact[row] = leading;
            place_factor(p, row, 0, leading);
            continue;
        }
        exact[row] = random_odd(FOR_TRAILING, row, (int)min_i64(bits - room, room)) * last;
        place_factor(p, row, 0, -leading);
        place_factor(p, row, 1, leading + exact[row]);
    }
    run_batch(&p->batch);
    for (int row = 0; row < PROBE_ROWS; row++)
        if (!has_kept(p->batch.results[row], exact[row], last, 1))
            return false;
    return true;
}

/* Rows come in pairs with the same input, which differ only if the rounding is stochastic. */
static int input_rounding(prober *p, int bits)
{
    double exact[PROBE_ROWS];
    clear_batch(&p->batch);
    for (int row = 0; row < PROBE_ROWS; row++) {
        const int pair = row / 2;
        exact[row] = (pair % 2 ? -1 : 1) * random_significand(FOR_LEADING, pair, bits);
        place_factor(p, row, 0, exact[row]);
    }
    run_batch(&p->batch);
    const double *const results = p->batch.results;
    const double step = power_of_two(1 - p->found.input_bits);
    unsigned rules = ~0U;
    for (int row = 0; row < PROBE_ROWS; row++) {
        if (results[row] != results[row ^ 1])
            return ROUNDS_STOCHASTIC;
        rules &= rules_that_fit(exact[row], results[row] - exact[row], step);
    }
    return first_rule(rules);
}

/* The relative error of a product of factors that are kept whole, where it is more than a sum's own
 * rounding: as when the low parts of split factors are not multiplied. */
static double product_loss(prober *p)
{
    const int64_t n = p->batch.c.n;
    const double *const a = p->batch.a;
    const double *const b = p->batch.b;
    clear_batch(&p->batch);
    for (int row = 0; row < PROBE_ROWS; row++) {
        p->batch.a[row * n] = random_significand(FOR_LEADING, row, p->found.input_bits);
        p->batch.b[row * n] = random_significand(FOR_SECOND, row, p->found.input_bits);
    }
    run_batch(&p->batch);
    double largest = 0;
    for (int row = 0; row < PROBE_ROWS; row++) {
        const double error = fma(a[row * n], b[row * n], -p->batch.results[row]);
        const double relative = fabs(error) / (a[row * n] * b[row * n]);
        largest = isnan(relative) ? INFINITY : fmax(largest, relative);
    }
    /* The product, and then the sum, may each lose a step. */
    const double own = 4 * loss_of(sum_bits(&p->found));
    return largest > own ? UNSEEN_MARGIN * largest : 0;
}

const char *probe_factors(prober *p)
{
    const bool is_dot = p->batch.c.op == TOLCAL_DOT;
    const int whole = p->found.input_bits;
    const int visible = (int)min_i64(whole, sum_bits(&p->found));
    p->found.input_bits = most_bits_kept(p, inputs_keep, FEWEST_INPUT_BITS, whole);
    if (!p->found.input_bits)
        return "it gets a sum of one short term wrong";

    double loss = 0;
    if (p->found.input_bits < whole) {
        /* A sum that keeps no more bits hides how they are lost, and may be what loses them. */
        const bool is_visible = p->found.input_bits < visible;
        p->found.input_rounding = is_visible ? input_rounding(p, visible) : p->found.rounding;
        const double steps = p->found.input_rounding == ROUNDS_NEAREST ? 0.5 : 1;
        loss = (is_dot ? 2 : 1) * steps * power_of_two(1 - p->found.input_bits);
    }
    if (is_dot)
        loss += product_loss(p);
    if (loss > 0.5)
        return "it gets a single product wrong";
    if (loss > 0)
        p->found.term_bits = (int)floor(-log2(loss));
    return NULL;
}
