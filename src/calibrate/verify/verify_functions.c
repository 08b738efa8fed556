/* Verifying functions, on random ranges of their arguments. */
#include "calibrate/probe/batch.h"
#include "calibrate/verify/verify.h"
#include "io/diag.h"

/* Ranges reach out to sizes between these. Each function is also tried on the usual one. */
#define NARROWEST 0x1p-12
#define WIDEST 0x1p15 /* which f16 holds */

/* Half are spread evenly over the range, and half over the twenty binades below its end. */
static double random_argument(verification *v, const tolcal_spec *s, int64_t i)
{
    double size = s->high * random_log_uniform(v, 0x1p-20, 1);
    if (i % 2)
        size = s->high * (random_log_uniform(v, 1, 2) - 1);
    const double x =
        truncate_to(format_of(s->dtype), s->low < 0 && random_below(v, 2) ? -size : size);
    return x < s->low ? truncate_to(format_of(s->dtype), s->high) : x;
}

/* Where the result is no number, the profile promises nothing. */
static double ratio_at(const probe_batch *batch, const tolcal_tolerance *t, int64_t i)
{
    const double exact = tolcal_op_table[batch->c.op].evaluate(batch->a[i], 0);
    if (!isfinite(round_to(format_of(batch->c.dtype), exact)))
        return 0;
    return error_ratio(batch->results[i] - exact, t->atol + t->rtol * fabs(exact));
}

static bool verify_range(verification *v, const test_case *c, double high)
{
    tolcal_spec spec = {.op = c->op,
                        .dtype = c->dtype,
                        .out = c->acc,
                        .low = -high,
                        .high = high,
                        .profile = v->profile};
    tolcal_tolerance t;
    if (tolcal_answer(&spec, v->fallback, &t)) /* as where subnormal arguments are flushed */
        spec.low = high / 1024;
    if (tolcal_answer(&spec, v->fallback,
                      &t)) /* the profile says itself that the range is unusable */
        return true;

    const int64_t count = v->quick ? 1 << 14 : 1 << 17;
    probe_batch batch = new_batch(v->sampler.backend, c, count);
    for (int64_t i = 0; i < count; i++)
        batch.a[i] = random_argument(v, &spec, i);
    run_batch(&batch);
    if (!has_failed(&batch)) {
        finding *const f = APPEND(&v->findings);
        f->rate = v->quick ? 1e-3 : 1e-4;
        snprintf(f->what, sizeof f->what, "%s %s range=%.3g..%.3g", op_name(c->op),
                 dtype_name(c->dtype), spec.low, spec.high);
        for (int64_t i = 0; i < count; i++)
            batch.b[i] = ratio_at(&batch, &t, i);
        add_ratios(f, batch.b, count);
    }
    free_batch(&batch);
    return !has_failed(&batch);
}

bool verify_functions(verification *v)
{
    static const tolcal_dtype dtypes[] = {TOLCAL_F32, TOLCAL_F16, TOLCAL_BF16};
    case_list cases = {0};
    for (int op = 1; op < tolcal_ops.count; op++)
        for (int i = 0; i < COUNT_OF(dtypes); i++) {
            const test_case c = {(tolcal_op)op, dtypes[i],  TOLCAL_F32,
                                 TOLCAL_SERIAL, TOLCAL_FMA, .n = 1};
            if (is_function(c.op) && (!v->only || v->only == c.op))
                add_covered_kernels(v, &c, CURVE_ULPS, &cases);
        }
    bool ok = true;
    for (int64_t i = 0; ok && i < cases.count; i++) {
        show_progress("verifying functions", (double)i / (double)cases.count);
        ok = verify_range(v, &cases.items[i], random_log_uniform(v, NARROWEST, WIDEST)) &&
             (v->quick ||
              verify_range(v, &cases.items[i], random_log_uniform(v, 1, USUAL_ARGUMENT)));
    }
    show_progress("", 1);
    free(cases.items);
    return ok;
}
