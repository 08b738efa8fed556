/* A graph's allowances follow its values: patterns among a sum's terms, and exact arithmetic. */
#include "support/sums.h"
#include "support/testing.h"

static tolcal_graph *g;
static tolcal_array inputs[3];
static size_t input_count;

static void begin(void)
{
    tolcal_graph_free(g);
    g = tolcal_graph_new();
    input_count = 0;
}

static tolcal_node given(const char *name, tolcal_array array)
{
    char shape[48];
    snprintf(shape, sizeof shape, "%ld, %ld", (long)array.shape[0], (long)array.shape[1]);
    inputs[input_count++] = array;
    return tolcal_input(g, name, array.dtype, shape);
}

static tolcal_array floats(const float *x, int64_t rows, int64_t columns)
{
    return tolcal_matrix(x, TOLCAL_F32, rows, columns);
}

static const tolcal_report *judged(tolcal_spec spec, tolcal_array output)
{
    const tolcal_run run = {
        .inputs = inputs, .input_count = input_count, .outputs = &output, .output_count = 1};
    tolcal_report *report = NULL;
    spec.profile = PORTABLE;
    tolcal_validate(g, &spec, &run, &(tolcal_options){.strict = true, .keep_arrays = true},
                    &report);
    return keep_report(report);
}

static tolcal_node row_sums(tolcal_node x)
{
    return tolcal_reduce(g, TOLCAL_SUM, x, "1", true);
}

static int by_value(const void *x, const void *y)
{
    return (*(const float *)x > *(const float *)y) - (*(const float *)x < *(const float *)y);
}

enum { DROPOUT, TWO_VALUES, CANCELLING, SORTED, RAMP, NEARLY_EQUAL, PATTERNS };

static float *patterned(random_source *r, int pattern, int64_t rows, int64_t n)
{
    float *const x = normals(r, rows * n, 0, 1, TOLCAL_F32);
    for (int64_t i = 0; pattern != SORTED && i < rows * n; i++) {
        const double u = random_uniform(r);
        const float values[] = {[DROPOUT] = u < 0.1 ? 0 : 1 / 0.9F,
                                [TWO_VALUES] = u < 0.5 ? 0.1F : 0.3F,
                                [CANCELLING] = u < 0.75 ? 0.1F : -0.3F,
                                [NEARLY_EQUAL] = (float)(0.3 + 1e-5 * u),
                                [RAMP] = (float)(37 * (i % n))};
        x[i] = values[pattern];
    }
    for (int64_t row = 0; pattern == SORTED && row < rows; row++)
        qsort(x + row * n, (size_t)n, sizeof *x, by_value);
    return x;
}

TEST(serial_sums_and_products_of_patterns_pass)
{
    enum { ROWS = 20 };
    random_source r = {1};
    const tolcal_spec serial = {.order = TOLCAL_SERIAL};
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        for (int64_t n = 20; n < 6000; n *= 4) {
            const float *const x = patterned(&r, pattern, ROWS, n);
            begin();
            tolcal_output(g, "y", row_sums(given("x", floats(x, ROWS, n))));
            float *const sums = sum_rows(sum_backwards, x, ROWS, n);
            assert_status(judged(serial, floats(sums, ROWS, 1)), TOLCAL_OK);
            for (int64_t i = 0; i < n; i++)
                sums[3] += 0.002F * fabsf(x[3 * n + i]);
            assert_status(judged(serial, floats(sums, ROWS, 1)), TOLCAL_MISMATCH);

            const float *const mask = patterned(&r, DROPOUT, ROWS, n);
            for (int64_t columns = 2; columns <= ROWS; columns *= 10) { /* thin, and not */
                begin();
                const tolcal_node a = given("a", floats(x, ROWS, n));
                const tolcal_node b = given("b", transposed(mask, TOLCAL_F32, n, columns));
                tolcal_output(g, "y", tolcal_matmul(g, a, b));
                const float *const y = multiply(sum_backwards, x, mask, ROWS, n, columns);
                assert_status(judged(serial, floats(y, ROWS, columns)), TOLCAL_OK);
            }
        }
}

static double mean_allowance(const tolcal_report *report)
{
    double sum = 0;
    for (int64_t i = 0; i < report->count; i++)
        sum += report->allowances[i];
    return sum / (double)report->count;
}

