/* Holding a GPU against the CPU, bit for bit. Tensor cores, sparse atomics, cuBLAS and the maths
 * library are allowed to differ, and need only come close. */
#include "calibrate/measure/selftest.h"

#include <inttypes.h>

#include "calibrate/measure/cores.h"
#include "calibrate/measure/sample.h"
#include "calibrate/measure/workload.h"
#include "io/diag.h"
#include "outputs.h"

#define MAX_ROWS 35
/* Terms: enough for a library to split them, and in no whole tile. */
#define LONG_PRODUCT 8200
/* Past 2^32, to exercise the high word of a trial's number. */
#define FIRST_TRIAL ((INT64_C(1) << 32) + TRIAL_ALIGNMENT)

typedef struct {
    const backend *device;
    selftest_count count;
    bool broken;
} testing;

static void record(testing *t, const test_case *c, int64_t output, double device, double cpu)
{
    char text[CASE_TEXT_SIZE];
    if (output < 0) {
        t->count.passed++;
        return;
    }
    t->count.failed++;
    note("self-test: kernel %s gives %a at output %" PRId64 " where the CPU gives %a (%s n=%" PRId64
         ")",
         c->kernel, device, output, cpu, describe_case(c, text), c->n);
}

/* How far two orders of the same additions can be apart. */
static double reordering(const test_case *c, double additions, double magnitude)
{
    return 2 * (additions + 2) * unit_roundoff(format_of(c->acc)) * magnitude;
}

typedef struct {
    double results[MAX_KERNELS][MAX_ROWS];
    exact_sum exact[MAX_ROWS];
} trial_results;

static bool run_trials(testing *t, const tolcal_backend *calls, trial_range range,
                       trial_results *out)
{
    range.exact = out->exact;
    for (int k = 0; k < range.kernel_count; k++)
        range.kernels[k].results = out->results[k];
    const char *const error = calls->generator->run(&range);
    if (error)
        t->broken = !fail("%s: %s", t->device->name, error);
    return !error;
}

/* The device's own count of its errors, against the CPU's count of the same results. */
static void compare_counts(testing *t, const case_group *group, int64_t rows,
                           const trial_results *device)
{
    sampler s = {.backend = t->device, .device_reference = true};
    tally counted[MAX_KERNELS];
    sample_block block = {.count = rows, .exact = device->exact};
    t->broken = !tally_trials(&s, group, FIRST_TRIAL, rows, counted);
    for (int k = 0; k < group->count && !t->broken; k++) {
        test_case c = group->cases[k];
        double errors[MAX_BLOCK];
        tally own = {0};
        block.results[k] = device->results[k];
        scaled_errors(group, &block, k, errors);
        const bool same = tally_add(&own, errors, rows) && own.sum == counted[k].sum &&
                          own.squares == counted[k].squares && own.max == counted[k].max &&
                          !memcmp(own.bins, counted[k].bins, sizeof own.bins);
        snprintf(c.kernel, sizeof c.kernel, "%.20s's tally", group->cases[k].kernel);
        record(t, &c, same ? -1 : 0, tally_rms(&counted[k]), tally_rms(&own));
    }
}

typedef struct {
    int64_t rows;
    double gain;
    bool in_batches, counted;
} trial_options;

static void compare_trials(testing *t, const case_group *group, trial_options o)
{
    const test_case *const c = group->cases;
    const bool tensor = is_tensor(c->unit);
    trial_range range = range_of(group, FIRST_TRIAL, o.rows);
    trial_results device;
    trial_results cpu;
    if (o.in_batches) /* room for one tile's results, references and atomic totals */
        range.memory_limit = TRIAL_ALIGNMENT * sizeof(double) * (size_t)(group->count + 3);
    if (!run_trials(t, t->device->calls, range, &device))
        return;
    range.kernel_count = tensor ? 0 : group->count;
    run_trials(t, &cpu_backend, range, &cpu);

    const double magnitudes = 2 * (double)c->n * group->draw.scale; /* more than any row's */
    const double allowed = tensor ? any_core_error(c->acc, c->n) * magnitudes : 0;
    for (int k = 0; k < group->count; k++) {
        for (int64_t row = 0; tensor && row < o.rows; row++)
            cpu.results[k][row] = cpu.exact[row].high;
        int64_t row = o.rows - 1;
        while (row >= 0 && fabs(device.results[k][row] - cpu.results[k][row]) <= allowed)
            row--;
        record(t, &c[k], row, device.results[k][max_i64(row, 0)], cpu.results[k][max_i64(row, 0)]);
    }
    test_case reference = *c;
    const double spread = 8 * sqrt((double)c->n) * group->draw.scale; /* of any partial sum */
    /* reordering() gives 4u here, so this is the thousandth of u that every audit allows. */
    int64_t row = o.rows - 1;
    while (row >= 0 &&
           fabs(error_of(device.exact[row].high, cpu.exact[row]) + device.exact[row].low) <=
               reordering(c, 0, fabs(cpu.exact[row].high) + spread) / 4000)
        row--;
    snprintf(reference.kernel, sizeof reference.kernel, "reference");
    record(t, &reference, row, device.exact[max_i64(row, 0)].high, cpu.exact[max_i64(row, 0)].high);
    if (o.counted)
        compare_counts(t, group, o.rows, &device);
}

