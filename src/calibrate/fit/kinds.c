/* What the fits of all kinds of curve share. */
#include "calibrate/fit/kinds.h"

fitted_curve curve_for(const curve_rows *rows)
{
    const measurement *const m = rows->items[0];
    fitted_curve f = blank_curve(m, rows->kind);
    f.curve.modelled = is_tensor(m->c.unit) && !strcmp(m->origin.backend, cpu_backend.name);
    for (int i = 0; i < rows->count; i++) {
        f.trials += rows->items[i]->tally.count;
        f.found = tolcal_coarser(&f.found, &rows->items[i]->c.found);
    }
    return f;
}

bool are_of_one_series(const measurement *x, const measurement *y)
{
    return x->c.data == y->c.data && x->c.layout == y->c.layout && x->plan == y->plan &&
           !strcmp(x->c.kernel, y->c.kernel);
}

const char *points_for(const curve_rows *rows, point *points)
{
    const char *fault = NULL;
    for (int start = 0, end = 0; start < rows->count && !fault; start = end) {
        while (end < rows->count && are_of_one_series(rows->items[start], rows->items[end]))
            end++;
        fault = estimate_points(rows->items + start, end - start, rows->kind, points + start);
    }
    return fault;
}

static int by_size(const void *x, const void *y)
{
    const double a = ((const point *)x)->n;
    const double b = ((const point *)y)->n;
    return (a > b) - (a < b);
}

void sort_points(point *points, int count)
{
    qsort(points, (size_t)count, sizeof *points, by_size);
}
