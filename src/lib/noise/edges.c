/* Kinks and jumps in a rerun. */
#include "lib/noise/edges.h"

#include "lib/noise/rounding.h"

static bool is_within_reach(double gap, double noise)
{
    return fabs(gap) < TOLCAL_KINK_REACH * fabs(noise);
}

/* How far from its exact value an operand with that noise is taken, to see if it meets a jump. It
 * is never taken further than the next jump, unless the noise itself goes there. */
static double reach_of(double noise, double spacing)
{
    const double most = larger(fabs(noise), spacing / 2);
    return copysign(smaller(TOLCAL_KINK_REACH * fabs(noise), most), noise);
}

/* The noise goes through as if the op had a slope of 1. It stays on the side that the op can reach,
 * since a root or a logarithm may follow. */
static double through_kink(const op_info *f, double before, const double noisy[2],
                           const double noises[2])
{
    const int louder = fabs(noises[1]) > fabs(noises[0]);
    const double through = before + noises[louder];
    const bool is_reachable = f->evaluate(through, noisy[!louder]) == through;
    return is_reachable ? through : before - noises[louder];
}

double tolcal_noisy_edge(tolcal_op op, const double exact[2], const double noisy[2])
{
    const op_info *const f = &tolcal_op_table[op];
    const double noises[] = {noisy[0] - exact[0], noisy[1] - exact[1]};
    const double noise = noises[0] - noises[1];
    const bool jumps = f->curve == CURVE_JUMPS;
    if (!isfinite(noise) || !(jumps || is_within_reach(exact[0] - exact[1], noise)))
        return f->evaluate(noisy[0], noisy[1]);
    const double before = f->evaluate(exact[0], exact[1]);
    if (jumps) {
        const double ahead = f->evaluate(exact[0] + reach_of(noise, 1), 0);
        return ahead != before ? ahead : f->evaluate(exact[0] - reach_of(noise, 1), 0);
    }
    return f->curve == CURVE_COMPARES ? 1 - before : through_kink(f, before, noisy, noises);
}

double tolcal_converted(const number_format *to, double x)
{
    if (to->kind != NUMBER_FLOAT)
        return to->kind == NUMBER_BOOL ? x != 0 : trunc(x);
    const double rounded = round_to(to, x);
    return isinf(rounded) ? overflowed(to, x) : rounded;
}

double tolcal_noisy_conversion(const number_format *to, double exact, double noisy)
{
    const double noise = noisy - exact;
    if (!isfinite(noise) || noise == 0)
        return tolcal_converted(to, noisy);
    const double before = tolcal_converted(to, exact);
    if (to->kind == NUMBER_BOOL)
        return is_within_reach(exact, noise) ? 1 - before : before;
    const double reach = reach_of(noise, to->kind == NUMBER_FLOAT ? step_at(to, exact) : 1);
    const double ahead = tolcal_converted(to, exact + reach);
    return ahead != before ? ahead : tolcal_converted(to, exact - reach);
}
