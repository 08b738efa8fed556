/* tolcal_query(): its defaults, its words, its errors, and properties that hold for any query. */
#include "core/spec.h"
#include "support/sums.h"
#include "support/testing.h"
#include "tolcal_portable.h"

#define PICK(r, ...) \
    ((int[]){__VA_ARGS__})[random_bits(r) % (sizeof((int[]){__VA_ARGS__}) / sizeof(int))]

static tolcal_spec random_spec(random_source *r)
{
    for (;;) {
        tolcal_spec s = {.op = (tolcal_op)PICK(r, TOLCAL_SUM, TOLCAL_MEAN, TOLCAL_DOT),
                         .profile = PORTABLE};
        s.dtype = (tolcal_dtype)(1 + random_bits(r) % (uint64_t)(tolcal_dtypes.count - 1));
        s.acc = (tolcal_dtype)PICK(r, 0, 0, 0, TOLCAL_F16, TOLCAL_BF16, TOLCAL_F64);
        s.out = (tolcal_dtype)PICK(r, 0, TOLCAL_F32);
        s.unit = (tolcal_unit)PICK(r, 0, 0, TOLCAL_FMA, TOLCAL_H100, TOLCAL_V100);
        s.order = (tolcal_order)(random_bits(r) % 4);
        s.reference = (tolcal_reference)(random_bits(r) % 4);
        s.n = (int64_t)exp2(38 * pow(random_uniform(r), 2)) - 1;
        s.outputs = (int64_t)exp2(40 * random_uniform(r));
        s.scale = pow(10, 8 * random_uniform(r) - 4);
        s.worst_case = random_bits(r) % 8 == 0;
        tolcal_tolerance t;
        if (is_float(s.dtype) && tolcal_query(&s, &t) == TOLCAL_OK)
            return s;
    }
}

static void assert_no_tighter(tolcal_spec wider, tolcal_spec base, const char *why, int round)
{
    const tolcal_tolerance a = tolerance_of(base);
    const tolcal_tolerance b = tolerance_of(wider);
    if (!(b.atol >= a.atol * (1 - 1e-12) && b.rtol >= a.rtol * (1 - 1e-12) &&
          isfinite(b.atol + b.rtol)))
        fail_msg("round %d: %s turned %g, %g into %g, %g", round, why, a.atol, a.rtol, b.atol,
                 b.rtol);
}

TEST(tolerances_never_shrink)
{
    random_source r = {1};
    for (int round = 0; round < 2000; round++) {
        const tolcal_spec s = random_spec(&r);
        const double factor = 1 + 3 * pow(random_uniform(&r), 3);
        tolcal_spec more = s;
        more.outputs = (int64_t)ceil((double)s.outputs * factor);
        assert_no_tighter(more, s, "more outputs", round);
        more = s;
        more.scale *= factor;
        assert_no_tighter(more, s, "a larger scale", round);
        more = s;
        more.n = (int64_t)((double)s.n * factor) + 1;
        if (s.op != TOLCAL_MEAN)
            assert_no_tighter(more, s, "a larger n", round);
    }
}

TEST(orders_and_units_nest)
{
    random_source r = {2};
    for (int round = 0; round < 1000; round++) {
        tolcal_spec s = random_spec(&r);
        tolcal_spec wider = s;
        if (tolcal_unit_table[s.unit].in_tensor) {
            wider.unit = TOLCAL_TENSOR;
            assert_no_tighter(wider, s, "tensor", round);
        }
        for (int order = TOLCAL_TREE; order < TOLCAL_SERIAL; order++) {
            s.order = (tolcal_order)order;
            wider = s;
            wider.order = (tolcal_order)(order + 1);
            assert_no_tighter(wider, s, "a looser order", round);
        }
    }
}

