#!/bin/bash
# tolcal.hpp, from an installation, under the two common test frameworks and strict warnings.
. "$(dirname "$0")/../tap.sh"

prefix=$build/stage/opt/t
strict=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -I"$prefix/include")

has() { echo "#include <$1>" | $CXX -E -x c++ - >/dev/null 2>&1 || skip "$1 is not installed"; }

test_googletest_prints_the_report_as_its_own_message() {
    has gtest/gtest.h
    for compiler in 'g++ -std=c++17' 'clang++ -std=c++20'; do
        command -v "${compiler% *}" >/dev/null || skip "${compiler% *} is not installed"
        $compiler "${strict[@]}" -fsanitize=address,undefined "$root/tests/cpp/header_test.cpp" \
            "$prefix/lib/libtolcal.a" -lgtest -lgtest_main -pthread -o test
        expect 1 'PASSED.* 6 tests' ./test --gtest_output=xml:report.xml
        grep -q 'FAILED.* 1 test,' out
        grep -q 'failure message=.*special: a NaN in input 0: wrong' report.xml
    done
}

test_catch2_does_too() {
    has catch2/catch.hpp
    cat >test.cpp <<'END'
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#include <tolcal.hpp>
TEST_CASE("sums")
{
    const std::vector<float> x{1, 2, 3}, right{6}, wrong{5};
    CHECK(tolcal::check_sum(right, x));
    CHECK(tolcal::check_sum(wrong, x));
}
END
    $CXX -std=c++17 "${strict[@]}" test.cpp "$prefix/lib/libtolcal.a" -o test
    expect 1 '1 passed . 1 failed' ./test
    grep -q 'FAILED.*1 of 1' out
}

run_tests