TEST(factors_of_mixed_signs_get_no_room_for_having_few_values)
{
    enum { M = 24, K = 2048 };
    double widths[2];
    for (int narrow = 0; narrow < 2; narrow++) {
        random_source r = {2};
        const tolcal_dtype dtype = narrow ? TOLCAL_E5M2 : TOLCAL_F32;
        const float *const x = normals(&r, (int64_t)M * K, 0, 1, dtype);
        const float *const w = normals(&r, (int64_t)M * K, 0, 1, dtype);
        begin();
        const tolcal_node a = given("a", floats(x, M, K));
        tolcal_output(g, "y", tolcal_matmul(g, a, given("b", transposed(w, TOLCAL_F32, K, M))));
        widths[narrow] = mean_allowance(
            judged((tolcal_spec){0}, floats(multiply(sum_backwards, x, w, M, K, M), M, M)));
    }
    assert_between(widths[1] / widths[0], 0.9, 1.1);
}

TEST(terms_that_spread_smoothly_over_many_steps_do_not_count_as_repeats)
{
    enum { ROWS = 16, N = 32000 };
    double widths[2];
    for (int narrow = 0; narrow < 2; narrow++) {
        random_source r = {5};
        const float *const x = normals(&r, (int64_t)ROWS * N, 0.9, narrow ? 5e-4 : 0.1, TOLCAL_F32);
        begin();
        tolcal_output(g, "y", row_sums(given("x", floats(x, ROWS, N))));
        const tolcal_report *const report =
            judged((tolcal_spec){0}, floats(sum_rows(sum_64_lanes, x, ROWS, N), ROWS, 1));
        assert_status(report, TOLCAL_OK);
        widths[narrow] = mean_allowance(report);
    }
    assert_between(widths[1] / widths[0], 0.95, 1.05);
}

TEST(whole_numbers_must_add_exactly_unless_a_kernel_may_scale_them_first)
{
    enum { N = 3000 };
    float *const x = scratch(N, sizeof *x);
    float *const running = scratch(N, sizeof *x);
    for (int i = 0; i < N; i++) {
        x[i] = (float)(i * i % 17);
        running[i] = x[i] + (i ? running[i - 1] : 0);
    }
    for (int is_running = 0; is_running < 2; is_running++) {
        begin();
        const tolcal_node halves =
            tolcal_binary(g, TOLCAL_DIV, given("x", floats(x, 1, N)), tolcal_scalar(g, 2));
        const tolcal_node sums = is_running ? tolcal_cumsum(g, halves, 1) : row_sums(halves);
        tolcal_output(g, "y", tolcal_binary(g, TOLCAL_MUL, sums, tolcal_scalar(g, 2)));
        const tolcal_report *const report = judged(
            (tolcal_spec){0}, is_running ? floats(running, 1, N) : floats(&running[N - 1], 1, 1));
        assert_true(report->status == TOLCAL_OK && mean_allowance(report) == 0);
    }
    begin();
    const tolcal_node sum = row_sums(given("x", floats(x, 1, N)));
    tolcal_output(g, "y", tolcal_binary(g, TOLCAL_MUL, sum, tolcal_scalar(g, 0.3)));
    float *const scaled = scratch(N, sizeof *x);
    for (int i = 0; i < N; i++)
        scaled[i] = x[i] * 0.3F;
    const float y = sum_backwards(scaled, NULL, N);
    assert_status(judged((tolcal_spec){.order = TOLCAL_SERIAL}, floats(&y, 1, 1)), TOLCAL_OK);
}

/* Each row's scale is a power of two: given, or found from the row's largest value. */
static tolcal_node block_scaled(const float *x, const float *scales, int64_t rows, int64_t n)
{
    const tolcal_node values = given("x", floats(x, rows, n));
    if (scales)
        return tolcal_binary(g, TOLCAL_DIV, values, given("scales", floats(scales, rows, 1)));
    const tolcal_node top =
        tolcal_reduce(g, TOLCAL_MAX, tolcal_unary(g, TOLCAL_ABS, values), "1", true);
    const tolcal_node log =
        tolcal_binary(g, TOLCAL_DIV, tolcal_unary(g, TOLCAL_LOG, top), tolcal_scalar(g, M_LN2));
    const tolcal_node exponent =
        tolcal_binary(g, TOLCAL_SUB, tolcal_unary(g, TOLCAL_FLOOR, log), tolcal_scalar(g, 2));
    return tolcal_binary(g, TOLCAL_DIV, values, tolcal_unary(g, TOLCAL_EXP2, exponent));
}

