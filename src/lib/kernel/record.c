/* Keeping each run's errors. */
#include "lib/kernel/record.h"

#include <stdlib.h>

#include "lib/kernel/thresholds.h"

/* An element's unit is at least this share of the RMS, and an error at most this many units. So the
 * squares of 15 runs add up within a float's range, which ends at 2^128. */
#define LEAST_UNIT 0x1p-40
#define MOST_UNITS 0x1p60

static float in_units(double x, double per_unit)
{
    return (float)larger(smaller(x * per_unit, MOST_UNITS), -MOST_UNITS);
}

static float take_error(error_record *r, int run, int64_t index, const element_values *x)
{
    element_sums *const sums = &r->sums[index];
    const bool is_measured = is_measurable(r->format, x->exact);
    if (run == 0)
        sums->given = is_measured ? x->exact : NAN;
    r->has_left_domain |= isnan(x->exact) && !isnan(sums->given);
    if (run > 0 && is_mismatch(r->format, r->exact_format, x, true))
        note_mismatch(&r->mismatch, run, index, x);
    if (!is_measured || isnan(sums->given) || !(fabs(x->actual) <= LARGEST_MEASURED))
        return 0;

    const double per_unit = 1 / unit_of_element(r, index);
    const float error = in_units(x->actual - x->exact, per_unit);
    const float plain =
        fabs(x->plain) <= LARGEST_MEASURED ? in_units(x->plain - x->exact, per_unit) : 0;
    sums->largest = (float)larger(sums->largest, smaller(fabsf(error), fabsf(error - plain)));
    if (run > 0) {
        const float moved = in_units(x->exact - sums->given, per_unit);
        r->has_moved |= moved != 0;
        sums->moved += moved;
        sums->moved_squares += moved * moved;
        sums->plain += plain;
        sums->plain_squares += plain * plain;
    }
    return error;
}

static tolcal_status take_errors(error_record *r, int number, const run_views *run)
{
    if (!r->errors[number])
        r->errors[number] = calloc((size_t)r->shape.count + 1, sizeof(float));
    if (!r->errors[number])
        return TOLCAL_NO_MEMORY;
    for (int64_t first = 0; first < r->shape.count; first += CHUNK) {
        run_chunk chunk;
        tolcal_read_run(run, first, r->shape.count, &chunk);
        for (int i = 0; i < chunk.count; i++) {
            const element_values x = {chunk.actual[i], chunk.exact[i], chunk.plain[i]};
            r->errors[number][first + i] = take_error(r, number, first + i, &x);
        }
    }
    return TOLCAL_OK;
}

/* An infinite allowance says that the first check could not judge, and excuses nothing here. */
static void take_allowances(error_record *r, const view *allowances, double deviations)
{
    for (int64_t first = 0; first < r->shape.count; first += CHUNK) {
        const int count = (int)min_i64(r->shape.count - first, CHUNK);
        double allowed[CHUNK];
        tolcal_read(allowances, first, count, allowed);
        for (int i = 0; i < count; i++) {
            element_sums *const sums = &r->sums[first + i];
            const double deviation =
                (allowed[i] - step_at(r->format, sums->given) / 2) / deviations;
            if (deviation > 0 && deviation < LARGEST_MEASURED)
                sums->modelled = in_units(deviation, 1 / unit_of_element(r, first + i));
        }
    }
}

tolcal_status tolcal_start_record(error_record *r, const run_views *run, const survey *given,
                                  const view *allowances, double deviations)
{
    const tolcal_array *const actual = &run->actual.array;
    const double typical = larger(given->values, given->errors);
    *r = (error_record){
        .shape = tolcal_contiguous(NULL, actual->dtype, actual->rank, actual->shape),
        .format = format_of(actual->dtype),
        .exact_format = format_of(run->exact.array.dtype),
        .least_unit = larger(LEAST_UNIT * (typical > 0 ? typical : 1), sqrt(SMALLEST_VARIANCE))};
    r->sums = calloc((size_t)r->shape.count + 1, sizeof *r->sums);
    if (!r->sums || take_errors(r, 0, run))
        return TOLCAL_NO_MEMORY;
    if (allowances->array.data)
        take_allowances(r, allowances, deviations);
    return TOLCAL_OK;
}

void tolcal_free_record(error_record *r)
{
    for (int run = 0; run <= MOST_NUDGED_RUNS; run++)
        free(r->errors[run]);
    free(r->sums);
    *r = (error_record){0};
}

tolcal_status tolcal_record_run(error_record *r, const run_views *run)
{
    return take_errors(r, ++r->runs, run);
}

void tolcal_forget_runs(error_record *r)
{
    for (int64_t i = 0; i < r->shape.count; i++) {
        element_sums *const sums = &r->sums[i];
        *sums = (element_sums){
            .given = sums->given, .modelled = sums->modelled, .largest = fabsf(r->errors[0][i])};
    }
    r->runs = 0;
    r->mismatch = (mismatches){0};
    r->has_moved = r->has_left_domain = false;
}

void tolcal_shift_errors(error_record *r, const float *shift, float sign)
{
    for (int run = 0; run <= r->runs; run++)
        for (int64_t i = 0; i < r->shape.count; i++)
            r->errors[run][i] -= sign * shift[i];
}

double tolcal_mean_move(const error_record *r, const view *exact)
{
    double squares = 0;
    for (int64_t first = 0; first < r->shape.count; first += CHUNK) {
        const int count = (int)min_i64(r->shape.count - first, CHUNK);
        double room[CHUNK];
        const double *const values = tolcal_peek(exact, first, count, room);
        for (int i = 0; i < count; i++) {
            const double move = values[i] - r->sums[first + i].given;
            squares += fabs(move) <= LARGEST_MEASURED ? move * move : 0;
        }
    }
    return squares / (double)r->shape.count;
}
