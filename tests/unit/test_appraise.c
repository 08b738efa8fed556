/* tolcal_appraise(): what a test's own atol and rtol can catch, and what it needs. */
#include "support/testing.h"

enum { ROWS = 500, TERMS = 256 };

/* Row sums in f32, added forwards by the kernel and backwards by the test's reference. */
typedef struct {
    float actual[ROWS], expected[ROWS];
    double exact[ROWS], allowances[ROWS];
    tolcal_array arrays[4];
} summed;

static tolcal_comparison sum_rows(summed *s, uint64_t seed)
{
    const float *const x = normals(&(random_source){seed}, (int64_t)ROWS * TERMS, 0, 1, TOLCAL_F32);
    *s = (summed){.arrays = {tolcal_vector(s->actual, TOLCAL_F32, ROWS),
                             tolcal_vector(s->expected, TOLCAL_F32, ROWS),
                             tolcal_vector(s->exact, TOLCAL_F64, ROWS),
                             tolcal_vector(s->allowances, TOLCAL_F64, ROWS)}};
    for (int i = 0; i < ROWS * TERMS; i++) {
        s->actual[i / TERMS] += x[i];
        s->expected[i / TERMS] += x[i - i % TERMS + TERMS - 1 - i % TERMS];
        s->exact[i / TERMS] += x[i];
    }
    const tolcal_spec spec = {.order = TOLCAL_SERIAL, .profile = PORTABLE};
    const tolcal_array input = tolcal_matrix(x, TOLCAL_F32, ROWS, TERMS);
    const tolcal_options options = {.a = &input, .keep_arrays = true};
    tolcal_report *report = NULL;
    assert_int_equal(tolcal_check(&spec, &s->arrays[0], &s->arrays[2], &options, &report),
                     TOLCAL_OK);
    memcpy(s->allowances, report->allowances, sizeof s->allowances);
    tolcal_report_free(report);
    return (tolcal_comparison){.actual = &s->arrays[0],
                               .expected = &s->arrays[1],
                               .exact = &s->arrays[2],
                               .allowances = &s->arrays[3]};
}

static tolcal_appraisal appraise(tolcal_comparison c, double atol, double rtol)
{
    tolcal_appraisal appraisal;
    c.atol = atol;
    c.rtol = rtol;
    assert_int_equal(tolcal_appraise(&c, &appraisal), TOLCAL_OK);
    return appraisal;
}

TEST(a_suggestion_holds_on_other_seeds)
{
    summed s;
    const tolcal_appraisal a = appraise(sum_rows(&s, 1), 1, 0);
    assert_null(a.obstacle);
    assert_between(a.atol, 1e-5, 1e-3);
    for (uint64_t seed = 2; seed < 12; seed++) {
        sum_rows(&s, seed);
        for (int i = 0; i < ROWS; i++)
            assert_true(fabsf(s.actual[i] - s.expected[i]) <=
                        a.atol + a.rtol * fabsf(s.expected[i]));
    }
}

TEST(a_tight_tolerance_is_flaky_and_a_wide_one_passes_zeros)
{
    summed s;
    const tolcal_comparison c = sum_rows(&s, 1);
    assert_between(appraise(c, 1e-8, 1e-5).flake_chance, 0.5, 1);
    assert_between(appraise(c, 1e-2, 0).flake_chance, 0, 1e-9);
    assert_false(appraise(c, 1, 0).zeros_pass);
    assert_true(appraise(c, 100, 0).zeros_pass);
    const tolcal_appraisal a = appraise(c, 1, 0.25);
    assert_between(a.resolution / (0.25 + 1 / a.largest), 0.999, 1.001);
}

TEST(sides_that_are_equal_by_construction_are_not_flaky)
{
    summed s;
    const tolcal_comparison c = sum_rows(&s, 1);
    memcpy(s.expected, s.actual, sizeof s.expected);
    assert_between(appraise(c, 1e-8, 1e-5).flake_chance, 0, 0);
}

TEST(no_suggestion_is_given_that_would_not_serve)
{
    summed s;
    tolcal_comparison c = sum_rows(&s, 1);
    s.actual[7] += 0.5F;
    c.is_faulty = true;
    assert_contains(appraise(c, 1, 0).obstacle, "further off than rounding");
    c.exact = c.allowances = NULL;
    assert_contains(appraise(c, 1, 0).obstacle, "not known");
    for (int i = 0; i < ROWS; i++)
        s.expected[i] = NAN;
    assert_true(appraise(c, 1, 0).has_no_numbers);
}

TEST(a_bad_comparison_is_refused_with_its_cause)
{
    summed s;
    tolcal_comparison c = sum_rows(&s, 1);
    tolcal_appraisal a;
    c.atol = -1;
    assert_int_equal(tolcal_appraise(&c, &a), TOLCAL_INVALID);
    assert_contains(a.message, "0 or more");
    s.arrays[1].shape[0]--;
    assert_int_equal(tolcal_appraise(&c, &a), TOLCAL_INVALID);
    assert_contains(a.message, "expected differs in shape");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(a_suggestion_holds_on_other_seeds),
        LISTED(a_tight_tolerance_is_flaky_and_a_wide_one_passes_zeros),
        LISTED(sides_that_are_equal_by_construction_are_not_flaky),
        LISTED(no_suggestion_is_given_that_would_not_serve),
        LISTED(a_bad_comparison_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
