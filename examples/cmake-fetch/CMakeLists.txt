# Builds the library from source, which needs no GSL, libcsv or CUDA:
#     cmake -S . -B build -DTOLCAL_URL=file:///path/to/tolcal
cmake_minimum_required(VERSION 3.16)
project(uses_tolcal C CXX)

set(TOLCAL_TAG main CACHE STRING "The commit or branch of tolcal to build")
include(FetchContent)
FetchContent_Declare(tolcal GIT_REPOSITORY ${TOLCAL_URL} GIT_TAG ${TOLCAL_TAG})
FetchContent_MakeAvailable(tolcal)
find_package(GTest REQUIRED)

add_executable(sum_test sum_test.cpp)
target_compile_features(sum_test PRIVATE cxx_std_17)
target_link_libraries(sum_test PRIVATE tolcal::tolcal GTest::gtest_main)
