/* A function's exact results on neighbouring arguments. A block spans 2^-15 of its arguments' size,
 * and over so short a stretch most functions are a cubic to nearly the precision of double. */
#include "calibrate/measure/reference.h"

/* The cubic goes through four evenly spaced results. */
#define SPACING 85

/* It must match the function this closely, which is 2^-12 ulps of f32, at the two places where an
 * interpolating cubic is furthest off. They share no factor with SPACING, so a periodic function
 * cannot pass by repeating itself from node to node. */
#define MATCH 0x1p-36
static const int checks[] = {33, 222};

/* In Newton's form, for t = index / SPACING. */
typedef struct {
    double start, first, second, third;
} cubic;

HOST_DEVICE double cubic_at(cubic c, int index)
{
    const double t = index * (1.0 / SPACING);
    return c.start + t * (c.first + (t - 1) * (c.second + (t - 2) * c.third));
}

VECTORISED static void fill_from(cubic c, double *exact)
{
    for (int i = 0; i < REFERENCE_BLOCK; i++)
        exact[i] = cubic_at(c, i);
}

/* Returns false if no cubic will do. */
static bool interpolate(const op_info *op, const float *arguments, double *exact)
{
    double y[4];
    for (ptrdiff_t node = 0; node < COUNT_OF(y); node++)
        y[node] = op->evaluate(arguments[node * SPACING], 0);
    /* Results overflow, and arguments leave the domain, once and for all. */
    if ((isnan(y[0]) && isnan(y[3])) || (isinf(y[0]) && y[0] == y[3])) {
        fill_from((cubic){.start = y[0]}, exact);
        return true;
    }
    if (!(y[0] * y[3] >= 0)) /* near a zero, no relative precision would be left */
        return false;
    const double steps[] = {y[1] - y[0], y[2] - y[1], y[3] - y[2]};
    const cubic c = {y[0], steps[0], (steps[1] - steps[0]) / 2,
                     (steps[2] - 2 * steps[1] + steps[0]) / 6};
    const double allowed = MATCH * fmin(fabs(y[0]), fabs(y[3]));
    for (int i = 0; i < COUNT_OF(checks); i++)
        if (!(fabs(cubic_at(c, checks[i]) - op->evaluate(arguments[checks[i]], 0)) <= allowed))
            return false;
    fill_from(c, exact);
    return true;
}

void exact_on_consecutive(tolcal_op op, const float *arguments, double *exact)
{
    const op_info *const info = &tolcal_op_table[op];
    const bool is_rounded = info->ulps > 0; /* an exact op must be held to its very result */
    if (is_rounded && interpolate(info, arguments, exact))
        return;
    for (int i = 0; i < REFERENCE_BLOCK; i++)
        exact[i] = info->evaluate(arguments[i], 0);
}
