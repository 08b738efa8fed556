/* The graph's ops, each against values worked out by hand or by a plain loop; by reruns, and by the
 * worst case. */
#include "support/testing.h"

static tolcal_graph *g;
static tolcal_array inputs[4];
static size_t input_count;

static void begin(void)
{
    tolcal_graph_free(g);
    g = tolcal_graph_new();
    input_count = 0;
}

static tolcal_node given(const void *data, tolcal_dtype dtype, int64_t rows, int64_t columns)
{
    char shape[48];
    snprintf(shape, sizeof shape, "%ld, %ld", (long)rows, (long)columns);
    inputs[input_count++] = tolcal_matrix(data, dtype, rows, columns);
    return tolcal_input(g, "x", dtype, shape);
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

/* Those values pass, and fail with their last one a thousandth off. */
static void assert_gives(tolcal_node y, const float *right, int64_t count)
{
    float *const wrong = scratch(count, sizeof *wrong);
    memcpy(wrong, right, (size_t)count * sizeof *wrong);
    wrong[count - 1] = wrong[count - 1] * 1.001F + (wrong[count - 1] == 0 ? 0.001F : 0);
    tolcal_output(g, "y", tolcal_reshape(g, y, "*"));
    for (int worst = 0; worst < 2; worst++) {
        assert_status(
            judged((tolcal_spec){.worst_case = worst}, tolcal_vector(right, TOLCAL_F32, count)),
            TOLCAL_OK);
        assert_status(
            judged((tolcal_spec){.worst_case = worst}, tolcal_vector(wrong, TOLCAL_F32, count)),
            TOLCAL_MISMATCH);
    }
}

/* [[1, 2, 3], [4, 5, 6]], by way of some arithmetic, so that there are errors to carry. */
static tolcal_node six(void)
{
    static const float tens[] = {10, 20, 30, 40, 50, 60};
    begin();
    return tolcal_binary(g, TOLCAL_DIV, given(tens, TOLCAL_F32, 2, 3), tolcal_scalar(g, 10));
}

#define GIVES(node, ...)                            \
    do {                                            \
        const tolcal_node x = six();                \
        const float right[] = {__VA_ARGS__};        \
        assert_gives(node, right, COUNT_OF(right)); \
    } while (0)

TEST(moving_values)
{
    GIVES(tolcal_transpose(g, x, 0, -1), 1, 4, 2, 5, 3, 6);
    GIVES(tolcal_slice(g, x, 1, -3, 99, 2), 1, 3, 4, 6);
    GIVES(tolcal_concatenate(g, x, tolcal_slice(g, x, 1, 1, 2, 1), 1), 1, 2, 3, 2, 4, 5, 6, 5);
    GIVES(tolcal_pad(g, x, -1, 1, 0, -7), -7, 1, 2, 3, -7, 4, 5, 6);
    GIVES(tolcal_binary(g, TOLCAL_MUL, x, tolcal_iota(g, x, 1)), 0, 2, 6, 0, 5, 12);
}

TEST(choosing_values)
{
    static const int32_t places[] = {2, -3, 1, 1, 1, 0};
    GIVES(tolcal_gather(g, x, 1, given(places, TOLCAL_I32, 2, 2)), 3, 1, 5, 5);
    GIVES(tolcal_scatter_add(g, x, 1, given(places, TOLCAL_I32, 2, 3), x), 3, 5, 4, 10, 14, 6);
    GIVES(tolcal_clamp(g, x, 1.5, 5.5), 1.5F, 2, 3, 4, 5, 5.5F);
    GIVES(tolcal_where(g, tolcal_binary(g, TOLCAL_LESS, x, tolcal_scalar(g, 2.5)),
                       tolcal_scalar(g, 0), x),
          0, 0, 3, 4, 5, 6);
    const tolcal_node x = six();
    tolcal_output(g, "y", tolcal_gather(g, x, 0, given(places, TOLCAL_I32, 1, 1)));
    assert_contains(judged((tolcal_spec){0}, tolcal_matrix(places, TOLCAL_F32, 1, 3))->text,
                    "the index 2 is outside an axis of 2");
}

TEST(adding_up)
{
    static const float taps[] = {1, -2};
    GIVES(tolcal_cumsum(g, x, 0), 1, 2, 3, 5, 7, 9);
    GIVES(tolcal_cumsum(g, x, 1), 1, 3, 6, 4, 9, 15);
    GIVES(tolcal_reduce(g, TOLCAL_MIN, x, "1", false), 1, 4);
    GIVES(tolcal_variance(g, x, "0, 1", true, 1), 3.5F);
    GIVES(tolcal_convolution(g, tolcal_reshape(g, x, "1, 1, 6"),
                             tolcal_reshape(g, given(taps, TOLCAL_F32, 1, 2), "1, 1, 2"), "2", "1",
                             "3", 1),
          -6, -8, 4);
    GIVES(tolcal_convolution(g, tolcal_reshape(g, x, "1, 2, 3"),
                             tolcal_reshape(g, given(taps, TOLCAL_F32, 1, 2), "2, 1, 1"), NULL,
                             NULL, NULL, 2),
          1, 2, 3, -8, -10, -12);
}

static float in_f32(tolcal_op op, float x)
{
    const float inner = 0.7978845608F * (x + 0.044715F * x * x * x);
    const float results[] = {[TOLCAL_MAXIMUM] = fmaxf(x, 2.5F),
                             [TOLCAL_MINIMUM] = fminf(x, 2.5F),
                             [TOLCAL_LESS] = (float)(x < 2.5F),
                             [TOLCAL_LESS_EQUAL] = (float)(x <= 2.5F),
                             [TOLCAL_GREATER] = (float)(x > 2.5F),
                             [TOLCAL_GREATER_EQUAL] = (float)(x >= 2.5F),
                             [TOLCAL_EQUAL] = (float)(x == 2.5F),
                             [TOLCAL_NOT_EQUAL] = (float)(x != 2.5F),
                             [TOLCAL_ERF] = erff(x),
                             [TOLCAL_GELU] = x * (1 + erff(x * 0.70710678F)) / 2,
                             [TOLCAL_GELU_TANH] = x * (1 + tanhf(inner)) / 2,
                             [TOLCAL_SILU] = x / (1 + expf(-x)),
                             [TOLCAL_SIN] = sinf(x),
                             [TOLCAL_COS] = cosf(x),
                             [TOLCAL_POW] = powf(x, 2.5F),
                             [TOLCAL_EXP2] = exp2f(x),
                             [TOLCAL_LOG1P] = log1pf(x),
                             [TOLCAL_EXPM1] = expm1f(x),
                             [TOLCAL_ROUND] = rintf(x),
                             [TOLCAL_FLOOR] = floorf(x)};
    return results[op];
}

TEST(more_functions)
{
    for (int op = TOLCAL_MAXIMUM; op <= TOLCAL_FLOOR; op++) {
        random_source r = {(uint64_t)op};
        float *const x = normals(&r, 300, 0, 2, TOLCAL_F32);
        float y[300];
        x[299] = 1.25F;
        for (int i = 0; i < 300; i++) {
            x[i] = op == TOLCAL_POW || op == TOLCAL_LOG1P ? fabsf(x[i]) : x[i];
            y[i] = in_f32((tolcal_op)op, x[i] * 1.1F);
        }
        begin();
        const tolcal_node a =
            tolcal_binary(g, TOLCAL_MUL, given(x, TOLCAL_F32, 1, 300), tolcal_scalar(g, 1.1));
        assert_gives(tolcal_op_table[op].kind == OP_UNARY
                         ? tolcal_unary(g, (tolcal_op)op, a)
                         : tolcal_binary(g, (tolcal_op)op, a, tolcal_scalar(g, 2.5)),
                     y, 300);
    }
}

TEST(casts_saturate_and_integers_promote)
{
    begin();
    tolcal_node y = tolcal_cast(g, given((float[]){500, -1e9F}, TOLCAL_F32, 1, 2), TOLCAL_E4M3);
    tolcal_output(g, "y", tolcal_binary(g, TOLCAL_MUL, y, tolcal_scalar(g, 2)));
    assert_status(judged((tolcal_spec){0}, tolcal_matrix((float[]){896, -896}, TOLCAL_F32, 1, 2)),
                  TOLCAL_OK);
    assert_status(judged((tolcal_spec){0}, tolcal_matrix((float[]){1000, -896}, TOLCAL_F32, 1, 2)),
                  TOLCAL_MISMATCH);
    begin();
    assert_gives(
        tolcal_quantize(g, given((float[]){2.4F, 9, -0.7F}, TOLCAL_F32, 1, 3), TOLCAL_E2M1),
        (float[]){2, 6, -0.5F}, 3);
    begin();
    y = given((int8_t[]){-100, 100}, TOLCAL_I8, 1, 2);
    assert_gives(tolcal_binary(g, TOLCAL_ADD, y, given((uint8_t[]){1, 200}, TOLCAL_U8, 1, 2)),
                 (float[]){-99, 300}, 2);
}

TEST(any_index_within_rounding_of_a_tie_is_right)
{
    static const float scores[] = {1, 5, 5.001F, 3, 4.5F};
    static const int64_t pairs[][2] = {{2, 1}, {1, 2}, {2, 4}, {2, 2}, {2, 5}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        begin();
        tolcal_output(
            g, "best",
            tolcal_top_k(g, tolcal_cast(g, given(scores, TOLCAL_F32, 1, 5), TOLCAL_BF16), -1, 2));
        assert_status(judged((tolcal_spec){0}, tolcal_matrix(pairs[i], TOLCAL_I64, 1, 2)),
                      i < 2 ? TOLCAL_OK : TOLCAL_MISMATCH);
    }
    begin();
    tolcal_output(g, "best", tolcal_argmax(g, given(scores, TOLCAL_F32, 1, 5), 1));
    assert_status(judged((tolcal_spec){0}, tolcal_vector(pairs[0], TOLCAL_I64, 1)), TOLCAL_OK);
    assert_status(judged((tolcal_spec){0}, tolcal_vector(pairs[1], TOLCAL_I64, 1)),
                  TOLCAL_MISMATCH);
}

enum { SIZE = 96 };

static float *product(const float *a, const float *b, tolcal_dtype acc, tolcal_dtype stored)
{
    float *const c = scratch((int64_t)SIZE * SIZE, sizeof *c);
    for (int i = 0; i < SIZE * SIZE; i++) {
        for (int k = 0; k < SIZE; k++)
            c[i] = nearest(acc, c[i] + a[i / SIZE * SIZE + k] * b[k * SIZE + i % SIZE]);
        c[i] = nearest(stored, c[i]);
    }
    return c;
}

static tolcal_array in_bf16(const float *x)
{
    return tolcal_matrix(stored_as(TOLCAL_BF16, x, (int64_t)SIZE * SIZE), TOLCAL_BF16, SIZE, SIZE);
}

TEST(four_chained_products_stay_sharp_and_a_verdict_repeats)
{
    random_source r = {1};
    float *y = normals(&r, (int64_t)SIZE * SIZE, 0, 1, TOLCAL_BF16);
    const float *const w = normals(&r, (int64_t)SIZE * SIZE, 0, 0.1, TOLCAL_BF16);
    begin();
    tolcal_node node = given(in_bf16(y).data, TOLCAL_BF16, SIZE, SIZE);
    const tolcal_node weights = given(in_bf16(w).data, TOLCAL_BF16, SIZE, SIZE);
    for (int i = 0; i < 4; i++) {
        node = tolcal_cast(g, tolcal_matmul(g, node, weights), TOLCAL_BF16);
        y = product(y, w, TOLCAL_F32, TOLCAL_BF16);
    }
    tolcal_output(g, "y", node);
    const tolcal_report *const report = judged((tolcal_spec){0}, in_bf16(y));
    const double allowance = report->allowances[7];
    assert_status(report, TOLCAL_OK);
    assert_between(report->resolution, 1e-4, 5e-3);
    assert_true(judged((tolcal_spec){0}, in_bf16(y))->allowances[7] == allowance);
    for (int i = 0; i < SIZE; i++)
        y[5 * SIZE + i] *= 1.012F;
    assert_contains(judged((tolcal_spec){0}, in_bf16(y))->text, "The errors in row 5 are");
}

TEST(a_missing_cast_is_named_and_a_node_has_its_own_accumulator)
{
    random_source r = {2};
    const float *const a = normals(&r, (int64_t)SIZE * SIZE, 0, 1, TOLCAL_BF16);
    const float *const b = normals(&r, (int64_t)SIZE * SIZE, 0, 0.1, TOLCAL_BF16);
    for (int narrow = 0; narrow < 2; narrow++) {
        begin();
        const tolcal_node x = given(in_bf16(a).data, TOLCAL_BF16, SIZE, SIZE);
        const tolcal_node scores =
            tolcal_matmul(g, x, given(in_bf16(b).data, TOLCAL_BF16, SIZE, SIZE));
        tolcal_output(g, "y", tolcal_unary(g, TOLCAL_EXP, scores));
        float *const y = product(a, b, narrow ? TOLCAL_BF16 : TOLCAL_F32, TOLCAL_BF16);
        for (int i = 0; i < SIZE * SIZE; i++)
            y[i] = expf(y[i]);
        const tolcal_report *const report = judged((tolcal_spec){0}, in_bf16(y));
        assert_status(report, TOLCAL_MISMATCH);
        assert_int_equal(report->causes,
                         narrow ? TOLCAL_CAUSE_ACCUMULATOR : TOLCAL_CAUSE_EXTRA_ROUNDING);
        assert_true(narrow || strstr(report->text, "a cast to bf16 of node 3 (matmul)"));
        tolcal_computed_with(g, scores, TOLCAL_BF16, TOLCAL_FMA, TOLCAL_SERIAL);
        assert_status(judged((tolcal_spec){0}, in_bf16(y)), TOLCAL_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(moving_values),
        LISTED(choosing_values),
        LISTED(adding_up),
        LISTED(more_functions),
        LISTED(casts_saturate_and_integers_promote),
        LISTED(any_index_within_rounding_of_a_tie_is_right),
        LISTED(four_chained_products_stay_sharp_and_a_verdict_repeats),
        LISTED(a_missing_cast_is_named_and_a_node_has_its_own_accumulator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
