/* Verifying the data that people test with, which only a check that sees the inputs can promise
 * anything for. The back end's dense product does the adding; a sum is a product with ones. */
#include <inttypes.h>

#include "calibrate/measure/workload.h"
#include "calibrate/verify/verify.h"
#include "core/own_device.h"
#include "io/diag.h"

#define RATE 1e-3

typedef enum {
    UNEVEN_CHANNELS,
    OUTLIERS,
    ONES,
    CONSTANTS,
    RAMPS,
    RELU,
    DROPOUT,
    SORTED,
    FEW_VALUES,
    PATTERNS
} pattern;

static const char *const pattern_names[PATTERNS] = {"uneven-channels", "outliers", "ones",
                                                    "constants",       "arange",   "relu",
                                                    "dropout",         "sorted",   "few-values"};

/* Element k of a line that was drawn as randn, and whose first value was `first`. */
static double patterned(pattern p, bool is_b, int64_t k, int64_t n, double z, double first)
{
    switch (p) {
    case UNEVEN_CHANNELS:
        return z * pow(30, (is_b ? -1 : 1) * (2 * (double)k / (double)n - 1));
    case OUTLIERS:
        return !is_b && k % 97 == 5 ? 60 * z : z;
    case ONES:
        return 1;
    case CONSTANTS:
        return first;
    case RAMPS:
        return is_b ? 1 : (double)k + round(100 * first);
    case RELU:
        return fmax(z, 0);
    case DROPOUT:
        return z > -1 ? 1 / (0.8 + fabs(first) / 40) : 0;
    case FEW_VALUES:
        return 0.3 + round(z) * first;
    case SORTED:
    case PATTERNS:
        break;
    }
    return is_b ? 1 + z / 8 : z;
}

/* Rewrites an operand whose lines are contiguous, both as stored and as the reference reads it. */
static void impose(pattern p, bool is_b, const tolcal_problem *problem, double *values)
{
    const number_format *const f = format_of(problem->dtype);
    void *const stored = (void *)(is_b ? problem->b.data : problem->a.data);
    const int64_t n = problem->n;
    for (int64_t start = 0; start < (is_b ? problem->columns : problem->rows) * n; start += n) {
        const double first = values[start];
        if (p == SORTED && !is_b)
            qsort(values + start, (size_t)n, sizeof *values, compare_doubles);
        for (int64_t k = 0; k < n; k++) {
            values[start + k] = round_to(f, patterned(p, is_b, k, n, values[start + k], first));
            store_number(f, stored, start + k, values[start + k]);
        }
    }
}

static bool judge(verification *v, const workload *w, const outcome *outcomes,
                  const tolcal_spec *spec, const char *what)
{
    const tolcal_problem *const p = &w->problem;
    const int64_t count = p->rows * p->columns;
    double *const exact = allocate(count, sizeof *exact);
    for (int64_t i = 0; i < count; i++)
        exact[i] = outcomes[i].exact.high;
    const tolcal_array actual = tolcal_matrix(p->out, p->acc, p->rows, p->columns);
    const tolcal_array expected = tolcal_matrix(exact, TOLCAL_F64, p->rows, p->columns);
    const tolcal_array a = tolcal_matrix(p->a.data, p->dtype, p->rows, p->n);
    const tolcal_array b = {p->b.data, p->dtype, 2, {p->n, p->columns}, {1, p->n}};
    const tolcal_options options = {
        .a = &a, .b = spec->op == TOLCAL_DOT ? &b : NULL, .keep_arrays = true};
    tolcal_report *report = NULL;
    const bool ok = tolcal_check(spec, &actual, &expected, &options, &report) <= TOLCAL_MISMATCH ||
                    fail("%s", report ? report->text : "out of memory");
    if (ok) {
        finding *const f = APPEND(&v->findings);
        f->rate = RATE;
        snprintf(f->what, sizeof f->what, "%s", what);
        for (int64_t i = 0; i < count; i++)
            exact[i] = error_ratio(outcomes[i].result - exact[i], report->allowances[i]);
        add_ratios(f, exact, count);
    }
    tolcal_report_free(report);
    free(exact);
    return ok;
}