TEST(the_headers_look_up_agrees_with_the_library)
{
    int tables = 0;
    for (const struct tolcal_table_v1 *table = tolcal_portable_tables; table->op; table++, tables++)
        for (int octave = 0; octave <= 40; octave++) {
            tolcal_spec s = {
                .op = (tolcal_op)tolcal_word_find(&tolcal_ops, table->op),
                .dtype = (tolcal_dtype)tolcal_word_find(&tolcal_dtypes, table->dtype),
                .order =
                    table->order ? (tolcal_order)tolcal_word_find(&tolcal_orders, table->order) : 0,
                .n = INT64_C(1) << octave,
                .profile = &tolcal_portable_profile};
            const struct tolcal_row_v1 *const row =
                tolcal_portable_lookup(table->op, table->dtype, table->order, s.n);
            const tolcal_tolerance t = tolerance_of(s);
            assert_between(row->atol, (1 - 1e-6) * t.atol, (1 + 1e-6) * t.atol);
            assert_between(row->rtol, (1 - 1e-6) * t.rtol, (1 + 1e-6) * t.rtol);
            assert_ptr_equal(
                tolcal_portable_lookup(table->op, table->dtype, table->order, s.n / 2 + 1), row);
        }
    assert_true(tables >= 12 + 7 + 15);
    assert_null(tolcal_portable_lookup("sum", "f32", "tree", (1LL << 40) + 1));
    assert_null(tolcal_portable_lookup("sum", "f33", "tree", 4));
}

TEST(zero_fields_take_the_documented_defaults)
{
    const tolcal_spec spelt = {
        TOLCAL_SUM, TOLCAL_F32, TOLCAL_F32, TOLCAL_F32, TOLCAL_F32,   TOLCAL_PARALLEL,    4096,
        1000000,    1,          1,          TOLCAL_FMA, TOLCAL_EXACT, .false_alarm = 1e-6};
    tolcal_spec dot = {.op = TOLCAL_DOT, .dtype = TOLCAL_F32, .dtype_b = TOLCAL_BF16};
    tolcal_spec wide = {.dtype = TOLCAL_F64};
    char message[TOLCAL_MESSAGE_SIZE];
    assert_true(tolerance_of((tolcal_spec){.n = 4096}).atol == tolerance_of(spelt).atol);
    assert_string_equal(tolerance_of(spelt).profile, "portable");
    assert_int_equal(tolcal_resolve_spec(&dot, message), TOLCAL_OK);
    assert_true(dot.order == TOLCAL_SERIAL && dot.unit == TOLCAL_TENSOR && dot.out == TOLCAL_BF16);
    assert_int_equal(tolcal_resolve_spec(&wide, message), TOLCAL_OK);
    assert_true(wide.reference == TOLCAL_PEER && wide.acc == TOLCAL_F64);
}

TEST(empty_sums_and_integers_are_exact)
{
    const tolcal_spec exact[] = {{.dtype = TOLCAL_F16},
                                 {.dtype = TOLCAL_I64, .n = 99},
                                 {.op = TOLCAL_DOT, .dtype = TOLCAL_I8, .out = TOLCAL_I32, .n = 99},
                                 {.op = TOLCAL_BITOR, .dtype = TOLCAL_BOOL},
                                 {.op = TOLCAL_MAX, .n = 99},
                                 {.op = TOLCAL_DOT, .n = 9, .alpha = TOLCAL_SET(0)}};
    for (int i = 0; i < COUNT_OF(exact); i++)
        assert_true(tolerance_of(exact[i]).atol == 0 && tolerance_of(exact[i]).rtol == 0);
}

TEST(the_output_adds_half_a_step_for_each_rounding)
{
    const tolcal_tolerance wide = tolerance_of(
        (tolcal_spec){.dtype = TOLCAL_F16, .out = TOLCAL_F32, .n = 100, .scale = 1e-9});
    const tolcal_tolerance once =
        tolerance_of((tolcal_spec){.dtype = TOLCAL_F16, .n = 100, .scale = 1e-9});
    const tolcal_tolerance twice = tolerance_of(
        (tolcal_spec){.dtype = TOLCAL_F16, .n = 100, .scale = 1e-9, .reference = TOLCAL_ROUNDED});
    assert_between((once.rtol - wide.rtol) * 0x1p11, 1, 1.001);
    assert_between((twice.rtol - wide.rtol) * 0x1p11, 2, 2.002);
    assert_between(once.atol * 0x1p25, 1, 1.001);
    assert_between(twice.atol * 0x1p25, 2, 2.001);
    assert_true(wide.atol >= tolerance_of((tolcal_spec){.n = 100, .scale = 1e-9}).atol);
}

