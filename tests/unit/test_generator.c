/* The generator: known answers, moments, tails, and agreement between its forms. */
#include <gsl/gsl_cdf.h>

#include "data.h"
#include "lanes.h"
#include "support/testing.h"

#define TILES 4096
#define SAMPLE ((double)TILES * TILE * LANES)

TEST(philox_gives_the_random123_answers)
{
    static const struct {
        uint64_t key, low, high;
        philox_block answer;
    } known[] = {
        {0, 0, 0, {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}},
        {UINT64_MAX, UINT64_MAX, UINT64_MAX, {{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}},
        {0x299f31d0a4093822,
         0x85a308d3243f6a88,
         0x0370734413198a2e,
         {{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}},
    };
    for (int i = 0; i < COUNT_OF(known); i++) {
        const philox_block block = philox(known[i].key, known[i].low, known[i].high);
        assert_memory_equal(&block, &known[i].answer, sizeof block);
    }
}

TEST(the_polynomials_follow_libm)
{
    random_source r = {1};
    for (int i = 0; i < 200000; i++) {
        const uint32_t bits = (uint32_t)random_bits(&r) >> i % 30;
        const uint32_t angle = (uint32_t)random_bits(&r);
        const double radius = sqrt(-2 * log((double)uniform_from(bits)));
        const double turn = (int32_t)angle * 0x1p-32 * M_PI;
        float sine;
        float cosine;
        normal_pair(squared_radius(bits), bits, angle, &sine, &cosine);
        assert_between(fabs(sine - radius * sin(turn)), 0, 6e-7 * radius);
        assert_between(fabs(cosine - radius * cos(turn) * (bits % 2 ? -1 : 1)), 0, 6e-7 * radius);
        assert_between(exponential_of(3 * sine) / exp((double)(3 * sine)), 1 - 2e-6, 1 + 2e-6);
    }
    assert_true(squared_radius(UINT32_MAX) >= 0);
}

TEST(normals_have_the_right_moments_tails_and_distribution)
{
    enum { BINS = 80 }; /* an eighth wide, from -5 to 5, the outermost open */
    const stream s = choose_streams(DATA_RANDN, TOLCAL_SUM, TOLCAL_F32, 1, 1, 1).source.a;
    static double tile[TILE][LANES];
    double counts[BINS] = {0};
    double moments[4] = {0};
    double neighbours[2] = {0};
    for (int64_t t = 0; t < TILES; t++) {
        lanes_for(TOLCAL_F32)->draw(&s, t % 64 * LANES, t / 64 * TILE, TILE, tile);
        for (int i = 0; i < TILE * LANES; i++) {
            const double x = tile[i / LANES][i % LANES];
            counts[(int)fmin(fmax(floor(8 * x) + BINS / 2.0, 0), BINS - 1)]++;
            moments[0] += x;
            moments[1] += x * x - 1;
            moments[2] += x * x * x;
            moments[3] += x * x * x * x - 3;
            neighbours[0] += x * tile[i / LANES ^ 1][i % LANES] / 2;
            neighbours[1] += x * tile[i / LANES][i % LANES ^ 1] / 2;
        }
    }
    const double variances[] = {1, 2, 15, 96};
    for (int k = 0; k < 4; k++)
        assert_between(moments[k] / sqrt(variances[k] * SAMPLE), -4.5, 4.5);
    for (int k = 0; k < 2; k++)
        assert_between(neighbours[k] / sqrt(SAMPLE / 2), -4.5, 4.5);

    double below = 0;
    for (int bin = 0; bin < BINS - 1; bin++) {
        const double p = gsl_cdf_ugaussian_P((bin + 1 - BINS / 2.0) / 8);
        below += counts[bin];
        assert_between(fabs(below - p * SAMPLE), 0, 4.5 * sqrt(SAMPLE * p * (1 - p)) + 2);
    }
}

TEST(each_distribution_has_the_rms_that_it_declares)
{
    static double tile[TILE][LANES];
    for (int data = 0; data < DATA_EVERY; data++) {
        const data_draw draw = choose_streams(data, TOLCAL_DOT, TOLCAL_F32, 1, 1, 0.37);
        const bool heavy = data_table[data].shape == SHAPE_LOG_NORMAL; /* judged by its logarithm */
        double squares = 0;
        for (int64_t t = 0; t < 64; t++) {
            lanes_for(TOLCAL_F32)->draw(&draw.source.a, 0, t * TILE, TILE, tile);
            for (int i = 0; i < TILE * LANES; i++)
                squares += pow(heavy ? log(tile[i / LANES][i % LANES] / draw.source.a.gain)
                                     : tile[i / LANES][i % LANES],
                               2);
        }
        const double mean_square = squares / (64 * TILE * LANES);
        assert_between(heavy ? mean_square / log(data_table[data].rms)
                             : sqrt(mean_square) / draw.scale_a,
                       0.98, 1.02);
    }
}

TEST(tiles_equal_the_definition_on_every_path)
{
    static const tolcal_dtype types[] = {TOLCAL_F32,  TOLCAL_F64,  TOLCAL_F16,
                                         TOLCAL_BF16, TOLCAL_TF32, TOLCAL_E4M3};
    const lane_kernels *paths[6];
    int count = 0;
    for (int i = 0; i < 3 && lanes_at(i, TOLCAL_F32); i++) {
        paths[count++] = lanes_at(i, TOLCAL_F32);
        paths[count++] = lanes_at(i, TOLCAL_F64);
    }
    const int64_t far = INT64_C(3) << 35;
    static double tile[TILE][LANES];
    for (int i = 0; i < DATA_EVERY * COUNT_OF(types) * count; i++) {
        const tolcal_dtype dtype = types[i / DATA_EVERY % COUNT_OF(types)];
        const stream s = choose_streams(i % DATA_EVERY, TOLCAL_SUM, dtype, 5, 9, 1).source.a;
        paths[i / DATA_EVERY / COUNT_OF(types)]->draw(&s, far, far, 39, tile);
        for (int k = 0; k < 39 * LANES; k++) {
            double values[4];
            draw_four(&s, far + k % LANES, far / 4 + k / LANES / 4, values);
            assert_true(tile[k / LANES][k % LANES] == values[k / LANES % 4]);
            assert_true(round_to(format_of(dtype), values[0]) == values[0]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(philox_gives_the_random123_answers),
        LISTED(the_polynomials_follow_libm),
        LISTED(normals_have_the_right_moments_tails_and_distribution),
        LISTED(each_distribution_has_the_rms_that_it_declares),
        LISTED(tiles_equal_the_definition_on_every_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
