/* The judge of reruns, on computations whose noise is known. */
#include "lib/judge/spread.h"
#include "support/sums.h"
#include "support/testing.h"

enum { ROWS = 256, COLUMNS = 64, COUNT = ROWS * COLUMNS, MOST_OUTPUTS = 80 };

/* Each output is `exact`. A rerun puts each row off by one factor. */
typedef struct {
    const float *exact;
    double deviation; /* of that factor */
    size_t outputs;
    int evaluations;
    double values[COUNT];
} scaled_rows;

static void scale_rows(scaled_rows *c, uint64_t seed, double deviation)
{
    random_source r = {seed};
    const float *const factors = normals(&r, ROWS, 0, deviation, TOLCAL_F32);
    for (int i = 0; i < COUNT; i++)
        c->values[i] = c->exact[i] * (1.0 + factors[i / COLUMNS]);
}

static tolcal_status evaluate(void *context, tolcal_trial *trial)
{
    scaled_rows *const c = context;
    c->evaluations++;
    scale_rows(c, trial->seed, trial->kind == TOLCAL_TRIAL_NOISY ? c->deviation : 0);
    for (size_t i = 0; i < c->outputs; i++)
        trial->values[i] = tolcal_matrix(c->values, TOLCAL_F64, ROWS, COLUMNS);
    trial->has = TOLCAL_HAS_SUM;
    return TOLCAL_OK;
}

/* Of a kernel that has such factors, and then errors of its own in each element. */
static const tolcal_report *judge(scaled_rows *c, tolcal_dtype dtype, double own_errors)
{
    random_source r = {99};
    const float *const own = normals(&r, COUNT, 0, own_errors, TOLCAL_F32);
    float *const y = scratch(COUNT, sizeof *y);
    scale_rows(c, 100, c->deviation);
    for (int i = 0; i < COUNT; i++)
        y[i] = (float)(c->values[i] * (1.0 + own[i]));
    tolcal_array outputs[MOST_OUTPUTS] = {
        tolcal_matrix(stored_as(dtype, y, COUNT), dtype, ROWS, COLUMNS)};
    for (size_t i = 1; i < c->outputs; i++)
        outputs[i] = outputs[0];
    tolcal_report *report = NULL;
    c->evaluations = 0;
    tolcal_check_reruns(&(tolcal_spec){.profile = PORTABLE},
                        &(tolcal_computation){evaluate, c, outputs, c->outputs, NULL, NULL},
                        &(tolcal_options){.strict = true}, &report);
    return keep_report(report);
}

static scaled_rows *computation(double deviation, size_t outputs)
{
    random_source r = {1};
    scaled_rows *const c = scratch(1, sizeof *c);
    c->exact = normals(&r, COUNT, 0, 1, TOLCAL_F32);
    c->deviation = deviation;
    c->outputs = outputs;
    return c;
}

TEST(room_for_a_rows_factor_hides_no_other_error)
{
    scaled_rows *const c = computation(2e-3, 1);
    assert_status(judge(c, TOLCAL_F16, 0), TOLCAL_OK);
    /* Only what is left beside the factors gives it away. */
    const tolcal_report *const report = judge(c, TOLCAL_F16, 1.3e-3);
    assert_status(report, TOLCAL_MISMATCH);
    assert_int_equal(report->failures, 0);
    assert_non_null(strstr(report->text, "but for a factor in each row"));
}

TEST(more_failing_outputs_take_no_more_evaluations)
{
    scaled_rows *const few = computation(1e-7, MOST_OUTPUTS / 10);
    scaled_rows *const many = computation(1e-7, MOST_OUTPUTS);
    assert_status(judge(few, TOLCAL_F32, 1e-5), TOLCAL_MISMATCH);
    assert_non_null(
        strstr(judge(many, TOLCAL_F32, 1e-5)->text, "ended before it had tried them all"));
    assert_int_equal(many->evaluations, few->evaluations);
}

/* From the closed form for 2 degrees of freedom, and from SciPy's t.isf for the others. */
TEST(students_quantile_has_its_known_values)
{
    static const struct {
        int degrees;
        double chance, t;
    } known[] = {{6, 0.05, 2.446912},  {10, 0.001, 4.586893}, {14, 1e-06, 8.218042},
                 {16, 0.05, 2.119905}, {16, 1e-06, 7.641511}, {16, 1e-12, 19.94293},
                 {16, 1e-18, 48.02427}};
    for (int i = 0; i < COUNT_OF(known); i++) {
        const double t = tolcal_student(known[i].degrees, known[i].chance);
        assert_true(t >= known[i].t && t <= known[i].t * 1.001);
    }
    for (int digits = 1; digits <= 20; digits++) {
        const double p = pow(10, -digits);
        const double ratio = tolcal_student(2, p) / sqrt(2 / (p * (2 - p)) - 2);
        assert_true(ratio >= 1 && ratio <= 1.001);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(room_for_a_rows_factor_hides_no_other_error),
        LISTED(students_quantile_has_its_known_values),
        LISTED(more_failing_outputs_take_no_more_evaluations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
