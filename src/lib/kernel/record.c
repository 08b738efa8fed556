/* Taking a run's errors, once NaN, infinities and integers are settled. */
#include "lib/kernel/record.h"

#include <stdlib.h>

#define LARGEST_MEASURED 1e140 /* beyond it, sums of squares would overflow */

static void note_mismatch(error_record *r, int run, int64_t index, double actual, double exact)
{
    if (!r->mismatch.count)
        r->mismatch =
            (first_mismatch){.run = run, .index = index, .actual = actual, .exact = exact};
    r->mismatch.count += run == r->mismatch.run;
}

/* A negative number and a u64 of 2^63 or more may have the same bits. */
static bool is_same_integer(const view *a, int64_t x, const view *b, int64_t y)
{
    return x == y && (x >= 0 || (a->array.dtype == TOLCAL_U64) == (b->array.dtype == TOLCAL_U64));
}

/* Near a tie or a jump, the reference in its own types may rightly give another integer. */
static void compare_integers(error_record *r, const run_views *run)
{
    const view *const as_it_ran = run->plain.array.data ? &run->plain : &run->exact;
    for (int64_t first = 0; first < r->shape.count; first += CHUNK) {
        const int count = (int)min_i64(r->shape.count - first, CHUNK);
        int64_t actual[CHUNK];
        int64_t exact[CHUNK];
        int64_t plain[CHUNK];
        tolcal_read_integers(&run->actual, first, count, actual);
        tolcal_read_integers(&run->exact, first, count, exact);
        tolcal_read_integers(as_it_ran, first, count, plain);
        for (int i = 0; i < count; i++)
            if (!is_same_integer(&run->actual, actual[i], &run->exact, exact[i]) &&
                !is_same_integer(&run->actual, actual[i], as_it_ran, plain[i]))
                note_mismatch(r, 0, first + i, integer_value(r->format, actual[i]),
                              integer_value(r->exact_format, exact[i]));
    }
}

static bool is_measurable(const number_format *f, double exact)
{
    return fabs(exact) <= fmin(f->max, LARGEST_MEASURED);
}

/* For an exact value that is not measurable. Past the type's range, a cast gives infinity, or NaN
 * if the type has none, or the largest value. */
static bool matches_extreme(const number_format *f, double actual, double exact, bool equal_nan)
{
    if (isnan(exact))
        return isnan(actual) && equal_nan;
    if (actual == exact || actual == round_to(f, exact) ||
        fabs(actual - exact) <= 4 * step_at(f, actual) + 0 * actual)
        return true;
    if (fabs(exact) <= f->max)
        return false;
    return (f->saturates && actual == copysign(f->max, exact)) ||
           (!f->has_infinity && isnan(actual));
}

typedef struct {
    int run;
    bool equal_nan;
    double actual, exact, plain;
} element_run;

static double take_error(error_record *r, int64_t index, const element_run *x)
{
    element_sums *const sums = &r->sums[index];
    if (x->run == 0)
        sums->given = is_measurable(r->format, x->exact) ? x->exact : NAN;
    if (!is_measurable(r->format, x->exact)) {
        r->has_left_domain |= isnan(x->exact) && !isnan(sums->given);
        if (!matches_extreme(r->format, x->actual, x->exact, x->equal_nan))
            note_mismatch(r, x->run, index, x->actual, x->exact);
        return 0;
    }
    if (!(fabs(x->actual) <= LARGEST_MEASURED)) {
        /* A nudge may bring a value so near the end of the range that noise takes it past. */
        if (x->run == 0 || fabs(x->exact) < 0.98 * r->format->max || isnan(x->actual))
            note_mismatch(r, x->run, index, x->actual, x->exact);
        return 0;
    }
    const double error = x->actual - x->exact;
    const double stored = round_to(r->format, x->plain);
    const bool is_integer = r->exact_format->kind != NUMBER_FLOAT;
    if (is_integer && x->actual != round_to(r->format, x->exact) && x->actual != stored)
        note_mismatch(r, x->run, index, x->actual, x->exact);
    const double plain_error = fabs(stored) <= LARGEST_MEASURED ? stored - x->exact : 0;
    sums->largest = fmax(sums->largest, fmin(fabs(error), fabs(error - plain_error)));
    if (x->run > 0 && !isnan(sums->given)) {
        const double moved = x->exact - sums->given;
        r->has_moved |= moved != 0;
        sums->moved += moved;
        sums->moved_squares += moved * moved;
        sums->plain += plain_error;
        sums->plain_squares += plain_error * plain_error;
    }
    return error;
}

static tolcal_status take_errors(error_record *r, int number, const run_views *run, bool equal_nan)
{
    if (!r->errors[number])
        r->errors[number] = calloc((size_t)r->shape.count + 1, sizeof(double));
    if (!r->errors[number])
        return TOLCAL_NO_MEMORY;
    for (int64_t first = 0; first < r->shape.count; first += CHUNK) {
        const int count = (int)min_i64(r->shape.count - first, CHUNK);
        double actual[CHUNK];
        double exact[CHUNK];
        double plain[CHUNK];
        tolcal_read(&run->actual, first, count, actual);
        tolcal_read(&run->exact, first, count, exact);
        tolcal_read(run->plain.array.data ? &run->plain : &run->exact, first, count, plain);
        for (int i = 0; i < count; i++) {
            const element_run x = {number, equal_nan, actual[i], exact[i], plain[i]};
            r->errors[number][first + i] = take_error(r, first + i, &x);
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
                sums->modelled = deviation * deviation;
        }
    }
}

tolcal_status tolcal_start_record(error_record *r, const run_views *run, const view *allowances,
                                  double deviations, bool equal_nan)
{
    const tolcal_array *const actual = &run->actual.array;
    *r =
        (error_record){.shape = tolcal_contiguous(NULL, actual->dtype, actual->rank, actual->shape),
                       .format = format_of(actual->dtype),
                       .exact_format = format_of(run->exact.array.dtype)};
    if (!is_float(actual->dtype)) {
        compare_integers(r, run);
        return TOLCAL_OK;
    }
    r->sums = calloc((size_t)r->shape.count + 1, sizeof *r->sums);
    if (!r->sums || take_errors(r, 0, run, equal_nan))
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
}

tolcal_status tolcal_record_run(error_record *r, const run_views *run)
{
    return take_errors(r, ++r->runs, run, true);
}

void tolcal_forget_runs(error_record *r)
{
    for (int64_t i = 0; i < r->shape.count; i++) {
        element_sums *const sums = &r->sums[i];
        *sums = (element_sums){
            .given = sums->given, .modelled = sums->modelled, .largest = fabs(r->errors[0][i])};
    }
    r->runs = 0;
    r->mismatch = (first_mismatch){0};
    r->has_moved = r->has_left_domain = false;
}