/* The case in its own order, or if it has none, in all at once. */
static void test_sums(testing *t, test_case c, trial_options o)
{
    const sampler s = {.backend = t->device, .seed = 1};
    const tolcal_order only = c.order;
    case_list cases = {0};
    if (!c.unit)
        c.unit = TOLCAL_FMA;
    for (int order = TOLCAL_TREE; order < tolcal_orders.count; order++) {
        c.order = (tolcal_order)order;
        if ((!only || only == c.order) && !case_obstacle(t->device, &c))
            add_kernels(t->device, &c, &cases);
    }
    if (cases.count && !t->broken) {
        const case_group group = group_at(&s, cases.items, cases.count, o.gain > 0 ? o.gain : 1);
        compare_trials(t, &group, o);
    }
    free(cases.items);
}

static void compare_workload(testing *t, const test_case *c, const workload_recipe *recipe)
{
    const backend cpu = {.calls = &cpu_backend, .name = "cpu"};
    const bool own = !strncmp(c->kernel, "gemm", 4) || recipe->problem.form == TOLCAL_CSR ||
                     (is_pointwise(c->op) && tolcal_op_table[c->op].kind == OP_BINARY);
    workload w;
    make_workload(recipe, &w);
    outcome *const device = run_workload(t->device, c, &w);
    w.problem.unit = TOLCAL_FMA;
    outcome *const host = device ? run_workload(&cpu, c, &w) : NULL;
    t->broken = !host;
    int64_t i = host ? output_count(&w.problem) - 1 : -1;
    for (; i >= 0; i--) {
        /* A function such as GELU cancels terms of its argument's size. */
        const double terms = is_function(c->op) ? fabs(w.a[i]) : host[i].magnitude;
        const double size = terms + fabs(host[i].exact.high);
        if (device[i].result == host[i].result ||
            (isnan(device[i].result) && isnan(host[i].result)))
            continue;
        /* Past a hundred terms, a tensor core's worst case would hide a wrong layout. */
        double allowed = own ? 0 : 4 * reordering(c, (double)host[i].n, size);
        if (is_tensor(c->unit))
            allowed = any_core_error(c->acc, min_i64(host[i].n, 100)) * size / 8;
        if (!(fabs(device[i].result - host[i].result) <= allowed))
            break;
    }
    if (host)
        record(t, c, i, device[max_i64(i, 0)].result, host[max_i64(i, 0)].result);
    free(host);
    free(device);
    free_workload(&w);
}

typedef enum { PLAIN, SCALED_BATCH, ONE_TERM, LONG, VARIANTS } product_variant;

static void test_arrays(testing *t, test_case c, product_variant variant)
{
    const layout_info *const layout = &layout_table[c.layout];
    const bool dense = layout->form == TOLCAL_DENSE;
    case_list cases = {0};
    c.acc = default_acc(c.dtype);
    c.order = TOLCAL_SERIAL;
    c.n = is_pointwise(c.op) || variant == ONE_TERM ? 1 : 33;
    if (variant == LONG)
        c.n = LONG_PRODUCT;
    if (!case_obstacle(t->device, &c))
        add_kernels(t->device, &c, &cases);
    for (int64_t k = 0; k < cases.count && !t->broken; k++) {
        const data_draw draw = choose_streams(DATA_RANDN, c.op, c.dtype, c.n, 1, 1);
        workload_recipe r = {.problem = problem_of(&cases.items[k]),
                             .source = draw.source,
                             .c = draw.source.a,
                             .transpose_a = layout->transpose_a,
                             .transpose_b = layout->transpose_b,
                             .strided = layout->strided};
        r.problem.n = c.n;
        r.problem.rows = is_pointwise(c.op) ? 300 : 7;
        r.problem.columns = dense && variant != ONE_TERM ? 5 : max_i64(layout->columns % 64, 1);
        r.problem.entries = layout->form > TOLCAL_DENSE ? 3 * c.n + 1 : 0;
        if (dense && variant == SCALED_BATCH) {
            r.problem.batch = 2;
            r.problem.alpha = -2;
            r.problem.beta = 3;
        }
        if (variant != LONG || (dense && strncmp(cases.items[k].kernel, "gemm", 4) != 0))
            compare_workload(t, &cases.items[k], &r);
    }
    free(cases.items);
}

