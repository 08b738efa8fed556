#include <numeric>
#include <random>
#include <vector>

#include <gtest/gtest.h>
#include <tolcal.hpp>

TEST(Accumulate, StaysWithinASerialSumsTolerance)
{
    std::mt19937 generator(1);
    std::normal_distribution<float> normal;
    std::vector<float> x(10000);
    for (float &term : x)
        term = normal(generator);
    std::vector<float> sum{std::accumulate(x.begin(), x.end(), 0.0F)};

    const auto serial = tolcal::Settings().order(TOLCAL_SERIAL);
    EXPECT_TRUE(tolcal::check_sum(sum, x, serial));
    sum[0] -= x.back();
    EXPECT_FALSE(tolcal::check_sum(sum, x, serial));
}
