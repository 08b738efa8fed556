/* Nudges, and the verdict on a kernel from C. */
#include "support/testing.h"

enum { HEIGHT = 24, WIDTH = 40, COUNT = HEIGHT * WIDTH };

static double nudged_once(tolcal_dtype dtype, double x, tolcal_nudging how)
{
    double room[2];
    store_number(format_of(dtype), &room[0], 0, x);
    const tolcal_array array = tolcal_vector(&room[0], dtype, 1);
    assert_int_equal(tolcal_nudge(&array, &room[1], &how), TOLCAL_OK);
    return load_number(format_of(dtype), &room[1], 0);
}

TEST(a_value_stays_in_its_binade_and_keeps_its_sign)
{
    const tolcal_dtype types[] = {TOLCAL_F16, TOLCAL_BF16, TOLCAL_E4M3, TOLCAL_E5M2FNUZ};
    for (int t = 0; t < COUNT_OF(types); t++) {
        const number_format *const f = format_of(types[t]);
        for (uint32_t bits = 1; bits < sign_bit(f); bits += f->bytes == 1 ? 1 : 7) {
            const double x = decode_small(f, bits);
            const tolcal_nudging how = {(int)(1 + bits % 16), 0.125, false, 0};
            if (!isfinite(x))
                continue;
            const double moved = nudged_once(types[t], x, how);
            assert_true(binade(moved) == binade(x) && moved <= f->max);
            assert_true((moved == binade(x)) == (x == binade(x)));
            assert_true(nudged_once(types[t], -x, how) == -moved);
        }
    }
}

TEST(no_bf16_value_comes_twice)
{
    for (int k = 129; k < 256; k++) {
        bool seen[256] = {false};
        for (int run = 0; run <= 16; run++) {
            const int moved =
                (int)nudged_once(TOLCAL_BF16, k, (tolcal_nudging){run, 0x1p-4, false, 0});
            assert_false(seen[moved]);
            assert_between(moved - k, -16, 16);
            seen[moved] = true;
        }
    }
}

TEST(masks_scales_and_integers_stay)
{
    const tolcal_nudging how = {3, 0x1p-4, false, 0};
    const double special[] = {0, 1, -0.25, INFINITY, -INFINITY, -65504};
    for (int i = 0; i < COUNT_OF(special); i++)
        assert_true(nudged_once(TOLCAL_F16, special[i], how) == special[i]);
    assert_true(isnan(nudged_once(TOLCAL_F32, NAN, how)));
    assert_true(nudged_once(TOLCAL_I32, 1000, how) == 1000);
    assert_true(nudged_once(TOLCAL_E2M1, 3, how) == 3);
    assert_between(nudged_once(TOLCAL_F32, 1, (tolcal_nudging){3, 0x1p-4, true, 0}), 0.9, 0.99999);

    float x = 3;
    const tolcal_array array = tolcal_vector(&x, TOLCAL_F32, 1);
    assert_int_equal(tolcal_nudge(&array, &x, &(tolcal_nudging){17, 0.1, false, 0}),
                     TOLCAL_INVALID);
    assert_int_equal(tolcal_nudge(&array, &x, &(tolcal_nudging){1, NAN, false, 0}), TOLCAL_INVALID);
    assert_int_equal(tolcal_nudge(NULL, &x, &how), TOLCAL_INVALID);
}

/* The identity, with errors of a chosen shape. */
typedef struct {
    random_source random;
    double own, by_row, by_all; /* deviations of noise: each element's, and shared */
    double lasting;             /* added to the elements from `first` on, at that stride */
    int first, stride, count;
    bool skips_last, needs_given;
    const float *given;
    int calls;
} identity;

