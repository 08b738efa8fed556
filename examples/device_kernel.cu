// Judging a CUDA kernel. tolcal's views are of host memory, so the lambda copies them to the device
// and back.
//
//     nvcc -std=c++17 device_kernel.cu $(pkg-config --cflags --libs tolcal)
#include <cuda_runtime.h>

#include <cmath>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include <tolcal.hpp>

constexpr int ROWS = 128, WIDTH = 200;

__global__ void normalise_rows(const float *x, float *y, int width, float epsilon)
{
    const int start = static_cast<int>(threadIdx.x) * width;
    float squares = 0;
    for (int i = 0; i < width; i++)
        squares += x[start + i] * x[start + i];
    for (int i = 0; i < width; i++)
        y[start + i] = x[start + i] / sqrtf(squares / static_cast<float>(width) + epsilon);
}

static void require(cudaError_t status)
{
    if (status != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(status));
}

static size_t bytes_of(const tolcal::View<const float> &x)
{
    return sizeof(float) * static_cast<size_t>(x.size());
}

// An output is copied too: it is full of NaN, which shows any element that the kernel misses.
static std::shared_ptr<float> on_device(const tolcal::View<const float> &x)
{
    if (x.stride(1) != 1 || x.stride(0) != x.extent(1))
        throw std::invalid_argument("the kernel takes only contiguous rows");
    void *memory = nullptr;
    require(cudaMalloc(&memory, bytes_of(x)));
    std::shared_ptr<float> copy(static_cast<float *>(memory), cudaFree);
    require(cudaMemcpy(memory, x.data(), bytes_of(x), cudaMemcpyHostToDevice));
    return copy;
}

static tolcal::KernelReport judge(const std::vector<float> &values, float epsilon)
{
    const auto kernel = [epsilon](tolcal::View<const float> x, tolcal::View<float> y) {
        const auto from = on_device(x);
        const auto to = on_device(tolcal::view(y));
        cudaLaunchConfig_t launch = {};
        launch.gridDim = dim3(1);
        launch.blockDim = dim3(ROWS);
        require(cudaLaunchKernelEx(&launch, normalise_rows, from.get(), to.get(), WIDTH, epsilon));
        require(cudaMemcpy(y.data(), to.get(), bytes_of(x), cudaMemcpyDeviceToHost));
    };
    const auto reference = [](auto x, auto y) {
        using T = typename decltype(y)::value_type;
        for (int row = 0; row < ROWS; row++) {
            T squares = 0;
            for (int i = 0; i < WIDTH; i++)
                squares += x(row, i) * x(row, i);
            for (int i = 0; i < WIDTH; i++)
                y(row, i) = x(row, i) / std::sqrt(squares / WIDTH + T(1e-6));
        }
    };
    return tolcal::check_kernel(kernel, reference, tolcal::view(values, {ROWS, WIDTH}),
                                tolcal::output<float>({ROWS, WIDTH}));
}

int main()
try {
    std::mt19937 bits(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(size_t{ROWS} * WIDTH);
    for (float &value : values)
        value = normal(bits);
    const auto good = judge(values, 1e-6F);
    const auto bad = judge(values, 1e-5F);
    std::cout << "With the right epsilon, " << good << "With another, " << bad;
    return !good || bad;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