static bool run_pattern(verification *v, const test_case *c, pattern kind, tolcal_op op)
{
    workload_recipe r = {.problem = problem_of(c), .transpose_b = true};
    tolcal_problem *const p = &r.problem;
    p->n = random_size(v, 32, v->quick ? 256 : 4096);
    p->columns = op == TOLCAL_DOT ? 104 : 1;
    p->rows = op == TOLCAL_DOT ? 104 : 10240;
    r.source =
        choose_streams(DATA_RANDN, TOLCAL_DOT, TOLCAL_F32, p->n, v->sampler.seed + v->draws, 1)
            .source;
    workload w;
    make_workload(&r, &w);
    impose(kind, false, &w.problem, w.a);
    impose(op == TOLCAL_DOT ? kind : ONES, true, &w.problem, w.b);

    const tolcal_spec spec = {.op = op,
                              .dtype = c->dtype,
                              .out = c->acc,
                              .order = TOLCAL_SERIAL,
                              .unit = c->unit,
                              .outputs = 1,
                              .false_alarm = RATE,
                              .profile = v->profile};
    char what[CASE_TEXT_SIZE];
    snprintf(what, sizeof what, "%s %s %s n=%" PRId64 " %s, given the inputs", op_name(op),
             dtype_name(c->dtype), is_tensor(c->unit) ? unit_name(c->unit) : c->kernel, p->n,
             pattern_names[kind]);
    outcome *const outcomes = run_workload(v->sampler.backend, c, &w);
    const bool ok = outcomes && judge(v, &w, outcomes, &spec, what);
    free(outcomes);
    free_workload(&w);
    return ok;
}

/* f32 in IEEE arithmetic, and each tensor unit on bf16; and either type as the profile's own device
 * multiplies it. */
static case_list list_products(const verification *v)
{
    static const tolcal_dtype dtypes[] = {TOLCAL_F32, TOLCAL_BF16};
    case_list cases = {0};
    for (int unit = 1; unit < tolcal_units.count; unit++)
        for (int i = 0; i < COUNT_OF(dtypes); i++) {
            const test_case c = {
                TOLCAL_DOT,    dtypes[i],         TOLCAL_F32,
                TOLCAL_SERIAL, (tolcal_unit)unit, .layout = tolcal_word_find(&layout_words, "nt"),
                .n = 1};
            const tolcal_spec own = {TOLCAL_DOT, .unit = c.unit, .profile = v->profile};
            const bool is_usual = is_tensor(c.unit) == (c.dtype == TOLCAL_BF16);
            if (is_usual || tolcal_device_has_unit(&own, c.dtype))
                add_covered_kernels(v, &c, CURVE_RTOL, &cases);
        }
    return cases;
}

bool verify_patterns(verification *v)
{
    const case_list cases = list_products(v);
    /* A product with ones stands in for a serial sum; but a plug-in's two may add differently. */
    const bool sums = v->sampler.backend->calls->generator && (!v->only || v->only == TOLCAL_SUM) &&
                      profile_covers(v, &(tolcal_spec){.order = TOLCAL_SERIAL}, CURVE_RTOL);
    bool ok = true;
    for (int64_t i = 0; ok && i < cases.count * PATTERNS; i++) {
        const test_case *const c = &cases.items[i / PATTERNS];
        show_progress("verifying patterned data", (double)i / (double)(cases.count * PATTERNS));
        if (!v->only || v->only == TOLCAL_DOT)
            ok = run_pattern(v, c, (pattern)(i % PATTERNS), TOLCAL_DOT);
        if (ok && sums && c->dtype == TOLCAL_F32)
            ok = run_pattern(v, c, (pattern)(i % PATTERNS), TOLCAL_SUM);
    }
    show_progress("", 1);
    free(cases.items);
    return ok;
}
