// tolcal.hpp under GoogleTest. The tests of the suite `Failing` fail, to show their messages.
#include <array>
#include <cmath>
#include <random>
#include <set>

#include <gtest/gtest.h>
#include <tolcal.hpp>

using tolcal::output;
using tolcal::Settings;
using tolcal::view;

namespace
{
struct Brain { // a type that only its user knows
    std::uint16_t bits;
};
} // namespace
TOLCAL_DTYPE(Brain, TOLCAL_BF16);

namespace
{
constexpr size_t M = 12, K = 300, N = 20;

std::vector<float> normals(size_t count)
{
    std::mt19937 bits(count);
    std::normal_distribution<float> normal;
    std::vector<float> values(count);
    for (float &value : values)
        value = normal(bits);
    return values;
}

std::vector<float> product(tolcal::View<const float> a, tolcal::View<const float> b, size_t terms)
{
    std::vector<float> c(M * N);
    for (size_t i = 0; i < M * N; i++)
        for (size_t k = 0; k < terms; k++)
            c[i] += a(i / N, k) * b(k, i % N);
    return c;
}

const auto relu = [](auto x, auto y) {
    for (int i = 0; i < x.size(); i++)
        y[i] = x[i] < 0 ? 0 : x[i];
};

TEST(Views, AProductOfEitherLayoutIsOneStatement)
{
    const auto a = normals(M * K);
    const auto b = normals(K * N);
    for (const auto &right : {view(b, {K, N}), view(b.data(), {N, K}).transposed()}) {
        const auto left = view(a, {M, K});
        EXPECT_TRUE(tolcal::check_product(view(product(left, right, K), {M, N}), left, right));
        EXPECT_FALSE(tolcal::check_product(view(product(left, right, K - 1), {M, N}), left, right));
    }
}

TEST(Views, AProductTakesAlphaAndRefusesBeta)
{
    const auto a = normals(M * K);
    const auto b = normals(K * N);
    auto c = product(view(a, {M, K}), view(b, {K, N}), K);
    auto settings = Settings().alpha(3);
    const auto judge = [&] {
        return tolcal::check_product(view(c, {M, N}), view(a, {M, K}), view(b, {K, N}), settings);
    };
    EXPECT_FALSE(judge());
    for (float &value : c)
        value *= 3;
    EXPECT_TRUE(judge());
    settings.spec.beta = TOLCAL_SET(1);
    EXPECT_THROW(judge(), std::invalid_argument);
}

TEST(Kernels, AnIndexPastTheEndIsAFaultAndSoIsAddingToAnOutput)
{
    const auto overruns = [](auto x, auto y) {
        relu(x, y);
        y[y.size()] = y[0];
    };
    const auto adds = [](auto x, auto y) {
        for (int i = 0; i < x.size(); i++)
            y[i] += x[i];
    };
    const auto x = normals(M * N);
    EXPECT_EQ(tolcal::check_kernel(overruns, relu, x, output<float>({M, N}))->verdict,
              TOLCAL_WRONG);
    const auto text = tolcal::check_kernel(adds, adds, x, output<float>({M, N})).text();
    EXPECT_NE(text.find("Outputs start as NaN"), std::string::npos);
    EXPECT_EQ(text.find("equal_nan"), std::string::npos);
}

TEST(Views, TypesAndShapes)
{
    const std::array<Brain, 2> e{{{0x3f80}, {0x402e}}};
    const double exact[] = {1, std::exp(1.0)};
    EXPECT_TRUE(tolcal::check(e, exact, Settings().op(TOLCAL_EXP).dtype(TOLCAL_BF16)));
    EXPECT_EQ(view(std::vector<unsigned char>(3)).array().dtype, TOLCAL_U8);
    EXPECT_EQ(view(std::vector<long long>(3)).array().dtype, TOLCAL_I64);
    EXPECT_THROW(view(e, {3}), std::invalid_argument);
    EXPECT_EQ(tolcal::check(e, normals(3), Settings())->status, TOLCAL_INVALID);
}

TEST(Kernels, AGenericReferenceIsBothExactAndPlain)
{
    std::vector<size_t> sizes;
    const auto reference = [&](auto x, auto indices, auto y) {
        sizes.push_back(sizeof y[0] + sizeof indices[0]);
        for (int i = 0; i < y.size(); i++)
            y[i] = std::tanh(x[indices[i]]);
    };
    float gain = 1;
    const auto kernel = [&](tolcal::View<const float> x, tolcal::View<const int> indices, auto y) {
        for (int i = 0; i < y.size(); i++)
            y[i] = gain * (1 - 2 / (std::exp(2 * x[indices[i]]) + 1));
    };
    const auto x = normals(99);
    const std::vector<int> indices{5, 98, 0, 7, 33, 61, 12, 80};
    const auto judge = [&](const Settings &settings) {
        return tolcal::check_kernel(kernel, reference, x, indices, output<float>({8}, {2}),
                                    settings);
    };
    EXPECT_TRUE(judge({}));
    EXPECT_EQ(std::set<size_t>(sizes.begin(), sizes.end()), (std::set<size_t>{8, 16}));
    gain = 1.001F;
    EXPECT_EQ(judge({})->verdict, TOLCAL_WRONG);
    EXPECT_EQ(judge(Settings().approximation(0.002))->verdict, TOLCAL_APPROXIMATE);
}

TEST(Kernels, ThrowingRefusesInputs)
{
    const auto x = normals(M * N);
    const auto dense = [](tolcal::View<const float> given, tolcal::View<float> y) {
        if (given.stride(1) != 1)
            throw std::domain_error("strided");
        relu(given, y);
    };
    const auto report = tolcal::check_kernel(dense, relu, view(x, {M, N}), output<float>({M, N}),
                                             Settings().vary());
    EXPECT_TRUE(report);
    EXPECT_NE(report.text().find("refused"), std::string::npos);
    EXPECT_THROW(
        tolcal::check_kernel(dense, relu, view(x, {N, M}).transposed(), output<float>({M, N})),
        std::domain_error);
}

TEST(Failing, AKernel)
{
    const auto swallows_nan = [](auto x, auto y) {
        for (int i = 0; i < x.size(); i++)
            y[i] = std::fmax(x[i], 0.0F);
    };
    EXPECT_TRUE(tolcal::check_kernel(swallows_nan, relu, normals(K), output<float>({K}),
                                     Settings().vary()));
}
} // namespace
