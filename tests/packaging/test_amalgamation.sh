#!/bin/bash
# The library as two files.
. "$(dirname "$0")/../tap.sh"

two=$build/amalgamation

test_it_builds_without_a_warning() {
    cp "$two"/tolcal.[ch] "$root/examples/softmax.c" .
    for compiler in gcc clang; do
        command -v $compiler >/dev/null || skip "$compiler is not installed"
        $compiler -O2 -Wall -Wextra -Werror -I. softmax.c tolcal.c -lm -o softmax
        ./softmax
    done
    $CXX -std=c++17 -Wall -Wextra -Werror -fsyntax-only -x c++ "$two/tolcal.hpp"
}

# With fused multiply-adds wherever the compiler would like them.
test_the_unit_tests_pass_on_it() {
    fused=$(! grep -qw fma /proc/cpuinfo || echo -mfma)
    $CC -O2 $fused -ffp-contract=fast -DTOLCAL_ASSERT -c "$two/tolcal.c"
    for test in "$build"/obj/tests/unit/*.o; do
        $CC "$test" "$build"/obj/tests/support/*.o tolcal.o "$build"/{tested,tools}.a \
            -lcmocka -lgsl -lgslcblas -lcsv -fopenmp -ldl -lm -o unit
        (cd "$root" && "$OLDPWD/unit")
    done
}

test_fast_math_is_refused_by_name() {
    for flag in -ffast-math -Ofast -ffinite-math-only; do
        expect 1 'ffast-math.* would change verdicts' $CC $flag -fsyntax-only "$two/tolcal.c"
    done
    $CC -c "$two/tolcal.c"
    $CC -ffast-math -I"$two" "$root/examples/softmax.c" tolcal.o -lm -o flushing
    expect 1 'link the program without -ffast-math' ./flushing
}

run_tests