static tolcal_status run_identity(void *context, const tolcal_array *inputs, void *const *outputs)
{
    identity *const k = context;
    float *const x = (float *)inputs[0].data;
    float *const y = outputs[0];
    k->calls++;
    if (k->needs_given && x[0] != k->given[0])
        return TOLCAL_INVALID;
    const double by_all = k->by_all * random_normal(&k->random);
    double by_row = 0;
    for (int i = 0; i < COUNT - k->skips_last; i++) {
        if (i % WIDTH == 0)
            by_row = k->by_row * random_normal(&k->random);
        y[i] = (float)(x[i] * (1 + by_row + by_all) + k->own * random_normal(&k->random));
        x[i] = 0;
    }
    for (int i = 0; i < k->count; i++)
        y[k->first + i * k->stride] += (float)(i % 2 ? -k->lasting : k->lasting);
    return TOLCAL_OK;
}

static tolcal_status copy_doubles(void *context, const tolcal_array *inputs, void *const *outputs)
{
    (void)context;
    assert_int_equal(inputs[0].dtype, TOLCAL_F64);
    memcpy(outputs[0], inputs[0].data, COUNT * sizeof(double));
    return TOLCAL_OK;
}

static tolcal_kernel kernel_of(identity *k)
{
    tolcal_array *const arrays = scratch(2, sizeof *arrays);
    k->given = normals(&k->random, COUNT, 0, 1, TOLCAL_F32);
    arrays[0] = tolcal_matrix(k->given, TOLCAL_F32, HEIGHT, WIDTH);
    arrays[1] = tolcal_matrix(NULL, TOLCAL_F32, HEIGHT, WIDTH);
    return (tolcal_kernel){.run = run_identity,
                           .context = k,
                           .inputs = &arrays[0],
                           .input_count = 1,
                           .outputs = &arrays[1],
                           .output_count = 1,
                           .exact = copy_doubles,
                           .precision = {.bits = 8}};
}

/* The report lives until the next call. */
static const tolcal_kernel_report *judged(const tolcal_kernel *kernel, double false_alarm)
{
    static tolcal_kernel_report *last;
    tolcal_kernel_report_free(last);
    const tolcal_spec spec = {.false_alarm = false_alarm, .profile = PORTABLE};
    const tolcal_status status = tolcal_check_kernel(&spec, kernel, NULL, &last);
    assert_non_null(last);
    assert_int_equal(status, last->status);
    return last;
}

static const tolcal_kernel_report *expect(const tolcal_kernel *kernel, tolcal_verdict verdict,
                                          const char *words)
{
    const tolcal_kernel_report *const report = judged(kernel, 0);
    if (report->verdict != verdict)
        fail_msg("wanted verdict %d, got: %s", (int)verdict, report->text);
    assert_contains(report->text, words);
    return report;
}

TEST(the_limit_parts_noisy_from_imprecise)
{
    identity k = {.own = 1e-3};
    tolcal_kernel kernel = kernel_of(&k);
    const float first = k.given[0];
    const tolcal_kernel_report *const report = expect(&kernel, TOLCAL_NOISY, "only by rounding");
    const double bits = report->bits;
    assert_between(report->noise, 0.9e-3, 1.1e-3);
    assert_between(report->lasting, 0, 0.2e-3);
    assert_between(bits, 9.5, 10.7);
    assert_int_equal(k.calls, report->runs + 1);
    assert_true(k.given[0] == first && first != 0);

    kernel.precision.bits = bits - 0.2;
    expect(&kernel, TOLCAL_NOISY, "only by rounding");
    kernel.precision.bits = bits + 0.3;
    expect(&kernel, TOLCAL_IMPRECISE, "over the limit");
    kernel.precision = (tolcal_precision){.dtype = TOLCAL_BF16};
    expect(&kernel, TOLCAL_NOISY, "only by rounding");
    kernel.precision = (tolcal_precision){.reference = true};
    expect(&kernel, TOLCAL_IMPRECISE, "reference");
    k.own = 0;
    expect(&kernel, TOLCAL_RIGHT, "not traced");
}