TEST(an_exact_tie_has_one_right_answer)
{
    enum { ROWS = 4, N = 8 };
    static const float ties[N] = {0.25F, -0.75F, 1.25F, 1.5F, -2.5F, 3.5F, 0.5F, 5};
    static const float scales[ROWS] = {0.125F, 1, 2, 1024};
    static const tolcal_dtype types[] = {TOLCAL_E2M1, TOLCAL_I8};
    float x[ROWS * N];
    for (int i = 0; i < ROWS * N; i++)
        x[i] = ties[i % N] * scales[i / N];
    for (int i = 0; i < 8; i++) {
        const tolcal_dtype dtype = types[i & 1];
        const tolcal_spec spec = {.unit = i == 4 || i == 5 ? TOLCAL_APPROX : TOLCAL_FMA};
        begin();
        const tolcal_node scaled = block_scaled(x, i & 2 ? NULL : scales, ROWS, N);
        const tolcal_node near = is_float(dtype) ? scaled : tolcal_unary(g, TOLCAL_ROUND, scaled);
        tolcal_output(g, "y", tolcal_quantize(g, near, dtype));
        for (int away = 0; away < 2; away++) {
            float y[ROWS * N];
            for (int k = 0; k < ROWS * N; k++) {
                const float tie = ties[k % N] * (away ? 1.001F : 1);
                y[k] = is_float(dtype) ? nearest(dtype, tie) : rintf(tie);
            }
            const tolcal_array output =
                tolcal_matrix(stored_as(dtype, y, COUNT_OF(y)), dtype, ROWS, N);
            const int64_t wrong = (int64_t)ROWS * (is_float(dtype) ? 4 : 2);
            assert_int_equal(judged(spec, output)->failures, away ? wrong : 0);
        }
    }
}

TEST(a_tie_that_a_reciprocal_breaks_may_fall_either_way)
{
    const float x = 143.5F;
    assert_true(x / 41 == 3.5F && x * (1 / 41.0F) < 3.5F);
    begin();
    const tolcal_node quotient =
        tolcal_binary(g, TOLCAL_DIV, given("x", floats(&x, 1, 1)), tolcal_scalar(g, 41));
    tolcal_output(g, "y", tolcal_cast(g, tolcal_unary(g, TOLCAL_ROUND, quotient), TOLCAL_I8));
    for (int8_t y = 3; y <= 4; y++)
        assert_status(judged((tolcal_spec){0}, tolcal_matrix(&y, TOLCAL_I8, 1, 1)), TOLCAL_OK);
}

TEST(an_integer_sum_is_not_wrapped_into_its_output)
{
    const int32_t x[] = {INT32_MAX, 5};
    const int32_t wrapped[] = {INT32_MAX, INT32_MIN + 4};
    for (int declared = 0; declared < 2; declared++) {
        begin();
        const tolcal_node sums =
            tolcal_cumsum(g, given("x", tolcal_matrix(x, TOLCAL_I32, 1, 2)), 1);
        tolcal_output(g, "y", declared ? tolcal_cast(g, sums, TOLCAL_I32) : sums);
        assert_status(judged((tolcal_spec){0}, tolcal_matrix(wrapped, TOLCAL_I32, 1, 2)),
                      declared ? TOLCAL_OK : TOLCAL_MISMATCH);
    }
}

/* Four parts in bf16, or a bf16 accumulator that takes 32 terms at a time. */
static float narrow_dot(const float *x, const float *y, int64_t n, bool in_parts)
{
    const int64_t length = in_parts ? n / 4 : 32;
    float total = 0;
    for (int64_t at = 0; at < n; at += length) {
        const float part = sum_pairwise(x + at, y + at, length);
        total = in_parts ? total + nearest(TOLCAL_BF16, part) : nearest(TOLCAL_BF16, total + part);
    }
    return total;
}

TEST(narrow_partial_sums_and_accumulators_are_named_behind_a_gelu)
{
    enum { M = 24, K = 1024 };
    random_source r = {6};
    const float *const x = normals(&r, (int64_t)M * K, 0, 1, TOLCAL_BF16);
    const float *const w = normals(&r, (int64_t)M * K, 0, 0.03, TOLCAL_BF16);
    begin();
    const tolcal_node a = given("x", floats(x, M, K));
    const tolcal_node product = tolcal_matmul(g, a, given("w", transposed(w, TOLCAL_F32, K, M)));
    tolcal_output(g, "y", tolcal_unary(g, TOLCAL_GELU, product));
    for (int in_parts = 0; in_parts < 2; in_parts++) {
        float y[M * M];
        for (ptrdiff_t i = 0; i < COUNT_OF(y); i++) {
            const float dot = narrow_dot(x + i / M * K, w + i % M * K, K, in_parts);
            y[i] = dot * erfcf(-dot / sqrtf(2)) / 2;
        }
        const tolcal_report *const report = judged((tolcal_spec){0}, floats(y, M, M));
        assert_status(report, TOLCAL_MISMATCH);
        assert_int_equal(report->likeliest,
                         in_parts ? TOLCAL_CAUSE_PARTIALS : TOLCAL_CAUSE_ACCUMULATOR);
    }
}

