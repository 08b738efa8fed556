/* What a report says about a failure, on kernels that really have each cause. */
#include "support/sums.h"
#include "support/testing.h"

#define SEEDS 5

typedef struct {
    int64_t rows, n, columns;
    const float *a, *b;
    const double *exact;
    tolcal_spec spec;
    bool strict;
} problem;

/* With one column it is a sum. */
static problem make(uint64_t seed, int64_t rows, int64_t n, int64_t columns, double mean)
{
    random_source r = {seed};
    problem p = {rows, n, columns, normals(&r, rows * n, mean, 1, TOLCAL_F32),
                 .spec.op = columns > 1 ? TOLCAL_DOT : TOLCAL_SUM};
    p.b = columns > 1 ? normals(&r, columns * n, mean, 1, TOLCAL_F32) : NULL;
    p.exact = multiply_exactly(p.a, p.b, rows, n, columns);
    return p;
}

static float *run(const problem *p, summation *sum)
{
    return multiply(sum, p->a, p->b, p->rows, p->n, p->columns);
}

/* Against `reference`, or else the exact values. */
static const tolcal_report *judge(const problem *p, const float *out, const float *reference)
{
    const tolcal_array inputs[] = {tolcal_matrix(p->a, TOLCAL_F32, p->rows, p->n),
                                   transposed(p->b, TOLCAL_F32, p->n, p->columns)};
    const tolcal_array expected = reference
                                      ? tolcal_matrix(reference, TOLCAL_F32, p->rows, p->columns)
                                      : tolcal_matrix(p->exact, TOLCAL_F64, p->rows, p->columns);
    return checked(
        p->spec, tolcal_matrix(out, TOLCAL_F32, p->rows, p->columns), expected,
        &(tolcal_options){.a = &inputs[0], .b = p->b ? &inputs[1] : NULL, .lenient = !p->strict});
}

static void assert_mildest(const tolcal_report *r, uint64_t cause, const char *advice)
{
    assert_status(r, TOLCAL_MISMATCH);
    if (r->likeliest != cause)
        fail_msg("wanted cause %d first: %s", (int)cause, r->text);
    assert_contains(r->text, advice);
}

static void assert_unexplained(const tolcal_report *r, const char *where)
{
    assert_status(r, TOLCAL_MISMATCH);
    assert_contains(r->text, "The failures are");
    assert_contains(r->text, where);
    assert_int_equal(r->causes, 0);
}

TEST(a_serial_order)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        problem p = make(seed, 64, 20000, 1, seed % 2 ? 1 : 0);
        p.spec.order = TOLCAL_TREE;
        assert_mildest(judge(&p, run(&p, sum_backwards), NULL), TOLCAL_CAUSE_ORDER,
                       ".order = TOLCAL_SERIAL");
    }
}

TEST(an_inexact_reference)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        problem p = make(seed, 64, 20000, 1, 0);
        p.spec.order = TOLCAL_TREE;
        const float *const loop = run(&p, sum_backwards);
        const tolcal_report *const r = judge(&p, run(&p, sum_pairwise), loop);
        assert_true(r->causes & TOLCAL_CAUSE_REFERENCE);
        assert_contains(r->text, ".reference_order = TOLCAL_SERIAL");
        p.spec.reference_order = TOLCAL_SERIAL;
        assert_status(judge(&p, run(&p, sum_pairwise), loop), TOLCAL_OK);
    }
}

TEST(a_rounded_reference)
{
    problem p = make(1, 20000, 300, 1, 0);
    float *const out = run(&p, sum_64_lanes);
    float *const reference = scratch(p.rows, sizeof *reference);
    for (int64_t i = 0; i < p.rows; i++) {
        out[i] = nearest(TOLCAL_F16, out[i]);
        reference[i] = nearest(TOLCAL_F16, (float)p.exact[i]);
    }
    p.spec = (tolcal_spec){.out = TOLCAL_F16, .reference = TOLCAL_EXACT};
    assert_mildest(judge(&p, out, reference), TOLCAL_CAUSE_REFERENCE,
                   ".reference = TOLCAL_ROUNDED");
}

TEST(tf32)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const problem p = make(seed, 30, 100 + 300 * (int64_t)seed, 40, seed % 2 ? 1 : 0);
        assert_mildest(judge(&p, run(&p, sum_tf32_inputs), NULL), TOLCAL_CAUSE_TF32,
                       ".dtype = TOLCAL_TF32");
    }
}