TEST(a_lasting_error_is_found_wherever_it_is)
{
    const struct {
        int first, stride, count;
        double deviations;
        const char *where;
    } cases[] = {{0, 1, COUNT, 0.8, "in the whole array"},
                 {5 * WIDTH, 1, WIDTH, 2.5, "in row 5"},
                 {7, WIDTH, HEIGHT, 3, "in column 7"},
                 {3 * WIDTH + 9, 1, 1, 12, "in element [3, 9]"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        identity k = {.own = 1e-3,
                      .lasting = cases[i].deviations * 1e-3,
                      .first = cases[i].first,
                      .stride = cases[i].stride,
                      .count = cases[i].count};
        tolcal_kernel kernel = kernel_of(&k);
        kernel.precision.bits = 2;
        assert_contains(expect(&kernel, TOLCAL_WRONG, cases[i].where)->json, cases[i].where);
    }
}

/* Shared errors are the hard case: a row then has one draw in each run, however long it is. */
TEST(noise_is_called_wrong_less_often_than_stated)
{
    const identity shapes[] = {{.own = 1e-3}, {.own = 1e-5, .by_row = 1e-3}, {.by_all = 1e-3}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        identity k = shapes[i];
        const tolcal_kernel kernel = kernel_of(&k);
        int alarms = 0;
        for (int trial = 0; trial < 100; trial++)
            alarms += judged(&kernel, 0.1)->status != TOLCAL_OK;
        assert_between(alarms, 0, 10);
    }
}

TEST(an_output_that_is_not_written_is_nan)
{
    identity k = {.skips_last = true};
    const tolcal_kernel kernel = kernel_of(&k);
    assert_int_equal(expect(&kernel, TOLCAL_WRONG, "[23, 39]  actual nan")->runs, 0);
}

/* Writes the signs of the inputs as -1 and 0, but leaves out those that equal the context. */
static tolcal_status write_signs(void *context, const tolcal_array *inputs, void *const *outputs)
{
    for (int i = 0; i < COUNT; i++) {
        const int32_t sign = -(((const float *)inputs[0].data)[i] < 0);
        if (sign != *(const int *)context)
            ((int32_t *)outputs[0])[i] = sign;
    }
    return TOLCAL_OK;
}

static tolcal_status exact_signs(void *context, const tolcal_array *inputs, void *const *outputs)
{
    (void)context;
    for (int i = 0; i < COUNT; i++)
        ((int64_t *)outputs[0])[i] = -(((const double *)inputs[0].data)[i] < 0);
    return TOLCAL_OK;
}

TEST(an_integer_that_is_not_written_is_wrong_whatever_it_should_be)
{
    tolcal_kernel kernel = kernel_of(&(identity){0});
    const tolcal_array signs = tolcal_matrix(NULL, TOLCAL_I32, HEIGHT, WIDTH);
    kernel.run = write_signs;
    kernel.exact = exact_signs;
    kernel.outputs = &signs;
    for (int left_out = -1; left_out <= 1; left_out++) {
        kernel.context = &left_out;
        expect(&kernel, left_out == 1 ? TOLCAL_RIGHT : TOLCAL_WRONG,
               left_out == 1 ? "right" : "integer");
    }
}

TEST(a_kernel_is_not_run_on_arrays_that_do_not_fit_its_graph)
{
    identity k = {0};
    tolcal_kernel kernel = kernel_of(&k);
    const tolcal_array shorter = tolcal_matrix(NULL, TOLCAL_F32, HEIGHT - 1, WIDTH);
    tolcal_graph *const g = tolcal_graph_new();
    tolcal_output(g, "y", tolcal_input(g, "x", TOLCAL_F32, "m, n"));
    kernel.exact = NULL;
    kernel.graph = g;
    kernel.outputs = &shorter;
    assert_contains(judged(&kernel, 0)->text, "but the graph gives");
    assert_int_equal(k.calls, 0);
    tolcal_graph_free(g);
}

TEST(an_input_can_be_held_still)
{
    identity k = {.own = 1e-3, .needs_given = true};
    tolcal_kernel kernel = kernel_of(&k);
    expect(&kernel, TOLCAL_UNDECIDED, "hold it still");
    kernel.still = &(bool){true};
    expect(&kernel, TOLCAL_NOISY, "Held still: input 0");
}

TEST(a_graph_passes_a_right_kernel_in_two_calls)
{
    identity k = {0};
    tolcal_kernel kernel = kernel_of(&k);
    tolcal_graph *const g = tolcal_graph_new();
    tolcal_output(g, "y", tolcal_input(g, "x", TOLCAL_F32, "m, n"));
    kernel.exact = NULL;
    kernel.graph = g;
    assert_int_equal(expect(&kernel, TOLCAL_RIGHT, "output y")->first->status, TOLCAL_OK);
    assert_int_equal(k.calls, 2);
    k.own = 1e-3;
    assert_int_equal(expect(&kernel, TOLCAL_NOISY, "output y")->first->status, TOLCAL_MISMATCH);
    tolcal_array turned = tolcal_matrix(NULL, TOLCAL_F32, WIDTH, HEIGHT);
    kernel.outputs = &turned;
    expect(&kernel, TOLCAL_NO_VERDICT, "has shape [40, 24]");
    tolcal_graph_free(g);
}

static tolcal_status copy_backwards(void *context, const tolcal_array *inputs, void *const *out)
{
    const int64_t stride = *(const int64_t *)context;
    assert_int_equal(inputs[0].strides[0], stride);
    for (int64_t i = 0; i < COUNT; i++)
        ((float *)out[0])[-i] = ((const float *)inputs[0].data)[i * stride];
    return TOLCAL_OK;
}

TEST(copies_keep_their_strides)
{
    random_source random = {0};
    const float *const x = normals(&random, INT64_C(3) * COUNT, 0, 1, TOLCAL_F32);
    for (int64_t stride = -3; stride <= 3; stride += 6) {
        const tolcal_array input = {stride < 0 ? &x[3 * COUNT - 1] : x, 0, 1, {COUNT}, {stride}};
        const tolcal_array output = {NULL, 0, 1, {COUNT}, {-1}};
        const tolcal_kernel kernel = {copy_backwards,       &stride, &input, 1, &output, 1,
                                      .exact = copy_doubles};
        expect(&kernel, TOLCAL_RIGHT, "right");
    }
}

TEST(a_request_that_makes_no_sense_is_refused)
{
    identity k = {0};
    const tolcal_kernel good = kernel_of(&k);
    tolcal_kernel kernel = good;
    kernel.exact = NULL;
    expect(&kernel, TOLCAL_NO_VERDICT, "either a graph");
    kernel = good;
    kernel.precision.bits = NAN;
    expect(&kernel, TOLCAL_NO_VERDICT, "from 1 to 53");
    kernel.precision = (tolcal_precision){.dtype = TOLCAL_F16, .reference = true};
    expect(&kernel, TOLCAL_NO_VERDICT, "a type, a number of bits or");
    kernel = good;
    kernel.inputs = kernel.outputs;
    expect(&kernel, TOLCAL_NO_VERDICT, "input 0 has no data");
    expect(NULL, TOLCAL_NO_VERDICT, "needs its function");
    assert_int_equal(k.calls, 0);
    assert_int_equal(tolcal_check_kernel(NULL, &good, NULL, NULL), TOLCAL_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(a_value_stays_in_its_binade_and_keeps_its_sign),
        LISTED(no_bf16_value_comes_twice),
        LISTED(masks_scales_and_integers_stay),
        LISTED(the_limit_parts_noisy_from_imprecise),
        LISTED(a_lasting_error_is_found_wherever_it_is),
        LISTED(noise_is_called_wrong_less_often_than_stated),
        LISTED(an_output_that_is_not_written_is_nan),
        LISTED(an_integer_that_is_not_written_is_wrong_whatever_it_should_be),
        LISTED(a_kernel_is_not_run_on_arrays_that_do_not_fit_its_graph),
        LISTED(an_input_can_be_held_still),
        LISTED(a_graph_passes_a_right_kernel_in_two_calls),
        LISTED(copies_keep_their_strides),
        LISTED(a_request_that_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