/* The quick form keeps to the types that every plan has. */
static bool is_tested(tolcal_dtype dtype, bool thorough)
{
    return thorough || dtype == TOLCAL_F32 || dtype == TOLCAL_F16;
}

static void test_types(testing *t, tolcal_dtype dtype, tolcal_dtype acc, bool thorough)
{
    /* Each size of team, a step and a bit, an atomic block and a bit, and many of both. */
    static const int64_t sizes[] = {33, 3, 1, 7, 13, 31, 161, 256, 1025};
    const bool narrows_inputs = format_of(dtype)->precision > format_of(acc)->precision;
    const bool usual = acc == default_acc(dtype) || acc == dtype;
    test_case c = {.op = TOLCAL_SUM, .dtype = dtype, .acc = acc};
    if (narrows_inputs && !thorough)
        return;
    for (int i = 0; i < (thorough && usual ? COUNT_OF(sizes) : 2); i++) {
        c.n = sizes[i];
        test_sums(t, c, (trial_options){.rows = 3});
    }
    const test_case product = {TOLCAL_DOT, dtype, acc, TOLCAL_SERIAL, TOLCAL_TENSOR, .n = 21};
    test_sums(t, product, (trial_options){.rows = 19, .counted = thorough});
}

static void test_all_sums(testing *t, bool thorough)
{
    for (int dtype = 1; dtype < tolcal_dtypes.count; dtype++)
        for (int acc = 1; acc < tolcal_dtypes.count; acc++)
            test_types(t, (tolcal_dtype)dtype, (tolcal_dtype)acc, thorough);
    test_case c = {.acc = TOLCAL_F32, .n = 37};
    for (int narrow = 0; narrow <= thorough; narrow++)
        for (c.data = 0; c.data < data_words.count; c.data++) {
            c.dtype = narrow ? TOLCAL_F16 : TOLCAL_F32;
            c.op = c.data % 2 ? TOLCAL_DOT : TOLCAL_SUM;
            test_sums(t, c, (trial_options){.rows = 2, .counted = c.data <= DATA_UNIFORM});
        }
    c = (test_case){.op = TOLCAL_SUM, .dtype = TOLCAL_F32, .acc = TOLCAL_F32, .n = 300};
    test_sums(t, c, (trial_options){.rows = 4, .gain = 0x1p-129});   /* atomics flush these */
    for (c.order = TOLCAL_TREE; c.order <= TOLCAL_SERIAL; c.order++) /* each has code of its own */
        test_sums(t, c, (trial_options){.rows = 4});
    c = (test_case){.op = TOLCAL_DOT, .dtype = TOLCAL_F32, .acc = TOLCAL_F32, .n = 70};
    test_sums(t, c, (trial_options){.rows = MAX_ROWS, .in_batches = true});
}

static void test_all_arrays(testing *t, test_case c, bool thorough)
{
    const bool product = c.op == TOLCAL_DOT; /* in rows it is a sum, and tested already */
    const int variants = thorough && product ? VARIANTS : 1;
    for (c.layout = product; c.layout < layout_words.count; c.layout++)
        for (int variant = 0; variant < variants && !has_vector(&layout_table[c.layout]);
             variant++) {
            c.unit = TOLCAL_FMA;
            test_arrays(t, c, (product_variant)variant);
            c.unit = TOLCAL_TENSOR;
            test_arrays(t, c, (product_variant)variant);
        }
}

selftest_count self_test(const backend *b, bool thorough)
{
    testing t = {.device = b};
    test_all_sums(&t, thorough);
    for (int op = 1; op < tolcal_ops.count; op++)
        for (int dtype = 1; dtype < tolcal_dtypes.count; dtype++) {
            const test_case c = {.op = (tolcal_op)op, .dtype = (tolcal_dtype)dtype};
            if ((c.op == TOLCAL_DOT || is_pointwise(c.op)) && is_tested(c.dtype, thorough))
                test_all_arrays(&t, c, thorough);
        }
    t.count.failed += t.broken;
    return t.count;
}