TEST(narrow_partial_sums)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        problem p = make(seed, 30, 1000, 40, 0);
        assert_mildest(judge(&p, run(&p, sum_bf16_partials), NULL), TOLCAL_CAUSE_PARTIALS,
                       ".split_k = 8, .partial = TOLCAL_BF16");
        assert_contains(judge(&p, run(&p, sum_f16_partials), NULL)->text, ".partial = TOLCAL_F16");
        p.spec.split_k = 8;
        p.spec.partial = TOLCAL_BF16;
        assert_status(judge(&p, run(&p, sum_bf16_partials), NULL), TOLCAL_OK);
    }
}

TEST(a_narrow_accumulator)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const problem p = make(seed, 100, 4096, 1, seed % 2 ? 1 : 0);
        assert_contains(judge(&p, run(&p, sum_in_f16), NULL)->text, ".acc = TOLCAL_F16");
        assert_mildest(judge(&p, run(&p, sum_in_bf16), NULL), TOLCAL_CAUSE_ACCUMULATOR,
                       ".acc = TOLCAL_BF16");
    }
}

static float sum_in_bf16_lanes(const float *x, const float *y, int64_t n)
{
    float sum = 0;
    (void)y;
    for (int64_t start = 0; start < n; start += 128)
        sum += sum_in_bf16(x + start, NULL, 128);
    return sum;
}

static float sum_but_the_first(const float *x, const float *y, int64_t n)
{
    return sum_64_lanes(x + 1, y, n - 1);
}

/* Their errors are of one size. Only the outputs' last bits tell them apart. */
TEST(many_narrow_accumulators_are_told_from_a_dropped_term)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const problem p = make(seed, 100, 4096, 1, 0);
        assert_contains(judge(&p, run(&p, sum_in_bf16_lanes), NULL)->text, ".acc = TOLCAL_BF16");
        assert_unexplained(judge(&p, run(&p, sum_but_the_first), NULL), "everywhere");
    }
}

TEST(a_serial_order_on_constant_data_may_be_a_pair_of_causes)
{
    problem p = {.rows = 8, .n = 100000, .columns = 1};
    float *const values = scratch(p.rows * p.n, sizeof *values);
    int pairs = 0;
    for (int tenths = 1; tenths <= 30; tenths++) {
        const float value = 0.1F * (float)tenths;
        for (int64_t i = 0; i < p.rows * p.n; i++)
            values[i] = value;
        p.a = values;
        p.exact = multiply_exactly(values, NULL, p.rows, p.n, 1);
        const float *const sums = run(&p, sum_backwards);
        if (judge(&p, sums, NULL)->status == TOLCAL_OK)
            continue;
        assert_mildest(judge(&p, sums, NULL), TOLCAL_CAUSE_ORDER, ".order = TOLCAL_SERIAL");
        const tolcal_report *const r = checked((tolcal_spec){.n = p.n, .scale = value},
                                               tolcal_vector(sums, TOLCAL_F32, p.rows),
                                               tolcal_vector(p.exact, TOLCAL_F64, p.rows), NULL);
        assert_true(r->likeliest &&
                    !(r->likeliest & ~(uint64_t)(TOLCAL_CAUSE_ORDER | TOLCAL_CAUSE_STRUCTURE)));
        pairs += strstr(r->text, ".order = TOLCAL_SERIAL, .worst_case = true") != NULL;
    }
    assert_true(pairs > 0);
}

TEST(advice_comes_in_the_callers_terms)
{
    static const char *const wanted[] = {".dtype = TOLCAL_TF32", "--dtype tf32", "dtype=\"tf32\""};
    const problem p = make(1, 30, 300, 40, 0);
    for (int how = 0; how < COUNT_OF(wanted); how++) {
        const tolcal_report *const r =
            checked((tolcal_spec){.op = TOLCAL_DOT, .n = 300, .scale = 1},
                    tolcal_matrix(run(&p, sum_tf32_inputs), TOLCAL_F32, 30, 40),
                    tolcal_matrix(p.exact, TOLCAL_F64, 30, 40),
                    &(tolcal_options){.advice = (tolcal_advice)how});
        assert_contains(r->text, wanted[how]);
        assert_contains(r->json, "\"causes\": [\"tf32\"], \"would_pass_with\": [\"--dtype tf32\"]");
    }
}

TEST(noise_of_any_size_is_not_put_down_to_16_bits)
{
    const problem p = make(1, 30, 1000, 40, 0);
    random_source r = {2};
    for (int step = 0; step < 10; step++) {
        float *const out = run(&p, sum_backwards);
        for (int i = 0; i < 1200; i++)
            out[i] += (float)(ldexp(1e-3, step) * random_normal(&r));
        assert_unexplained(judge(&p, out, NULL), "everywhere");
    }
}

