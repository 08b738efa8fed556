/* Verifying fused ops, at sizes that no plan has. As in their fit, a trial is a row. */
#include <inttypes.h>

#include "calibrate/fused/prepare.h"
#include "calibrate/fused/trials.h"
#include "calibrate/verify/verify.h"
#include "io/diag.h"

#define SHORT_ROWS 512 /* up to here, there is time for the rarer failures */
#define MOST_CALLS 4096
#define MOST_INPUTS \
    (1 << 25) /* values for one case, after which it ends with the rows that it has */

typedef struct {
    double rate; /* for a row */
    int64_t rows;
} budget;

/* Returns how many rows the call has. */
static int64_t judge_call(const fused_call *call, int64_t length, const tolcal_tolerance *t,
                          finding *f)
{
    const int64_t rows = max_i64(call->count / length, 1);
    double *const ratios = allocate(rows, sizeof *ratios);
    for (int64_t i = 0; i < call->count; i++) {
        const double exact = call->exact[i];
        const bool is_same = call->actual[i] == exact || (isnan(call->actual[i]) && isnan(exact));
        const double ratio =
            is_same ? 0 : fabs(call->actual[i] - exact) / (t->atol + t->rtol * fabs(exact));
        double *const largest = &ratios[min_i64(i / length, rows - 1)];
        *largest = isnan(ratio) ? INFINITY : larger(ratio, *largest);
    }
    add_ratios(f, ratios, rows);
    free(ratios);
    return rows;
}

static bool verify_size(verification *v, const test_case *c, int64_t length, budget b)
{
    const tolcal_spec spec = {.op = c->op,
                              .own_op = c->own_op,
                              .dtype = c->dtype,
                              .n = c->n,
                              .outputs = length,
                              .false_alarm = b.rate,
                              .profile = v->profile};
    tolcal_tolerance t;
    if (tolcal_answer(&spec, v->fallback, &t))
        return fail("%s", t.message);
    finding f = {.rate = b.rate};
    snprintf(f.what, sizeof f.what, "%s %s n=%" PRId64 ", by rows", case_op_name(c),
             dtype_name(c->dtype), c->n);
    const fused_op op = {v->sampler.backend, c, .may_decline = true};
    call_outcome outcome = CALL_DONE;
    int64_t inputs = 0;
    for (int64_t number = 0, rows = 0;
         outcome == CALL_DONE && rows < b.rows && number < MOST_CALLS && inputs < MOST_INPUTS;
         number++) {
        fused_call call;
        outcome = make_call(&op, call_seed(c, v->sampler.seed, number), 1, &call);
        if (outcome == CALL_DONE)
            rows += judge_call(&call, length, &t, &f);
        for (int i = 0; i < call.inputs.count; i++)
            inputs += count_of(&call.inputs.items[i]);
        free_call(&call);
    }
    if (f.ratios.count > 0)
        *APPEND(&v->findings) = f;
    return outcome != CALL_FAILED;
}

static bool verify_kernel(verification *v, test_case c, const curve *fitted,
                          const curve_scope *scope)
{
    const int64_t lowest = (int64_t)fitted->n_min;
    const int64_t highest = max_i64((int64_t)fitted->n_max, lowest + 4);
    const int64_t middle =
        max_i64(min_i64(highest, v->quick ? SHORT_ROWS / 4 : SHORT_ROWS), lowest + 4);
    const budget budgets[] = {{1e-3, v->quick ? 1 << 14 : 1 << 16}, {1e-2, 1024}};
    const int64_t findings = v->findings.count;
    bool ok = find_epsilon(v->sampler.backend, &c);
    for (int i = 0; ok && i < (v->quick || highest < middle + 4 ? 1 : 2); i++) {
        c.n = i ? random_size(v, middle, highest) : random_size(v, lowest, middle);
        ok = verify_size(v, &c, scope->row_length > 0 ? (int64_t)scope->row_length : c.n,
                         budgets[i]);
    }
    c.n = lowest; /* for a kernel that declines all but its plan's sizes */
    return ok && (v->findings.count > findings ||
                  verify_size(v, &c, scope->row_length > 0 ? (int64_t)scope->row_length : c.n,
                              budgets[0]));
}

bool verify_fused(verification *v)
{
    bool ok = true;
    for (size_t i = 0; ok && i < v->profile->curve_count; i++) {
        const curve *const fitted = curve_in(v->profile, i);
        const curve_scope scope = scope_in(v->profile, i);
        test_case c = {op_of_curve(fitted), dtype_of_curve(fitted),     FUSED_ACC, TOLCAL_SERIAL,
                       TOLCAL_FMA,          .n = (int64_t)fitted->n_min};
        if (c.op == TOLCAL_OWN_OP)
            c.own_op = fitted->op;
        const bool is_asked = !v->only || !strcmp(fitted->op, op_or_own_name(v->only, v->only_own));
        if (kind_of_curve(fitted) != CURVE_FUSED || !is_asked ||
            case_obstacle(v->sampler.backend, &c))
            continue;
        case_list kernels = {0};
        add_kernels(v->sampler.backend, &c, &kernels);
        show_progress("verifying fused ops", (double)i / (double)v->profile->curve_count);
        for (int64_t k = 0; ok && k < kernels.count; k++)
            ok = verify_kernel(v, kernels.items[k], fitted, &scope);
        free(kernels.items);
    }
    show_progress("", 1);
    return ok;
}
