/* Probing the order, by counting the additions between one term and the result.
 *
 * One term is big, and all the others are 2^-m of its last step. A group of them that is added to
 * big's accumulator is lost if it is under half a step: if it has fewer than 2^(m-1) terms. So the
 * loss counts the terms that arrive in such groups, and its growth with m counts the groups of each
 * size. A loop loses all n - 1 at m = 2; a tree loses only one more group at each m. */
#include "calibrate/probe/terms.h"
#include "core/worst_case.h"

#define FIRST_SHIFT 2
#define SHIFTS 9    /* the last sees groups of 512 */
#define POSITIONS 7 /* of the big term */

_Static_assert(SHIFTS *POSITIONS <= PROBE_ROWS, "the experiment is one batch");

/* Each m can count a rounding of the result as one more addition, and truncation counts a group
 * twice. A tree of 37 levels so reads as up to 37 + 2 * 9, which is half as many again. */
#define COUNTING_SLACK 1.5

static double step_of_big(const prober *p)
{
    return ldexp(p->big, 1 - p->found.accumulator_bits);
}

/* The sign for which the device rounds toward zero, if it has a direction. */
static double sign_for(const prober *p)
{
    return p->found.rounding == ROUNDS_UP ? -1 : 1;
}

static void fill_row(prober *p, int64_t row, int64_t position, double small)
{
    const int64_t n = p->batch.c.n;
    double *const a = p->batch.a + row * n;
    double *const b = p->batch.b + row * n;
    place_term(p, row, 0, sign_for(p) * small);
    for (int64_t k = 1; k < n; k++) {
        a[k] = a[0];
        b[k] = b[0];
    }
    place_term(p, row, position, sign_for(p) * p->big);
}

/* In small terms. */
static double loss_in(const prober *p, int64_t row, double small)
{
    const double gained = sign_for(p) * p->batch.results[row] - p->big;
    return fabs((double)(p->batch.c.n - 1) - gained / small);
}

static double count_by_losses(prober *p)
{
    const int64_t n = p->batch.c.n;
    const int64_t positions[POSITIONS] = {0, 1, n / 4, n / 2, n / 2 + 1, n - 2, n - 1};
    const double step = step_of_big(p);
    int shifts = 0;
    while (shifts < SHIFTS && can_place(p, ldexp(step, -FIRST_SHIFT - shifts)))
        shifts++;
    if (shifts == 0)
        return NAN;
    clear_batch(&p->batch);
    for (int i = 0; i < POSITIONS; i++)
        for (int s = 0; s < shifts; s++)
            fill_row(p, i * SHIFTS + s, positions[i], ldexp(step, -FIRST_SHIFT - s));
    run_batch(&p->batch);

    double longest = 0;
    for (int i = 0; i < POSITIONS; i++) {
        double additions = 0;
        double lost_before = 0;
        for (int s = 0; s < shifts; s++) {
            const int m = FIRST_SHIFT + s;
            const double lost = fmax(loss_in(p, i * SHIFTS + s, ldexp(step, -m)), lost_before);
            const double group = s == 0 ? 1 : power_of_two(m - 1);
            additions += (lost - lost_before) / group;
            lost_before = lost;
        }
        longest = fmax(longest, additions);
    }
    return longest;
}

/* Stochastic rounding loses nothing on average. But each half step that arrives alone is then off
 * by half a step, so the variance counts those. */
static double count_by_variance(prober *p)
{
    const double small = step_of_big(p) / 2;
    for (int row = 0; row < PROBE_ROWS; row++)
        fill_row(p, row, 0, small);
    run_batch(&p->batch);
    double squares = 0;
    for (int row = 0; row < PROBE_ROWS; row++)
        squares += pow(loss_in(p, row, small), 2);
    return squares / PROBE_ROWS;
}

double probe_order(prober *p)
{
    const double n = (double)p->batch.c.n;
    double chain =
        NAN; /* narrow partial sums hide the losses, and then any order must be covered */
    if (!p->found.partial_bits)
        chain = p->found.rounding == ROUNDS_STOCHASTIC ? count_by_variance(p) : count_by_losses(p);
    p->found.order = TOLCAL_TREE;
    while (p->found.order < TOLCAL_SERIAL &&
           !(chain <= COUNTING_SLACK * tolcal_depth((tolcal_order)p->found.order, n)))
        p->found.order++;
    return isnan(chain) ? 0 : fmin(chain, n - 1);
}
