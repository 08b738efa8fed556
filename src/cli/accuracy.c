/* tolcal accuracy */
#include "calibrate/measure/sweep.h"
#include "calibrate/probe/probe.h"
#include "calibrate/store/ranges.h"
#include "calibrate/store/refusal.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/text.h"

#define STEP (INT64_C(1) << 27) /* arguments, between looks at the progress bar */

static const struct {
    unsigned bit;
    const char *name, *phrase;
} oddities[] = {
    {FLUSHES_RESULTS, "flushes_results", "flushes subnormal results"},
    {FLUSHES_ARGUMENTS, "flushes_arguments", "flushes subnormal arguments"},
    {WRONG_FOR_NAN, "wrong_for_nan", "gives a number for NaN"},
    {WRONG_FOR_INFINITY, "wrong_for_infinity", "is wrong for an infinity"},
    {WRONG_AT_POLE, "wrong_at_pole", "is wrong at its pole"},
    {WRONG_OUTSIDE_DOMAIN, "wrong_outside_domain", "gives no NaN outside its domain"},
};

static void print_words(const measurement *m, const range_list *unusable)
{
    const function_tally *const t = m->function;
    printf("%-9s %-5s", op_name(m->c.op), dtype_name(m->c.dtype));
    if (m->c.refusal) {
        printf(" refused: %s\n", m->c.refusal);
        return;
    }
    printf(" %10.3g  %-16a %-14.9g %s\n", (double)t->max_ulps, (double)float_from_bits(t->at),
           (double)float_from_bits(t->at), sweep_stride(&m->c) == 1 ? "all" : "a sample");
    for (int i = 0; i < COUNT_OF(oddities); i++)
        if (t->oddities & oddities[i].bit)
            printf("%16s%s\n", "", oddities[i].phrase);
    for (int64_t i = 0; i < unusable->count; i++)
        printf("%16sis unusable from %.4g to %.4g: %s\n", "", (double)unusable->items[i].low,
               (double)unusable->items[i].high, describe_unusable(m, &unusable->items[i]));
}

static void put_flag(text_buffer *out, const char *name, bool is_set)
{
    tolcal_put_key(out, name);
    tolcal_put(out, is_set ? "true" : "false");
}

static void put_json(text_buffer *out, const measurement *m, const range_list *unusable)
{
    const function_tally *const t = m->function;
    tolcal_put_key(out, NULL);
    tolcal_put(out, "{");
    tolcal_put_json_string(out, "op", op_name(m->c.op));
    tolcal_put_json_string(out, "dtype", dtype_name(m->c.dtype));
    tolcal_put_json_string(out, "kernel", m->c.kernel);
    if (m->c.refusal)
        tolcal_put_json_string(out, "refused", m->c.refusal);
    tolcal_put_key(out, "max_ulps");
    tolcal_put(out, "%.9g", (double)t->max_ulps);
    tolcal_put_key(out, "at");
    tolcal_put(out, "%.17g", (double)float_from_bits(t->at));
    put_flag(out, "exhaustive", sweep_stride(&m->c) == 1);
    for (int i = 0; i < COUNT_OF(oddities); i++)
        put_flag(out, oddities[i].name, t->oddities & oddities[i].bit);
    tolcal_put_key(out, "unusable");
    tolcal_put(out, "[");
    for (int64_t i = 0; i < unusable->count; i++)
        tolcal_put(out, "%s[%.17g, %.17g]", i ? ", " : "", (double)unusable->items[i].low,
                   (double)unusable->items[i].high);
    tolcal_put(out, "]}");
}

/* A function that is refused is swept all the same, so that its figures show how far off it is. */
static bool measure_function(const sampler *s, measurement *m)
{
    bool ok = probe_function(s->backend, &m->c);
    m->c.refusal = take_refusal();
    ok = ok || m->c.refusal;
    for (int64_t first = 0; ok && first < m->c.trials; first += STEP) {
        show_progress(op_name(m->c.op), (double)first / (double)m->c.trials);
        ok = sweep_function(s, &m->c, first, min_i64(m->c.trials - first, STEP), m->function);
    }
    show_progress("", 1);
    return ok;
}

