/* Tallies, tail estimates and curve fits, on errors whose distribution is known. */
#include "calibrate/fit/fit.h"
#include "calibrate/fit/quantiles.h"
#include "calibrate/fit/regression.h"
#include "support/testing.h"

/* Laplace errors: their size exceeds rms / sqrt(2) * ln(1 / p) with probability p. */
static tally laplace_tally(random_source *r, int64_t count, double rms)
{
    double *const errors = scratch(count, sizeof *errors);
    tally t = {0};
    for (int64_t i = 0; i < count; i++)
        errors[i] = (i % 2 ? rms : -rms) / sqrt(2) * log(random_uniform(r));
    assert_true(tally_add(&t, errors, count));
    return t;
}

TEST(tallies_add_exactly_in_any_grouping)
{
    random_source r = {1};
    double errors[999];
    tally whole = {0};
    tally merged = {0};
    for (int i = 0; i < COUNT_OF(errors); i++)
        errors[i] = i % 10 ? random_normal(&r) * exp(3 * random_normal(&r)) : 0;
    assert_true(tally_add(&whole, errors, COUNT_OF(errors)));
    for (int i = COUNT_OF(errors) - 37; i >= 0; i -= 37) {
        tally part = {0};
        assert_true(tally_add(&part, errors + i, 37));
        tally_merge(&merged, &part);
    }
    assert_true(whole.count == merged.count && whole.sum == merged.sum &&
                whole.squares == merged.squares && whole.max == merged.max);
    assert_memory_equal(whole.bins, merged.bins, sizeof whole.bins);
    assert_false(tally_add(&whole, (double[]){1, NAN}, 2));
    assert_false(tally_add(&whole, (double[]){-INFINITY}, 1));
    assert_int_equal(whole.count, merged.count);
}

TEST(a_tally_knows_its_rms_and_quantiles)
{
    random_source r = {2};
    const tally t = laplace_tally(&r, 1000000, 5);
    assert_between(tally_rms(&t), 4.97, 5.03);
    assert_between(tally_mean(&t), -0.03, 0.03);
    for (int decade = 1; decade <= 3; decade++)
        assert_between(tally_quantile(&t, pow(0.1, decade)) / (5 / sqrt(2) * decade * log(10)),
                       0.98, 1.02);
}

TEST(both_regressions_recover_a_curve)
{
    const double truth[TERM_COUNT] = {[TERM_ONE] = 2, [TERM_WALK] = 0.3};
    target targets[20];
    double through[TERM_COUNT];
    double above[TERM_COUNT];
    for (int i = 0; i < COUNT_OF(targets); i++) {
        targets[i] = (target){ldexp(1, i), 1, 1};
        targets[i].value = height_over(&targets[i], truth);
    }
    fit_through(targets, COUNT_OF(targets), UINT32_MAX, through);
    for (int i = 0; i < COUNT_OF(targets); i++)
        assert_between(height_over(&targets[i], through), 0.99, 1.01);
    targets[7].value /= 50; /* a low outlier must not bend the envelope */
    fit_above(targets, COUNT_OF(targets), UINT32_MAX, above);
    for (int i = 0; i < COUNT_OF(targets); i++)
        assert_between(height_over(&targets[i], above), 1 - 1e-12, i == 7 ? 51 : 1.02);
}

static bool fit_serial_errors(tolcal_order declared, int64_t trials, uint64_t seed, curve *fitted)
{
    random_source r = {seed};
    measurement_list list = {scratch(7, sizeof(measurement)), 7};
    curve_list curves = {0};
    for (int i = 0; i < list.count; i++) {
        const int64_t n = INT64_C(4) << 2 * i;
        const int64_t count = max_i64(trials >> 2 * i, 32);
        list.items[i] = (measurement){.c = {TOLCAL_SUM, TOLCAL_F32, TOLCAL_F32, declared,
                                            TOLCAL_FMA, .n = n, .trials = count},
                                      .shard = 1,
                                      .shards = 1,
                                      .tally = laplace_tally(&r, count, 0.3 * sqrt((double)n))};
    }
    const bool ok = fit_curves(&list, NULL, &curves);
    if (ok)
        *fitted = curves.items[0].curve;
    free(curves.items);
    return ok;
}

