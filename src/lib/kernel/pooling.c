/* Fitting a factor to each row and one to each column, each kind in turn. */
#include "lib/kernel/pooling.h"

#include <stdlib.h>

#include "lib/kernel/places.h"

/* An exact product is found in one sweep of each kind. The second mends what gaps leave. */
#define SWEEPS 2

static bool counts(double variance, double crossing)
{
    return !isnan(variance) && crossing > 0;
}

/* Each line's factor becomes the mean of its variances over the factors of the lines that cross it.
 */
static void fit_rows(const double *variances, double *rows, int64_t height, const double *columns,
                     int64_t width)
{
    for (int64_t i = 0; i < height; i++) {
        double sum = 0;
        double count = 0;
        for (int64_t j = 0; j < width; j++)
            if (counts(variances[i * width + j], columns[j])) {
                sum += variances[i * width + j] / columns[j];
                count++;
            }
        rows[i] = sum / larger(count, 1);
    }
}

/* `columns` has room for twice the width. */
static void fit_columns(const double *variances, const double *rows, int64_t height,
                        double *columns, int64_t width)
{
    double *const members = columns + width;
    memset(columns, 0, 2 * (size_t)width * sizeof *columns);
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++)
            if (counts(variances[i * width + j], rows[i])) {
                columns[j] += variances[i * width + j] / rows[i];
                members[j]++;
            }
    for (int64_t j = 0; j < width; j++)
        columns[j] /= larger(members[j], 1);
}

tolcal_status tolcal_pool_variances(const view *shape, double *variances)
{
    const int64_t width = row_width(shape);
    const int64_t height = shape->count / width;
    double *const rows = calloc((size_t)(height + 2 * width), sizeof *rows);
    if (!rows)
        return TOLCAL_NO_MEMORY;
    double *const columns = rows + height;
    for (int64_t j = 0; j < width; j++)
        columns[j] = 1;
    fit_rows(variances, rows, height, columns, width);
    for (int sweep = 0; sweep < SWEEPS && height >= FEWEST_IN_LINE; sweep++) {
        fit_columns(variances, rows, height, columns, width);
        fit_rows(variances, rows, height, columns, width);
    }
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++)
            variances[i * width + j] = rows[i] * columns[j];
    free(rows);
    return TOLCAL_OK;
}