static case_list list_cases(const backend *b, tolcal_op op, tolcal_dtype dtype, bool exhaustive)
{
    static const tolcal_dtype dtypes[] = {TOLCAL_F32, TOLCAL_F16, TOLCAL_BF16};
    case_list cases = {0};
    for (int each = 1; each < tolcal_ops.count; each++)
        for (int i = 0; i < COUNT_OF(dtypes); i++) {
            const test_case c = {
                (tolcal_op)each,
                dtypes[i],
                TOLCAL_F32,
                TOLCAL_SERIAL,
                TOLCAL_FMA,
                DATA_EVERY,
                .n = 1,
                .trials = sweep_trials(dtypes[i], exhaustive ? MAX_TRIALS : USUALLY_SAMPLED)};
            if (is_function(c.op) && (!op || op == c.op) && (!dtype || dtype == c.dtype) &&
                !case_obstacle(b, &c))
                add_kernels(b, &c, &cases);
        }
    return cases;
}

static int measure_all(const sampler *s, const case_list *cases, bool json)
{
    text_buffer out = {0};
    int status = EXIT_FINE;
    tolcal_put(&out, "[");
    if (!json)
        printf("%-15s %10s  %-31s %s\n", "", "most ulps", "at", "arguments");
    for (int64_t i = 0; status != EXIT_TROUBLE && i < cases->count; i++) {
        function_tally errors = {0};
        measurement m = {.c = cases->items[i], .function = &errors};
        if (!measure_function(s, &m)) {
            status = EXIT_TROUBLE;
            break;
        }
        const range_list unusable = unusable_ranges(&m);
        if (json)
            put_json(&out, &m, &unusable);
        else
            print_words(&m, &unusable);
        fflush(stdout);
        free(unusable.items);
        if (m.c.refusal)
            status = EXIT_DIFFERENT;
    }
    if (json && status != EXIT_TROUBLE)
        printf("%s]\n", (char *)or_exit(out.failed ? NULL : out.chars));
    free(out.chars);
    return status;
}

static int accuracy(arguments *args)
{
    const tolcal_op op = (tolcal_op)word_flag(args, "op", 0);
    const tolcal_dtype dtype = (tolcal_dtype)word_flag(args, "dtype", 0);
    if (op && !is_function(op))
        args->bad = !fail("--op %s is no function of one argument", op_name(op));
    backend b;
    sampler s;
    case_list cases = {0};
    int status = EXIT_TROUBLE;
    if (start_sampler(args, "auto", 1, &b, &s)) {
        cases = list_cases(&b, op, dtype, has_flag(args, "exhaustive"));
        if (cases.count)
            status = measure_all(&s, &cases, has_flag(args, "json"));
        else
            note("back end %s has no such function in f32, f16 or bf16", b.name);
    }
    close_backend(&b);
    free(cases.items);
    return status;
}

static const flag flags[] = {
    {"backend", "NAME", "as for `tolcal calibrate` (auto)", NULL, 0},
    {"device", "N", "which of its devices (0)", NULL, 0},
    {"op", "FUNCTION", "only this one, such as exp or tanh (all)", &tolcal_ops, 0},
    {"dtype", "TYPE", "only these arguments (f32, f16 and bf16)", &tolcal_dtypes, 0},
    {"exhaustive", NULL, "try all 2^32 arguments of f32, and not a sample of each binade", NULL, 0},
    {"seed", "N", "of the sample (1)", NULL, 0},
    {"threads", "N", "CPU threads (all); results do not depend on it", NULL, 0},
    {"json", NULL, "print a JSON list", NULL, 0},
    {0},
};

const command accuracy_command = {
    .name = "accuracy",
    .operands = "",
    .summary = "measure a device's functions in ulps",
    .details = "Runs each function of one argument that the back end has, and prints its largest "
               "error and the argument that gives it. The error is counted from the exact result, "
               "in ulps of the argument's type, so a correctly rounded function has 0.5.\n"
               "Flushing, special values, and ranges in which the results are nonsense are listed "
               "apart, and are not in that figure.\n"
               "Exits 1 if a function is refused as broken.",
    .flags = {flags},
    .run = accuracy,
};
