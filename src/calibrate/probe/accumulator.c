/* Probing the additions: whether they flush, how many bits they keep, and how they round. */
#include "calibrate/probe/terms.h"

/* bf16's. An accumulator that keeps fewer is taken for a broken one. */
#define FEWEST_SUM_BITS 8

/* The farthest apart that a triple's first two terms are: the longest block of any known core. */
#define LONGEST_STRIDE 32

void probe_flushing(prober *p)
{
    const test_case *const c = &p->batch.c;
    const bool is_dot = c->op == TOLCAL_DOT;
    const double smallest = power_of_two(format_of(c->dtype)->min_exponent);
    if (smallest < power_of_two(format_of(c->acc)->min_exponent))
        return; /* the accumulator's type has no room for them anyway */
    double *const a = p->batch.a;
    double *const b = p->batch.b;
    const int64_t n = c->n;
    clear_batch(&p->batch);
    /* Row 0 has a subnormal input, which a dot makes normal again. Row 1 has a subnormal sum of
     * normal terms. Row 2 is row 0 with its factors swapped. */
    a[0] = smallest / 2;
    b[0] = 4;
    a[n] = 1.5 * smallest;
    a[n + 1] = -smallest;
    b[n] = b[n + 1] = 1;
    a[2 * n] = 4;
    b[2 * n] = power_of_two(format_of(problem_of(c).dtype_b)->min_exponent) / 2;
    run_batch(&p->batch);
    /* A narrow result is known only to within half a step, so a 0 may not read as one. */
    const double *const results = p->batch.results;
    p->found.flushes = fabs(results[0]) < a[0] / 2 || fabs(results[1]) < a[0] / 2 ||
                       (is_dot && fabs(results[2]) < b[2 * n] / 2);
}

static double last_bit(const prober *p, int bits)
{
    return ldexp(p->big, 1 - bits);
}

static bool all_kept(prober *p, int64_t rows, double exact, double last)
{
    run_batch(&p->batch);
    for (int64_t row = 0; row < rows; row++)
        if (!has_kept(p->batch.results[row], exact, last, p->big))
            return false;
    for (int64_t row = 0; row < rows; row++)
        if (p->batch.results[row] != exact) /* no rule of rounding moves a sum that fits */
            p->found.rounding = ROUNDS_OTHER;
    return true;
}

/* big + small - big, where big + small has that many bits. The three are close together, so the
 * sum need not leave the accumulator; and in some row, whatever the order, big meets small first.
 */
static bool accumulator_keeps(prober *p, int bits)
{
    const double small = last_bit(p, bits);
    const double arrangements[][3] = {
        {p->big, small, -p->big}, {p->big, -p->big, small}, {-p->big, small, p->big}};
    int64_t row = 0;
    clear_batch(&p->batch);
    for (int64_t stride = 1; stride <= LONGEST_STRIDE && 2 * stride < p->batch.c.n; stride *= 2) {
        const int64_t spacings[][3] = {{0, 1, 2 * stride}, {0, stride, 2 * stride}};
        for (int s = 0; s < COUNT_OF(spacings); s++)
            for (int i = 0; i < COUNT_OF(arrangements); i++, row++)
                for (int k = 0; k < 3; k++)
                    place_term(p, row, spacings[s][k], arrangements[i][k]);
    }
    return all_kept(p, row, small, small);
}

#define PLACEMENTS 4

typedef struct {
    int64_t big, small;
} placement;

/* Neighbours, in both orders; and terms that meet only when partial sums do. */
static placement placement_of(int i, int64_t n)
{
    const placement placements[PLACEMENTS] = {{0, 1}, {n / 2, n / 2 - 1}, {0, n / 2}, {1, n - 1}};
    return placements[i];
}

/* big + small, which must last all the way to the result. */
static bool result_keeps(prober *p, int bits)
{
    const double small = last_bit(p, bits);
    clear_batch(&p->batch);
    for (int row = 0; row < PLACEMENTS; row++) {
        const placement at = placement_of(row, p->batch.c.n);
        place_term(p, row, at.big, p->big);
        place_term(p, row, at.small, small);
    }
    return all_kept(p, PLACEMENTS, p->big + small, small);
}

const char *probe_accumulator(prober *p)
{
    /* fp8 terms may not span the accumulator's bits. One that keeps all they span has lost none. */
    int spanned = p->found.accumulator_bits;
    while (!can_place(p, last_bit(p, spanned)))
        spanned--;
    const int kept = most_bits_kept(p, accumulator_keeps, FEWEST_SUM_BITS, spanned);
    const int lasting = kept ? most_bits_kept(p, result_keeps, FEWEST_SUM_BITS, kept) : 0;
    if (!lasting)
        return "it gets sums of two or three terms wrong that even a bf16 accumulator would hold";
    if (kept < spanned)
        p->found.accumulator_bits = kept;
    if (lasting < kept)
        p->found.partial_bits = lasting;
    return NULL;
}

/* The rows of one placement take each sign and fraction in turn, several times over. */
#define VARIANTS 4
#define ROWS_PER_PLACEMENT (PROBE_ROWS / PLACEMENTS)

static double sign_in(int row)
{
    return row % 2 ? -1 : 1;
}

static double fraction_in(int row)
{
    return row / 2 % 2 ? 0.75 : 0.25;
}

/* big, and a quarter or three quarters of a step. Where the result keeps fewer bits than the
 * accumulator, big is taken off again at once, to show what the accumulator held. */
void probe_rounding(prober *p)
{
    const double step = last_bit(p, p->found.accumulator_bits);
    const bool takes_off = p->found.partial_bits > 0;
    if (!can_place(p, step / 4) || !can_place(p, 0.75 * step))
        return;
    clear_batch(&p->batch);
    for (int row = 0; row < PROBE_ROWS; row++) {
        const placement at = placement_of(takes_off ? 0 : row / ROWS_PER_PLACEMENT, p->batch.c.n);
        place_term(p, row, at.big, sign_in(row) * p->big);
        place_term(p, row, at.small, sign_in(row) * fraction_in(row) * step);
        if (takes_off)
            place_term(p, row, 2, -sign_in(row) * p->big);
    }
    run_batch(&p->batch);

    const double *const results = p->batch.results;
    for (int first = 0; first < PROBE_ROWS; first += ROWS_PER_PLACEMENT) {
        unsigned rules = ~0U;
        for (int row = first; row < first + ROWS_PER_PLACEMENT; row++) {
            if (results[row] != results[first + row % VARIANTS]) {
                p->found.rounding = ROUNDS_STOCHASTIC;
                return;
            }
            const double beyond_big =
                takes_off ? results[row] : results[row] - sign_in(row) * p->big;
            const double error = beyond_big - sign_in(row) * fraction_in(row) * step;
            rules &= rules_that_fit(sign_in(row), error, step);
        }
        const arithmetic here = {.rounding = first_rule(rules)};
        p->found.rounding = tolcal_coarser(&p->found, &here).rounding;
    }
}