TEST(a_subnormal_output_is_expected_to_be_off_by_its_step)
{
    const tolcal_spec mean = {.op = TOLCAL_MEAN, .dtype = TOLCAL_F16, .n = 10000, .scale = 1e-4};
    assert_between(tolerance_of(mean).rms / (0x1p-24 / sqrt(12)), 1, 1.01);
}

TEST(f32_atomics_may_flush_subnormals)
{
    const tolcal_spec tiny = {.n = 256, .scale = 1e-42};
    assert_between(tolerance_of(tiny).atol, 2 * 0x1p-126, 5 * 0x1p-126);
    assert_between(tolerance_of((tolcal_spec){.n = 256, .scale = 1e-42, .order = TOLCAL_TREE}).atol,
                   0, 0x1p-140);
}

TEST(notes_say_what_an_answer_rests_on)
{
    assert_int_equal(tolerance_of((tolcal_spec){.n = 5000}).notes, 0);
    assert_int_equal(tolerance_of((tolcal_spec){.n = MAX_TERMS, .order = TOLCAL_TREE}).notes,
                     TOLCAL_EXTRAPOLATED);
    assert_true(tolerance_of((tolcal_spec){.n = 1 << 26, .order = TOLCAL_SERIAL}).notes &
                TOLCAL_STALLS);
    assert_true(tolerance_of((tolcal_spec){.n = 1 << 26, .order = TOLCAL_SERIAL}).notes &
                TOLCAL_TOO_WIDE);
    assert_true(tolerance_of((tolcal_spec){.n = 4096, .dtype = TOLCAL_F16, .scale = 1000}).notes &
                TOLCAL_OVERFLOWS);
    assert_int_equal(tolerance_of((tolcal_spec){.n = 4096, .dtype = TOLCAL_F16, .scale = 20}).notes,
                     TOLCAL_MAY_OVERFLOW);
    assert_int_equal(
        tolerance_of((tolcal_spec){.op = TOLCAL_DOT, .n = 4096, .dtype = TOLCAL_BF16}).notes,
        TOLCAL_MODELLED);
    for (uint64_t note = 1; note <= TOLCAL_ZEROS_PASS; note *= 2)
        assert_non_null(tolcal_note_text(note));
}

TEST(a_stalled_serial_sum_is_within_its_tolerance)
{
    random_source r = {3};
    float sum = 0;
    double exact = 0;
    for (int i = 0; i < 1 << 26; i++) {
        const float x = (float)random_uniform(&r);
        sum += x;
        exact += x;
    }
    const tolcal_tolerance t =
        tolerance_of((tolcal_spec){.n = 1 << 26, .order = TOLCAL_SERIAL, .scale = sqrt(1 / 3.0)});
    assert_between(exact - sum, 0.4 * exact, t.atol + t.rtol * exact);
}

TEST(the_worst_case_covers_constant_data)
{
    const int64_t n = 100000;
    float *const x = scratch(n, sizeof *x);
    for (int64_t i = 0; i < n; i++)
        x[i] = 0.1F;
    const double exact = sum_exactly(x, NULL, n);
    const double error = fabs(sum_backwards(x, NULL, n) - exact);
    const tolcal_tolerance random = tolerance_of((tolcal_spec){
        .n = n, .order = TOLCAL_SERIAL, .scale = 0.1, .outputs = 1, .false_alarm = 0.01});
    const tolcal_tolerance worst = tolerance_of(
        (tolcal_spec){.n = n, .order = TOLCAL_SERIAL, .scale = 0.1, .worst_case = true});
    assert_between(error, random.atol, worst.atol + worst.rtol * exact);
    assert_true(worst.notes & TOLCAL_WORST_CASE);
}

TEST(users_can_overrule_it)
{
    const tolcal_tolerance plain = tolerance_of((tolcal_spec){.n = 77});
    assert_between(tolerance_of((tolcal_spec){.n = 77, .slack = 3}).atol / plain.atol, 2.999999,
                   3.000001);
    const tolcal_tolerance set = tolerance_of((tolcal_spec){.n = 77, .atol = TOLCAL_SET(0)});
    assert_true(set.atol == 0 && set.rtol == plain.rtol && set.notes & TOLCAL_NO_PROMISE);
}

