/* Fitting a curve through a set of points. A curve's square is linear in its squared weights, so
 * this is non-negative least squares on relative residuals. */
#include <gsl/gsl_blas.h>
#include <gsl/gsl_linalg.h>

#include "calibrate/fit/regression.h"
#include "io/diag.h"

#define RIDGE 1e-6 /* keeps terms that coincide over the measured sizes apart */

/* Minimises |design * x - wanted| over the terms in `active`, by the normal equations. */
static bool solve_active(const gsl_matrix *normal, const gsl_vector *projection, unsigned active,
                         double x[TERM_COUNT])
{
    double square[TERM_COUNT * TERM_COUNT];
    gsl_matrix_view a = gsl_matrix_view_array(square, TERM_COUNT, TERM_COUNT);
    gsl_vector_view solution = gsl_vector_view_array(x, TERM_COUNT);
    for (size_t i = 0; i < TERM_COUNT; i++) {
        x[i] = active >> i & 1 ? gsl_vector_get(projection, i) : 0;
        for (size_t j = 0; j < TERM_COUNT; j++)
            square[i * TERM_COUNT + j] =
                active >> i & active >> j & 1
                    ? gsl_matrix_get(normal, i, j) * (i == j ? 1 + RIDGE : 1)
                    : i == j;
    }
    return gsl_linalg_cholesky_decomp1(&a.matrix) == GSL_SUCCESS &&
           gsl_linalg_cholesky_svx(&a.matrix, &solution.vector) == GSL_SUCCESS;
}

/* The unused term that would reduce the residual most, or -1. */
static int best_new_term(const gsl_matrix *normal, const gsl_vector *projection,
                         unsigned candidates, const double x[TERM_COUNT])
{
    int best = -1;
    double best_gain = 1e-9;
    for (size_t i = 0; i < TERM_COUNT; i++) {
        double gradient = gsl_vector_get(projection, i);
        for (size_t j = 0; j < TERM_COUNT; j++)
            gradient -= gsl_matrix_get(normal, i, j) * x[j];
        const double gain = gradient / sqrt(gsl_matrix_get(normal, i, i));
        if (candidates >> i & 1 && gain > best_gain) {
            best = (int)i;
            best_gain = gain;
        }
    }
    return best;
}

/* Moves x towards `trial` until a weight reaches 0. Returns that term, or -1 if x got there. */
static int advance(double x[TERM_COUNT], const double trial[TERM_COUNT])
{
    double step = 1;
    int blocking = -1;
    for (int i = 0; i < TERM_COUNT; i++)
        if (trial[i] < 0 && x[i] / (x[i] - trial[i]) < step) {
            step = x[i] / (x[i] - trial[i]);
            blocking = i;
        }
    for (int i = 0; i < TERM_COUNT; i++)
        x[i] = i == blocking ? 0 : fmax(x[i] + step * (trial[i] - x[i]), 0);
    return blocking;
}

/* Lawson and Hanson's active-set method. */
static void non_negative_least_squares(const gsl_matrix *design, const gsl_vector *wanted,
                                       unsigned mask, double x[TERM_COUNT])
{
    double normal_values[TERM_COUNT * TERM_COUNT];
    double projection_values[TERM_COUNT];
    gsl_matrix_view normal = gsl_matrix_view_array(normal_values, TERM_COUNT, TERM_COUNT);
    gsl_vector_view projection = gsl_vector_view_array(projection_values, TERM_COUNT);
    gsl_blas_dgemm(CblasTrans, CblasNoTrans, 1, design, design, 0, &normal.matrix);
    gsl_blas_dgemv(CblasTrans, 1, design, wanted, 0, &projection.vector);

    unsigned active = 0;
    memset(x, 0, TERM_COUNT * sizeof *x);
    for (int pass = 0; pass < 3 * TERM_COUNT; pass++) {
        const int added = best_new_term(&normal.matrix, &projection.vector, mask & ~active, x);
        double trial[TERM_COUNT];
        if (added < 0)
            return;
        active |= 1U << added;
        for (int blocking; solve_active(&normal.matrix, &projection.vector, active, trial) &&
                           (blocking = advance(x, trial)) >= 0;)
            active &= ~(1U << blocking);
    }
}

void fit_through(const target *targets, int count, unsigned mask, double weights[TERM_COUNT])
{
    double *const rows = allocate((int64_t)count * TERM_COUNT, sizeof *rows);
    double *const emphasis = allocate(count, sizeof *emphasis);
    for (int i = 0; i < count; i++) {
        double *const row = rows + (ptrdiff_t)i * TERM_COUNT;
        emphasis[i] = targets[i].value > 0 ? sqrt(targets[i].weight) : 0;
        tolcal_terms_at(targets[i].n, row);
        for (int j = 0; j < TERM_COUNT; j++)
            row[j] = emphasis[i] > 0 ? emphasis[i] * pow(row[j] / targets[i].value, 2) : 0;
    }
    const gsl_matrix_view design = gsl_matrix_view_array(rows, (size_t)count, TERM_COUNT);
    const gsl_vector_view wanted = gsl_vector_view_array(emphasis, (size_t)count);
    non_negative_least_squares(&design.matrix, &wanted.vector, mask, weights);
    for (int j = 0; j < TERM_COUNT; j++)
        weights[j] = sqrt(weights[j]);
    free(emphasis);
    free(rows);
}

double misfit_of(const target *targets, int count, unsigned mask)
{
    double weights[TERM_COUNT];
    double squares = 0;
    double total = 0;
    fit_through(targets, count, mask, weights);
    for (int i = 0; i < count; i++)
        if (targets[i].value > 0 && targets[i].n > 1) {
            squares += targets[i].weight * pow(log(height_over(&targets[i], weights)), 2);
            total += targets[i].weight;
        }
    return total > 0 ? fmin(exp(sqrt(squares / total)), 1000) : 1;
}
