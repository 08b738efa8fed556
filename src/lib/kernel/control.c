/* A value that hardly depends on the inputs is rounded alike in every run. So a correct kernel may
 * have a bias; and so has the reference, once it is made to round as that kernel may.
 *
 * A factor on a whole row is left out of the measure. Many mistakes are such a factor, and a few
 * rows would give too few draws to tell its size. */
#include "lib/kernel/control.h"

#include <stdlib.h>

/* Chance passes this many deviations once in 740 controls, and then excuses little. */
#define SURE_DEVIATIONS 3

/* Each element's errors count in units of the output's RMS. */
typedef struct {
    float *sums, *squares;
    double errors, products, values;
} control_sums;

static void add_control_row(control_sums *s, const error_record *r, int64_t start, int64_t width,
                            double unit, double *exact)
{
    double *const errors = exact + width;
    double products = 0;
    double values = 0;
    for (int64_t j = 0; j < width; j++) {
        errors[j] = round_to(r->format, errors[j]) - exact[j];
        if (!isfinite(round_to(r->format, exact[j])))
            exact[j] = errors[j] = 0;
        products += errors[j] * exact[j];
        values += squared(exact[j]);
        s->errors += isfinite(errors[j]) ? squared(errors[j] / unit) : INFINITY;
    }
    s->products += products;
    s->values += values;
    const double gain = values > 0 && width >= FEWEST_IN_LINE ? products / values : 0;
    for (int64_t j = 0; j < width; j++) {
        const double rest = (errors[j] - gain * exact[j]) / unit;
        s->sums[start + j] += (float)rest;
        s->squares[start + j] += (float)squared(rest);
    }
}

static tolcal_status add_control_run(inquiry *q, size_t i, control_sums *s)
{
    const examined_output *const o = &q->outputs[i];
    const int64_t count = o->outcome.shape.count;
    const int64_t width = row_width(&o->outcome.shape);
    run_views run;
    if (tolcal_view_answer(q->front, i, &o->outcome.shape, &run) || !run.plain.array.data)
        return TOLCAL_MISMATCH;
    if (!s->sums) {
        s->sums = calloc((size_t)count, 2 * sizeof *s->sums);
        s->squares = s->sums ? s->sums + count : NULL;
    }
    double *const row = s->sums ? calloc((size_t)width, 2 * sizeof *row) : NULL;
    for (int64_t start = 0; row && start < count; start += width) {
        tolcal_read(&run.exact, start, width, row);
        tolcal_read(&run.plain, start, width, row + width);
        add_control_row(s, &o->evidence.record, start, width, o->outcome.values, row);
    }
    const bool had_memory = row != NULL;
    free(row);
    return had_memory ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

/* An element's squared bias is the mean product of two runs' errors. Errors are shared along a row,
 * so the part of chance is told from how the rows differ; or the elements, if rows are few. It is
 * never more than the noise. */
static double sure_bias(const control_sums *s, const error_record *r, int runs)
{
    const int64_t count = r->shape.count;
    const int64_t width = row_width(&r->shape);
    const int64_t length = count >= FEWEST_IN_LINE * width ? width : 1;
    const int64_t groups = count / length;
    double bias = 0;
    double squares = 0;
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += s->squares[i] / (double)runs;
    for (int64_t start = 0; start < count; start += length) {
        double own = 0;
        for (int64_t i = start; i < start + length; i++)
            own += (squared(s->sums[i]) - s->squares[i]) / (runs * (runs - 1));
        bias += own;
        squares += squared(own);
    }
    const double spread = sqrt(larger(squares - squared(bias) / (double)max_i64(groups, 2), 0));
    return larger(bias - smaller(SURE_DEVIATIONS * spread, total - bias), 0) / (double)count;
}

/* A table's roundings spoil some rows far more than others, and the same ones in the kernel. */
static float *bias_of_rows(const control_sums *s, const error_record *r, int runs)
{
    const int64_t width = row_width(&r->shape);
    float *const rows = calloc((size_t)(r->shape.count / width), sizeof *rows);
    for (int64_t i = 0; rows && i < r->shape.count; i++)
        rows[i / width] +=
            (float)((squared(s->sums[i]) - s->squares[i]) / (runs * (runs - 1)) / (double)width);
    return rows;
}

tolcal_status tolcal_measure_control(inquiry *q, tolcal_control control, tolcal_dtype dtype,
                                     int runs, control_errors *found)
{
    control_sums *const sums = calloc(q->count, sizeof *sums);
    if (!sums)
        return TOLCAL_NO_MEMORY;
    request r = {.wants = TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN,
                 .nudging = q->nudging,
                 .weights = q->weights,
                 .rounded_to = dtype,
                 .control = control};
    tolcal_status status = TOLCAL_OK;
    for (r.nudging.run = 1; status == TOLCAL_OK && r.nudging.run <= runs; r.nudging.run++) {
        r.weights.run = q->moves_weights ? r.nudging.run : 0;
        status = tolcal_ask(q->front, &r);
        for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
            if (q->outputs[i].is_open)
                status = add_control_run(q, i, &sums[i]);
    }
    for (size_t i = 0; i < q->count; i++) {
        const error_record *const record = &q->outputs[i].evidence.record;
        free(found[i].rows);
        found[i] = (control_errors){0};
        if (status == TOLCAL_OK && sums[i].sums)
            found[i] =
                (control_errors){.bias = sure_bias(&sums[i], record, runs),
                                 .errors = sums[i].errors / runs / (double)record->shape.count,
                                 .gain = sums[i].products / sums[i].values,
                                 .rows = bias_of_rows(&sums[i], record, runs)};
        free(sums[i].sums);
    }
    free(sums);
    return status;
}