TEST(a_one_pass_variance_is_not_put_down_to_16_bits)
{
    random_source r = {3};
    problem p = {.rows = 200, .n = 1000, .columns = 1, .spec.op = TOLCAL_MEAN};
    float *const x = normals(&r, p.rows * p.n, 100, 1, TOLCAL_F32);
    float *const out = scratch(p.rows, sizeof *out);
    for (float *row = x; row < x + p.rows * p.n; row += p.n) {
        const float mean = sum_64_lanes(row, NULL, p.n) / (float)p.n;
        out[(row - x) / p.n] = sum_64_lanes(row, row, p.n) / (float)p.n - mean * mean;
        for (int64_t k = 0; k < p.n; k++)
            row[k] = (row[k] - mean) * (row[k] - mean);
    }
    double *const exact = sum_rows_exactly(x, p.rows, p.n);
    for (int64_t i = 0; i < p.rows; i++)
        exact[i] /= (double)p.n;
    p.a = x;
    p.exact = exact;
    assert_unexplained(judge(&p, out, NULL), "everywhere");
}

TEST(a_gain_a_truncation_and_an_extra_rounding_are_named)
{
    problem p = make(1, 30, 500, 40, 0);
    const float *const right = run(&p, sum_backwards);
    float *const out = scratch(1200, sizeof *out);
    for (int i = 0; i < 1200; i++)
        out[i] = right[i] * 1.0001F;
    assert_mildest(judge(&p, out, NULL), TOLCAL_CAUSE_GAIN, "every output is 1.000100 times");
    assert_int_equal(judge(&p, out, NULL)->causes, 0);
    for (int i = 0; i < 1200; i++)
        out[i] = nearest(TOLCAL_F16, right[i]);
    assert_mildest(judge(&p, out, NULL), TOLCAL_CAUSE_EXTRA_ROUNDING, ".out = TOLCAL_F16");
    for (int i = 0; i < 1200; i++)
        out[i] = (float)truncate_to(format_of(TOLCAL_F16), right[i]);
    p.spec.out = TOLCAL_F16;
    assert_mildest(judge(&p, out, NULL), TOLCAL_CAUSE_TRUNCATION, "truncates");
    assert_int_equal(judge(&p, out, NULL)->causes, 0);
}

TEST(one_marginal_failure_has_no_place)
{
    const problem p = make(1, 30, 500, 40, 0);
    float *const out = run(&p, sum_backwards);
    out[79] = (float)p.exact[79] + 1;
    out[79] = (float)(p.exact[79] + 1.2 * tolcal_report_worst(judge(&p, out, NULL), 0)->allowance);
    const tolcal_report *const r = judge(&p, out, NULL);
    assert_contains(r->text, "marginal");
    assert_true(r->failures == 1 && !strstr(r->text, "column"));
}

TEST(a_forgotten_n)
{
    const tolcal_report *const r =
        checked((tolcal_spec){0}, tolcal_vector((float[]){0.1F}, TOLCAL_F32, 1),
                tolcal_vector((double[]){0.1}, TOLCAL_F64, 1), NULL);
    assert_contains(r->text, "n is 0");
}

TEST(fast_math)
{
    random_source r = {1};
    const float *const x = normals(&r, 1000, 0, 1, TOLCAL_F32);
    float out[1000];
    double exact[1000];
    for (int i = 0; i < 1000; i++) {
        exact[i] = tanh((double)x[i]);
        out[i] = nearest(TOLCAL_TF32, tanhf(x[i]));
    }
    assert_mildest(checked((tolcal_spec){.op = TOLCAL_TANH}, tolcal_vector(out, TOLCAL_F32, 1000),
                           tolcal_vector(exact, TOLCAL_F64, 1000), NULL),
                   TOLCAL_CAUSE_APPROX, ".unit = TOLCAL_APPROX");
}

TEST(one_row_or_column_is_never_put_down_to_precision)
{
    const problem p = make(1, 30, 500, 40, 0);
    const float *const rough = run(&p, sum_tf32_inputs);
    float *out = run(&p, sum_backwards);
    for (int64_t i = 0; i < p.rows; i++)
        out[i * 40 + 39] = rough[i * 40 + 39];
    assert_unexplained(judge(&p, out, NULL), "in the last column");
    out = run(&p, sum_backwards);
    memcpy(out + 440, rough + 440, 40 * sizeof *out);
    assert_unexplained(judge(&p, out, NULL), "in one row (11)");
    out = run(&p, sum_backwards);
    out[45] += 0.01F;
    assert_unexplained(judge(&p, out, NULL), "in one row (1), one column (5)");
}

