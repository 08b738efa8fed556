/* A value that hardly depends on the inputs is rounded alike in every run. Attention's weights are,
 * if the scores are small. Then a correct kernel has an error that lasts; and so has the reference,
 * once it is made to round as that kernel may.
 *
 * A factor on a whole row is left out of the measure. Many mistakes are such a factor, and a few
 * rows would give too few draws to tell its size. */
#include "lib/kernel/control.h"

#include <stdlib.h>

#include "lib/kernel/places.h"

#define SURE_DEVIATIONS 3

static void add_row(stuck_sums *s, int64_t start, int64_t width, double *exact, double *errors)
{
    double products = 0;
    double values = 0;
    for (int64_t j = 0; j < width; j++) {
        errors[j] -= round_to(s->format, exact[j]); /* the last rounding is excused already */
        if (!isfinite(errors[j]))
            exact[j] = errors[j] = 0;
        products += errors[j] * exact[j];
        values += exact[j] * exact[j];
    }
    const double gain = values > 0 ? products / values : 0;
    for (int64_t j = 0; j < width; j++) {
        const double rest = errors[j] - gain * exact[j];
        s->sums[start + j] += rest;
        s->squares[start + j] += rest * rest;
    }
    s->values += values;
}

tolcal_status tolcal_add_rounded_run(stuck_sums *s, tolcal_dtype dtype, const view *exact,
                                     const view *rounded)
{
    const int64_t width = row_width(exact);
    if (!s->count) {
        s->count = exact->count;
        s->width = width;
        s->format = format_of(dtype);
        s->sums = calloc((size_t)s->count, sizeof *s->sums);
        s->squares = calloc((size_t)s->count, sizeof *s->squares);
    }
    double *const row = calloc((size_t)width, 2 * sizeof *row);
    const bool has_memory = row && s->sums && s->squares;
    for (int64_t start = 0; has_memory && start < s->count; start += width) {
        tolcal_read(exact, start, width, row);
        tolcal_read(rounded, start, width, row + width);
        add_row(s, start, width, row, row + width);
    }
    free(row);
    return has_memory ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

/* What lasts of an element is the mean product of two runs' errors. Errors are shared along a row,
 * so the part of chance is told from how the rows differ; or the elements, if rows are few. */
double tolcal_stuck_variance(const stuck_sums *s)
{
    const int64_t length = s->count >= FEWEST_IN_LINE * s->width ? s->width : 1;
    double lasting = 0;
    double by_chance = 0;
    for (int64_t start = 0; start < s->count; start += length) {
        double own = 0;
        for (int64_t i = start; i < start + length; i++)
            own += (s->sums[i] * s->sums[i] - s->squares[i]) / (STUCK_RUNS * (STUCK_RUNS - 1));
        lasting += own;
        by_chance += own * own;
    }
    const double sure = lasting - SURE_DEVIATIONS * sqrt(by_chance);
    return sure > 0 ? sure / (s->values / STUCK_RUNS) : 0;
}

void tolcal_free_stuck_sums(stuck_sums *s)
{
    free(s->sums);
    free(s->squares);
}