TEST(pointwise_ops_cover_nvidias_bounds)
{
    assert_true(tolerance_of((tolcal_spec){.op = TOLCAL_MUL}).rtol == 0x1p-24);
    assert_between(tolerance_of((tolcal_spec){.op = TOLCAL_EXP}).rtol * 0x1p23, 2.5, 2.5);
    assert_between(tolerance_of((tolcal_spec){.op = TOLCAL_TANH}).rtol * 0x1p23, 2.5, 2.5);
    assert_between(
        tolerance_of((tolcal_spec){.op = TOLCAL_EXP, .unit = TOLCAL_APPROX, .scale = 4}).rtol *
            0x1p23,
        2 + 1.173 * 4 * 7, 40);
    assert_true(tolerance_of((tolcal_spec){.op = TOLCAL_TANH, .unit = TOLCAL_APPROX}).rtol ==
                0x1p-11);
}

TEST(bf16_products_have_a_useful_tolerance_at_every_shape)
{
    for (int64_t n = 1; n <= 1 << 20; n += n / 3 + 1) {
        const tolcal_tolerance t = tolerance_of(
            (tolcal_spec){.op = TOLCAL_DOT, .dtype = TOLCAL_BF16, .n = n, .outputs = 1 << 30});
        assert_false(t.notes & TOLCAL_TOO_WIDE);
        assert_true(n > 1 << 16 || t.atol / sqrt((double)n) + t.rtol < 0.025);
    }
}

TEST(nonsense_is_refused_by_name)
{
    const struct {
        tolcal_spec spec;
        const char *cause;
    } cases[] = {
        {{.n = -1}, "n is -1"},
        {{.n = MAX_TERMS + 1}, "2^40"},
        {{.scale = NAN}, "scale is nan"},
        {{.scale_b = -1}, "scale-b"},
        {{.outputs = -5}, "outputs"},
        {{.false_alarm = 1}, "false-alarm"},
        {{.atol = TOLCAL_SET(-1)}, "atol"},
        {{.beta = TOLCAL_SET(INFINITY)}, "beta"},
        {{.dtype = (tolcal_dtype)99}, "dtype is 99"},
        {{.op = TOLCAL_TANH, .dtype = TOLCAL_I32}, "tanh is not defined on i32"},
        {{.unit = TOLCAL_H100}, "computes dot"},
        {{.op = TOLCAL_DOT, .dtype = TOLCAL_BF16, .unit = TOLCAL_V100},
         "v100 does not multiply bf16"},
        {{.op = TOLCAL_DOT, .partial = TOLCAL_F16}, "split-k"},
        {{.acc = TOLCAL_E4M3}, "accumulator"},
        {{.profile = &(tolcal_profile){.version = 4}}, "format version 4"},
        {{.op = TOLCAL_EXP, .low = 2, .high = 1}, "lower end must come first"},
        {{.op = TOLCAL_SUM, .high = 1}, "a range is for the argument of a function"},
        {{.op = TOLCAL_SOFTMAX, .n = 64}, "has no table for softmax"},
        {{.own_op = "cosine", .n = 64}, "knows no op 'cosine'"},
        {{.op = TOLCAL_OWN_OP}, "named in own_op"},
    };
    tolcal_tolerance t;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(tolcal_query(&cases[i].spec, &t), TOLCAL_INVALID);
        assert_contains(t.message, cases[i].cause);
        assert_true(isnan(t.atol));
    }
    assert_int_equal(tolcal_query(NULL, &t), TOLCAL_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(tolerances_never_shrink),
        LISTED(orders_and_units_nest),
        LISTED(the_headers_look_up_agrees_with_the_library),
        LISTED(zero_fields_take_the_documented_defaults),
        LISTED(empty_sums_and_integers_are_exact),
        LISTED(the_output_adds_half_a_step_for_each_rounding),
        LISTED(a_subnormal_output_is_expected_to_be_off_by_its_step),
        LISTED(f32_atomics_may_flush_subnormals),
        LISTED(notes_say_what_an_answer_rests_on),
        LISTED(a_stalled_serial_sum_is_within_its_tolerance),
        LISTED(the_worst_case_covers_constant_data),
        LISTED(users_can_overrule_it),
        LISTED(pointwise_ops_cover_nvidias_bounds),
        LISTED(bf16_products_have_a_useful_tolerance_at_every_shape),
        LISTED(nonsense_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