TEST(bugs_are_not_put_down_to_precision)
{
    problem p = make(1, 30, 500, 40, 0);
    float *const out = scratch(1200, sizeof *out);
    assert_unexplained(judge(&p, out, NULL), "everywhere");
    for (int64_t i = 0; i < 1200; i++)
        out[i] = sum_backwards(p.a + i / 40 * 500, p.b + i % 40 * 500, 496);
    assert_unexplained(judge(&p, out, NULL), "everywhere");
    for (int64_t i = 0; i < 1200; i++)
        out[i] = i % 40 < 32 ? (float)p.exact[i] : out[i];
    assert_unexplained(judge(&p, out, NULL), "in columns 32 to 39 (the last)");
}

TEST(a_truncating_cast_only_warns_if_lenient)
{
    problem p = make(1, 40, 100, 50, 0);
    const float *const wide = run(&p, sum_backwards);
    float *const out = scratch(2000, sizeof *out);
    float *const reference = scratch(2000, sizeof *reference);
    for (int i = 0; i < 2000; i++) {
        out[i] = (float)truncate_to(format_of(TOLCAL_BF16), wide[i]);
        reference[i] = nearest(TOLCAL_BF16, (float)p.exact[i]);
    }
    p.spec.out = TOLCAL_BF16;
    p.spec.reference = TOLCAL_ROUNDED;
    const tolcal_report *r = judge(&p, out, reference);
    assert_true(r->status == TOLCAL_OK && r->notes & TOLCAL_BIASED && r->mean_error < 0);
    p.strict = true;
    r = judge(&p, out, reference);
    assert_true(r->status == TOLCAL_MISMATCH && r->failures == 0);
    for (int i = 0; i < 2000; i++)
        out[i] = nearest(TOLCAL_BF16, wide[i]);
    assert_int_equal(judge(&p, out, reference)->notes, 0);
}

TEST(a_high_rms_only_warns_if_lenient)
{
    const problem p = make(1, 2000, 1000, 1, 0);
    float *const out = run(&p, sum_64_lanes);
    const double rms = tolerance_of((tolcal_spec){.n = 1000}).rms;
    for (int i = 0; i < 2000; i++)
        out[i] += (float)((i % 2 ? 5 : -5) * rms);
    const tolcal_report *const r = judge(&p, out, NULL);
    assert_true(r->status == TOLCAL_OK && r->notes == TOLCAL_HIGH_RMS);
}

TEST(an_output_that_is_not_the_nearest_fails_unless_lenient)
{
    const float farther = 1.9921875F; /* the bf16 value after 1.984375 */
    const tolcal_array actual = tolcal_vector(stored_as(TOLCAL_BF16, &farther, 1), TOLCAL_BF16, 1);
    const tolcal_spec spec = {.n = 4, .scale = 1};
    const tolcal_array expected = tolcal_vector((double[]){1.9865}, TOLCAL_F64, 1);
    const tolcal_report *r = checked(spec, actual, expected, NULL);
    assert_true(r->status == TOLCAL_MISMATCH && r->notes == TOLCAL_MISROUNDED);
    r = checked(spec, actual, expected, &(tolcal_options){.lenient = true});
    assert_true(r->status == TOLCAL_OK && r->notes == TOLCAL_MISROUNDED);
}

TEST(a_pass_that_proves_nothing_says_so)
{
    problem p = make(1, 100, 10, 1, 0);
    p.spec.atol = (tolcal_number)TOLCAL_SET(100);
    assert_true(judge(&p, run(&p, sum_pairwise), NULL)->notes & TOLCAL_ZEROS_PASS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(a_serial_order),
        LISTED(an_inexact_reference),
        LISTED(a_rounded_reference),
        LISTED(tf32),
        LISTED(narrow_partial_sums),
        LISTED(a_narrow_accumulator),
        LISTED(many_narrow_accumulators_are_told_from_a_dropped_term),
        LISTED(a_serial_order_on_constant_data_may_be_a_pair_of_causes),
        LISTED(advice_comes_in_the_callers_terms),
        LISTED(noise_of_any_size_is_not_put_down_to_16_bits),
        LISTED(a_one_pass_variance_is_not_put_down_to_16_bits),
        LISTED(a_gain_a_truncation_and_an_extra_rounding_are_named),
        LISTED(one_marginal_failure_has_no_place),
        LISTED(a_forgotten_n),
        LISTED(fast_math),
        LISTED(one_row_or_column_is_never_put_down_to_precision),
        LISTED(bugs_are_not_put_down_to_precision),
        LISTED(a_truncating_cast_only_warns_if_lenient),
        LISTED(a_high_rms_only_warns_if_lenient),
        LISTED(an_output_that_is_not_the_nearest_fails_unless_lenient),
        LISTED(a_pass_that_proves_nothing_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