TEST(narrow_partial_sums_and_accumulators_widen_every_kind_of_sum)
{
    enum { ROWS = 8, N = 256 };
    random_source r = {3};
    const float *const x = normals(&r, (int64_t)ROWS * N, 0, 1, TOLCAL_BF16);
    const float *const zeros = scratch((int64_t)ROWS * N, sizeof *x);
    for (int kind = 0; kind < 4; kind++) {
        begin();
        const tolcal_node a = given(
            "x", tolcal_matrix(stored_as(TOLCAL_BF16, x, (int64_t)ROWS * N), TOLCAL_BF16, ROWS, N));
        const tolcal_node e = tolcal_unary(g, TOLCAL_TANH, a);
        const tolcal_node first = tolcal_slice(g, e, 1, 0, 1, 1);
        const tolcal_node place = tolcal_iota(g, first, 1);
        const tolcal_node sums[] = {row_sums(e), tolcal_matmul(g, a, tolcal_transpose(g, a, 0, 1)),
                                    tolcal_cumsum(g, e, 1),
                                    tolcal_scatter_add(g, first, 1, place, e)};
        tolcal_output(g, "y", sums[kind]);
        const tolcal_array y = floats(zeros, ROWS, (int64_t[]){1, ROWS, N, 1}[kind]);
        const double plain = mean_allowance(judged((tolcal_spec){0}, y));
        const double parts =
            mean_allowance(judged((tolcal_spec){.partial = TOLCAL_BF16, .split_k = 4}, y));
        const double accumulated = mean_allowance(judged((tolcal_spec){.acc = TOLCAL_BF16}, y));
        assert_true(plain > 0 && parts > 300 * plain && accumulated > parts);
    }
}

/* The table's rows are all one row, but there are far too many of them to read. */
TEST(a_cast_of_an_input_is_named_and_a_gather_costs_what_it_touches)
{
    enum { ROWS = 8, N = 512 };
    random_source r = {4};
    const float *const row = normals(&r, N, 0, 1, TOLCAL_F32);
    const int64_t tokens[ROWS] = {5, INT64_C(1) << 35};
    begin();
    const tolcal_node table =
        given("table", (tolcal_array){row, TOLCAL_F32, 2, {INT64_C(1) << 36, N}, {0, 1}});
    const tolcal_node picked =
        tolcal_gather(g, table, 0, given("tokens", tolcal_matrix(tokens, TOLCAL_I64, ROWS, 1)));
    tolcal_output(g, "y", tolcal_unary(g, TOLCAL_SIN, picked));
    float *const y = scratch((int64_t)ROWS * N, sizeof *y);
    for (int i = 0; i < ROWS * N; i++)
        y[i] = sinf(row[i % N]);
    assert_status(judged((tolcal_spec){0}, floats(y, ROWS, N)), TOLCAL_OK);
    for (int i = 0; i < ROWS * N; i++)
        y[i] = sinf(nearest(TOLCAL_BF16, row[i % N]));
    const tolcal_report *const report = judged((tolcal_spec){0}, floats(y, ROWS, N));
    assert_status(report, TOLCAL_MISMATCH);
    assert_contains(report->text, "input table");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(serial_sums_and_products_of_patterns_pass),
        LISTED(factors_of_mixed_signs_get_no_room_for_having_few_values),
        LISTED(terms_that_spread_smoothly_over_many_steps_do_not_count_as_repeats),
        LISTED(whole_numbers_must_add_exactly_unless_a_kernel_may_scale_them_first),
        LISTED(an_exact_tie_has_one_right_answer),
        LISTED(a_tie_that_a_reciprocal_breaks_may_fall_either_way),
        LISTED(an_integer_sum_is_not_wrapped_into_its_output),
        LISTED(narrow_partial_sums_and_accumulators_are_named_behind_a_gelu),
        LISTED(narrow_partial_sums_and_accumulators_widen_every_kind_of_sum),
        LISTED(a_cast_of_an_input_is_named_and_a_gather_costs_what_it_touches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
