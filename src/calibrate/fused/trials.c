/* Calling a fused op on drawn inputs, and counting its errors. */
#include "calibrate/fused/trials.h"

#include <float.h>
#include <inttypes.h>

#include "calibrate/store/refusal.h"
#include "io/diag.h"

/* An output with fewer than two right bits, of its own size plus the usual one, is no rounding. */
#define FURTHEST_OFF 0.25

/* It is kept short, for whoever types it in to see a fault again. */
uint64_t call_seed(const test_case *c, uint64_t run_seed, int64_t number)
{
    return philox_64(run_seed, (uint64_t)c->n, (uint64_t)number) >> 16;
}

static bool have_one_shape(const tolcal_array *x, const tolcal_array *y)
{
    return x->rank == y->rank && !memcmp(x->shape, y->shape, sizeof x->shape);
}

call_outcome make_call(const fused_op *op, uint64_t seed, double gain, fused_call *call)
{
    array_list reference = {.count = 0};
    *call = (fused_call){.seed = seed};
    const array_list *const inputs = &call->inputs;
    call_outcome outcome = draw_inputs(op, seed, gain, &call->inputs);
    if (outcome == CALL_DONE)
        outcome = run_reference(op, inputs->items, inputs->count, &reference);
    if (outcome == CALL_DONE)
        outcome = run_kernel(op, inputs->items, inputs->count, &call->result);
    if (outcome == CALL_DONE && !have_one_shape(call->result.items, reference.items)) {
        refuse_kernel(op->c, "returns another shape than its reference does");
        outcome = CALL_FAILED;
    }
    if (outcome == CALL_DONE) {
        call->count = count_of(reference.items);
        call->actual = values_of(call->result.items);
        call->exact = values_of(reference.items);
    }
    free_arrays(&reference);
    return outcome;
}

void free_call(fused_call *call)
{
    free_arrays(&call->inputs);
    free_arrays(&call->result);
    free(call->actual);
    free(call->exact);
}

double output_error(const fused_call *call, const test_case *c, int64_t i)
{
    const double exact = call->exact[i];
    const number_format *const out = format_of(call->result.items->dtype);
    double actual = call->actual[i];
    if (call->result.items->dtype == c->dtype && out->bytes == 2) /* a query allows for that */
        actual = before_rounding(out, actual, exact);
    const double error = fabs(actual - exact);
    if (error < INFINITY)
        return larger(error - FLT_MIN, 0);
    return actual == exact || (isnan(actual) && isnan(exact)) ? 0 : INFINITY;
}

bool refuse_call(const fused_call *call, const test_case *c, const char *fault)
{
    int64_t worst = 0;
    for (int64_t i = 0; i < call->count; i++)
        if (output_error(call, c, i) > output_error(call, c, worst))
            worst = i;
    char inputs[REMARK_SIZE];
    if (c->op == TOLCAL_OWN_OP)
        snprintf(inputs, sizeof inputs,
                 "draw(numpy.random.default_rng(%" PRIu64 "), %" PRId64 ", dtype)", call->seed,
                 c->n);
    else
        snprintf(inputs, sizeof inputs, "%s", describe_inputs(c));
    return refuse_kernel(c, "%s: output %" PRId64 " is %.9g instead of %.9g on %s", fault, worst,
                         call->actual[worst], call->exact[worst], inputs);
}

/* A call may have more outputs than its rows hold, if their number varies. The last row takes
 * those. */
static bool row_errors(const fused_call *call, const test_case *c, double *errors)
{
    const double rms = rms_at(&c->outputs, c->n);
    const double absolute = c->outputs.weight * rms;
    const double u = unit_roundoff(format_of(FUSED_ACC));
    const int64_t length = max_i64(call->count / c->rows_per_call, 1);
    for (int64_t row = 0; row < c->rows_per_call; row++) {
        const int64_t end =
            row + 1 < c->rows_per_call ? min_i64((row + 1) * length, call->count) : call->count;
        double largest = 0;
        for (int64_t i = row * length; i < end; i++) {
            const double error = output_error(call, c, i);
            const double size = fabs(call->exact[i]);
            if (error == 0)
                continue;
            if (!(error < FURTHEST_OFF * (size + larger(rms, absolute)) && error < size + absolute))
                return refuse_call(call, c, "is further off than rounding can explain");
            largest = larger(largest, error / (size + absolute));
        }
        errors[row] = largest / u;
    }
    return true;
}

/* Adds the rows from `start` to `end` of one call. */
static bool tally_call(const fused_op *op, uint64_t seed, int64_t start, int64_t end, tally *t)
{
    fused_call call;
    double *const errors = allocate(op->c->rows_per_call, sizeof *errors);
    const bool ok = make_call(op, seed, 1, &call) == CALL_DONE && row_errors(&call, op->c, errors);
    if (ok) {
#pragma omp critical(tally)
        tally_add(t, errors + start, end - start);
    }
    free(errors);
    free_call(&call);
    return ok;
}

bool tally_fused(const backend *b, const test_case *c, uint64_t seed, int64_t first, int64_t count,
                 tally *t)
{
    const fused_op op = {.backend = b, .c = c};
    const int64_t rows = c->rows_per_call;
    const int64_t end = first + count;
    bool ok = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : ok)
    for (int64_t number = first / rows; number < ceil_div(end, rows); number++)
        ok = ok && tally_call(&op, call_seed(c, seed, number), max_i64(first - number * rows, 0),
                              min_i64(end - number * rows, rows), t);
    return ok;
}
