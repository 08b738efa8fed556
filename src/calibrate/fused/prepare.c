/* What is found out about a fused op before it is measured. */
#include "calibrate/fused/prepare.h"

#include "calibrate/fused/judge.h"
#include "calibrate/fused/scale.h"
#include "calibrate/fused/trials.h"
#include "io/diag.h"

/* Rows of this size have a variance of 6e-5, which is near the usual epsilons and so shows them. */
#define FAINT_GAIN 0x1p-7

/* An own op's call costs as much as this many input values do, whatever its size. */
#define CALL_OVERHEAD 2048
#define FEWEST_CALLS 8 /* since the rows of one call may share a rounding */
#define FEWEST_ROWS 32
#define FEWEST_TAIL_ROWS 4096 /* at the smallest size, whose tail the others may borrow */

/* A row's outputs are its centred inputs times 1 / sqrt(variance + epsilon). */
static double epsilon_of_row(const test_case *c, const double *x, const double *y)
{
    const double n = (double)c->n;
    double centre = 0;
    for (int64_t j = 0; c->op == TOLCAL_LAYERNORM && j < c->n; j++)
        centre += x[j] / n;
    double squares = 0;
    double products = 0;
    for (int64_t j = 0; j < c->n; j++) {
        squares += (x[j] - centre) * (x[j] - centre);
        products += (x[j] - centre) * y[j];
    }
    const double epsilon = pow(squares / products, 2) - squares / n;
    return isfinite(epsilon) ? epsilon : 0;
}

bool find_epsilon(const backend *b, test_case *c)
{
    if (c->op != TOLCAL_LAYERNORM && c->op != TOLCAL_RMSNORM)
        return true;
    fused_call call;
    const bool ok = make_call(&(fused_op){.backend = b, .c = c}, 0, FAINT_GAIN, &call) == CALL_DONE;
    if (ok) {
        const int64_t rows = call.count / c->n;
        double *const x = values_of(call.inputs.items);
        double *const estimates = allocate(rows, sizeof *estimates);
        for (int64_t row = 0; row < rows; row++)
            estimates[row] = epsilon_of_row(c, x + row * c->n, call.actual + row * c->n);
        qsort(estimates, (size_t)rows, sizeof *estimates, compare_doubles);
        c->epsilon = fmax(estimates[rows / 2], 0);
        free(estimates);
        free(x);
    }
    free_call(&call);
    return ok;
}

typedef struct {
    int rank;
    int64_t outputs, last_extent, inputs;
} call_shape;

/* `outputs` is 0 if the op declines. */
static bool find_shape(const backend *b, const test_case *c, call_shape *shape)
{
    fused_call call;
    const call_outcome outcome = make_call(&(fused_op){b, c, c->is_optional}, 0, 1, &call);
    *shape = (call_shape){0};
    if (outcome == CALL_DONE) {
        const tolcal_array *const y = call.result.items;
        *shape = (call_shape){y->rank, call.count, y->rank ? y->shape[y->rank - 1] : 1, 0};
        for (int i = 0; i < call.inputs.count; i++)
            shape->inputs += count_of(&call.inputs.items[i]);
    }
    free_call(&call);
    return outcome != CALL_FAILED;
}

/* The plan cannot know how much an own op draws for each trial, so its cap is on those inputs. */
static int64_t own_trials(const test_case *c, const call_shape *shape, bool is_smallest)
{
    int64_t trials = c->trials;
    if (c->terms)
        trials = min_i64(trials, c->terms / (shape->inputs + CALL_OVERHEAD) * c->rows_per_call);
    trials = max_i64(trials, max_i64(FEWEST_CALLS * c->rows_per_call, FEWEST_ROWS));
    return is_smallest ? max_i64(trials, FEWEST_TAIL_ROWS) : trials;
}

/* A row is the result's last axis. But a vector whose length does not depend on n has one result
 * for each of several problems, and those are trials of their own. */
static int64_t count_rows(test_case *const *cases, const call_shape *shapes, int64_t count)
{
    bool has_rows = false;
    bool rows_are_n = true;
    int64_t shortest = INT64_MAX;
    for (int64_t i = 0; i < count; i++) {
        has_rows |= shapes[i].rank > 1 || shapes[i].outputs != shapes[0].outputs;
        rows_are_n &= shapes[i].last_extent == cases[i]->n;
        shortest = min_i64(shortest, shapes[i].last_extent);
    }
    for (int64_t i = 0; i < count; i++) {
        cases[i]->rows_per_call = shapes[i].outputs / (has_rows ? shapes[i].last_extent : 1);
        if (cases[i]->op == TOLCAL_OWN_OP)
            cases[i]->trials = own_trials(cases[i], &shapes[i], i == 0);
    }
    if (!has_rows)
        return 1;
    return rows_are_n ? 0 : shortest;
}

/* A plan's sizes are mostly whole tiles, and would hide a kernel that forgets the last, partial
 * one. The smallest size is judged as well, for a kernel that declines every odd one. */
static bool judge_at_odd_sizes(const backend *b, const test_case pilots[PILOT_SIZES])
{
    bool ok = true;
    for (int i = 0; ok && i < PILOT_SIZES; i++) {
        test_case odd = pilots[i];
        odd.n = i == 0 ? odd.n | 1 : (odd.n - 1) | 1; /* so that it stays within the plan's */
        ok = judge_fused(&(fused_op){b, &odd, .may_decline = true});
    }
    return ok && judge_fused(&(fused_op){.backend = b, .c = &pilots[0]});
}

/* Fills `taken` with the cases whose sizes the op takes. Returns how many, or -1 on a failure. */
static int64_t find_shapes(const backend *b, test_case *const *cases, int64_t count,
                           test_case **taken, call_shape *shapes)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        cases[i]->epsilon = cases[0]->epsilon;
        if (!find_shape(b, cases[i], &shapes[kept]))
            return -1;
        if (shapes[kept].outputs)
            taken[kept++] = cases[i];
        else
            cases[i]->trials = 0;
    }
    return kept;
}

bool prepare_fused(const backend *b, test_case *const *cases, int64_t count)
{
    test_case **const taken = (test_case **)allocate(count, sizeof(test_case *));
    call_shape *const shapes = allocate(count, sizeof *shapes);
    const int64_t kept =
        find_epsilon(b, cases[0]) ? find_shapes(b, cases, count, taken, shapes) : -1;
    bool ok = kept >= 0;
    if (kept > 0) {
        output_scale scale = {.row_length = count_rows(taken, shapes, kept)};
        const test_case pilots[PILOT_SIZES] = {*taken[0], *taken[kept / 2], *taken[kept - 1]};
        ok = judge_at_odd_sizes(b, pilots) && choose_output_scale(b, pilots, &scale);
        for (int64_t i = 0; i < kept; i++) {
            taken[i]->outputs = scale;
            taken[i]->inputs = describe_inputs(taken[0]);
        }
    }
    free(shapes);
    free((void *)taken);
    return ok;
}