static double over_truth(const curve *c, double n, double p)
{
    return tolcal_curve_at(c, n, p).bound / (0.3 * sqrt(n / 2) * -log(p));
}

TEST(fewer_trials_are_looser_and_never_wrong)
{
    curve thorough = {0};
    curve hasty = {0};
    double looser = 0;
    assert_true(fit_serial_errors(TOLCAL_SERIAL, 4000000, 0, &thorough));
    assert_between(over_truth(&thorough, 20, 1e-3), 1, 1.2);
    for (uint64_t seed = 1; seed <= 20; seed++) {
        assert_true(fit_serial_errors(TOLCAL_SERIAL, 4000, seed, &hasty));
        for (int octave = 2; octave < 20; octave++) {
            assert_between(over_truth(&hasty, ldexp(1.3, octave), 1e-3), 1, INFINITY);
            assert_between(over_truth(&hasty, ldexp(1.3, octave), 1e-12), 1, INFINITY);
        }
        assert_between(over_truth(&hasty, 4, 1e-3), 1, 1.6); /* where the 4000 trials were */
        looser += over_truth(&hasty, 20, 1e-3) > over_truth(&thorough, 20, 1e-3);
    }
    assert_between(looser, 18, 20);
}

/* What so many Laplace errors would give, if they fell exactly as expected. */
static tally ideal_tally(int64_t count, double rms)
{
    const double scale = rms / sqrt(2);
    tally t = {.count = count, .max = (float)(scale * log((double)count))};
    t.squares = (wide_integer)((double)count * rms * rms * 0x1p32);
    int64_t above = 0;
    for (int i = TALLY_BINS - 1; i >= 0; i--) {
        t.bins[i] = llround((double)count * exp(-tally_edge(&t, i) / scale)) - above;
        above += t.bins[i];
    }
    return t;
}

TEST(any_number_of_trials_up_to_the_limit_gives_a_tight_curve)
{
    for (int64_t trials = 1 << 20; trials <= MAX_TRIALS; trials *= 2) {
        measurement rows[3];
        curve_list curves = {0};
        for (int i = 0; i < COUNT_OF(rows); i++)
            rows[i] = (measurement){.c = {TOLCAL_SUM, TOLCAL_F32, TOLCAL_F32, TOLCAL_SERIAL,
                                          TOLCAL_FMA, .n = 4 << i, .trials = trials},
                                    .tally = ideal_tally(trials, 0.3 * sqrt(4 << i))};
        assert_true(fit_curves(&(measurement_list){rows, COUNT_OF(rows)}, NULL, &curves));
        assert_between(over_truth(&curves.items[0].curve, 8, 1e-3), 1, 1.1);
        assert_between(over_truth(&curves.items[0].curve, 8, 1e-12), 1, 1.3);
        free(curves.items);
    }
}

TEST(gamma_quantiles_are_right_for_every_shape)
{
    assert_between(gamma_above(0.01, 1), log(100) - 1e-6, log(100) + 1e-6);
    for (int step = 0; step < 600; step++) { /* two terms of the Cornish-Fisher expansion */
        const double shape = 100 * pow(1.04, step);
        const double z = 2.3263478740408408;
        assert_between((gamma_above(0.01, shape) - shape - (z * z - 1) / 3) / sqrt(shape),
                       z - 0.002, z + 0.002);
        assert_between((shape + (z * z - 1) / 3 - gamma_below(0.01, shape)) / sqrt(shape),
                       z - 0.002, z + 0.002);
    }
    assert_true(isnan(gamma_below(0.01, 0)) && isnan(gamma_above(0.01, NAN)));
}

TEST(bad_fits_are_refused)
{
    curve c;
    assert_true(fit_serial_errors(TOLCAL_TREE, 100000, 1, &c));
    assert_string_equal(c.kind, "refused");
    assert_false(fit_serial_errors(TOLCAL_SERIAL, 500, 1, &c));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(tallies_add_exactly_in_any_grouping),
        LISTED(a_tally_knows_its_rms_and_quantiles),
        LISTED(both_regressions_recover_a_curve),
        LISTED(fewer_trials_are_looser_and_never_wrong),
        LISTED(any_number_of_trials_up_to_the_limit_gives_a_tight_curve),
        LISTED(gamma_quantiles_are_right_for_every_shape),
        LISTED(bad_fits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
