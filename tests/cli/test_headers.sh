#!/bin/bash
# Generated headers, and the profiles behind them.
. "$(dirname "$0")/../tap.sh"

strict=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)

test_gen_is_not_stale() {
    for curves in "$root"/tables/*/curves.csv; do
        name=$(basename "$(dirname "$curves")")
        (cd "$root" && "$build/tolcal-emit" "$(dirname "$curves")" -o "$build/gen/tolcal_$name.h")
        cmp "$build/gen/tolcal_$name.h" "$root/gen/tolcal_$name.h" || die 'run `make gen`'
    done
}

# To three digits: another libm may round the last ones differently.
test_the_portable_curves_are_the_fit_of_its_measurements() {
    mkdir portable
    cp "$root/tables/portable/measurements.csv" portable/
    expect 0 'misfit' tolcal fit "$PWD/portable"
    tolcal emit "$PWD/portable" --format json >new
    tolcal emit "$root/tables/portable" --format json >old
    jq -s '[.[] | [.tables[].rows[] | .atol, .rtol]] | transpose' new old >out
    holds 'length > 1000 and all(.[0] <= 1.001 * .[1] and .[1] <= 1.001 * .[0])'
}

two_profiles() {
    cp "$root/gen/tolcal_portable.h" .
    tolcal emit "$root/tables/portable" --prefix mine -o mine.h
    tolcal emit "$root/tables/portable" --prefix mine_limits -o longer.h
    { echo '#include "mine.h"'; echo '#include "longer.h"'; echo '#include "mine.h"'; cat "$root/examples/header-only/lookup.c"; } >both.c
}

test_two_headers_compile_alone_as_c99_and_cxx11() {
    two_profiles
    $CC -std=c99 "${strict[@]}" both.c -o c
    expect 0 'up to n = 4096' ./c
    $CXX -std=c++11 "${strict[@]}" -x c++ both.c -o cxx
    expect 0 'up to n = 4096' ./cxx
}

test_and_as_cuda() {
    [ -n "$NVCC" ] || skip 'nvcc is not installed'
    two_profiles
    $NVCC -Werror all-warnings -x cu both.c -o cuda
    expect 0 'up to n = 4096' ./cuda
}

test_fast_math_does_not_let_a_nan_pass() {
    cat >main.c <<'C'
#include "tolcal_portable.h"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    const struct tolcal_limit limit = tolcal_portable_limit("sum", "f32", "tree", 64, 1, 0);
    for (int i = 1; i < argc; i += 2)
        printf("%d", tolcal_within(limit, atof(argv[i]), atof(argv[i + 1])));
}
C
    for flags in -O0 '-O3 -ffast-math' '-O2 -ffinite-math-only'; do
        $CC $flags -I"$root/gen" main.c -o main
        expect 0 '^111000000$' ./main 1 1 inf inf -inf -inf nan 1 1 nan nan nan inf -inf 1 inf 1 2
    done
}

test_a_project_can_bring_its_own_profile() {
    tolcal measure --backend cpu --sizes 16,256,4096 --trials 4000 --into own
    tolcal fit own
    tolcal emit own -o own.h
    cat >main.c <<'C'
#include "own.h"
#include <tolcal.h>
int main(void)
{
    tolcal_spec spec = {.n = 256, .profile = &tolcal_own_profile};
    tolcal_tolerance mine, other;
    tolcal_query(&spec, &mine);
    spec.op = TOLCAL_DOT;
    tolcal_query(&spec, &other);
    printf("%s %s %.5g %.5g\n", mine.profile, other.profile, mine.atol,
           tolcal_own_lookup("sum", "f32", "parallel", 256)->atol);
    return 0;
}
C
    $CC -std=c11 "${strict[@]}" $SANITIZERS -I"$root/src/include" main.c "$build/libtolcal.a" -lm -o main
    expect 0 '^own portable ' ./main
    [ "$(cut -d' ' -f3 out)" = "$(cut -d' ' -f4 out)" ]
    expect 0 "portable's stand in" tolcal query --n 256 --profile own
}

test_a_partial_profiles_header_falls_back_as_the_library_does() {
    tolcal measure --backend cpu --op dot --dtype f16 --order serial --sizes 16,256 --trials 4000 --into part
    tolcal fit part
    tolcal emit part -o part.h
    cat >main.c <<'C'
#include "part.h"
#include "tolcal_kept.h"
#include <tolcal.h>
int main(void)
{
    const tolcal_spec spec = {TOLCAL_DOT, TOLCAL_F16, .n = 4096, .profile = &tolcal_part_profile};
    const struct tolcal_limit limit = tolcal_part_limit("dot", "f16", "serial", 4096, 1, 0);
    const double row = tolcal_part_lookup("dot", "f16", "serial", 4096)->atol;
    tolcal_tolerance t;
    tolcal_query(&spec, &t);
    return !(limit.atol >= t.atol && limit.atol < 1.02 * t.atol && row > 0.9999 * t.atol &&
             row < 1.0001 * t.atol && limit.basis != TOLCAL_BASIS_WORST_CASE);
}
C
    $CC -std=c11 $SANITIZERS -I"$root/src/include" -I"$root/tests/frozen/1.0" main.c "$build/libtolcal.a" -lm -o main
    ./main
}

test_a_kernel_checks_outputs_where_they_lie() {
    expect 0 '^0 of 4096 right outputs fail, and 3 of 3 wrong ones' "$build/tests/standin-device-check"
    [ -z "$NVCC" ] || [ -x "$build/examples/device-check" ]
}

test_a_cuda_kernel_is_judged_from_cpp() {
    expect 0 '^With another, wrong' "$build/tests/standin-device-kernel"
    grep -q '^With the right epsilon, right' out
}

test_the_block_scaled_example() {
    expect 0 '^NVFP4: the kernel passes, and one with a stale scale fails' "$build/examples/block_scaled"
}

test_nvfusers_format_fills_its_arrays_for_any_profile() {
    tolcal emit "$root/tables/portable" --format nvfuser -o table.h
    tolcal emit "$root/tests/frozen/1.2/kept" --format nvfuser -o serial.h
    grep -q 'In the order serial' serial.h
    echo '#include "table.h"
#include "table.h"
#include "serial.h"
int main(void) { return tolcal_portable_sum_tolerances_float[19][0] != 2097152 ||
                    tolcal_portable_sum_tolerances_half[0][0] != 4 ||
                    tolcal_kept_sum_tolerances_float[9][1] < 2 * tolcal_portable_sum_tolerances_float[9][1]; }' >main.c
    $CC -std=c99 -Wall -Wpedantic -Werror main.c -o main
    ./main
    echo 'std::array<std::array<double, 2>, 20> theirs = tolcal_kept_sum_tolerances_half;' | cat main.c - >main.cpp
    $CXX -std=c++11 -Wall -Wpedantic -Werror main.cpp -o main
    ./main
}

test_a_header_keeps_only_what_is_asked_for() {
    tolcal emit "$root/tables/portable" --op matmul,mean --dtype half --prefix small -o small.h
    [ "$(wc -c <small.h)" -lt $(($(wc -c <"$root/gen/tolcal_portable.h") / 3)) ]
    cat >main.c <<'C'
#include <tolcal.h>
#include "small.h"
#include "tolcal_portable.h"
int main(void)
{
    const struct tolcal_key key = {.op = "mean", .dtype = "f16", .n = 999}, other = {.n = 999};
    tolcal_tolerance small, whole;
    tolcal_query(&(tolcal_spec){TOLCAL_DOT, TOLCAL_F16, .n = 99, .profile = &small_profile}, &small);
    tolcal_query(&(tolcal_spec){TOLCAL_DOT, TOLCAL_F16, .n = 99, .profile = &tolcal_portable_profile}, &whole);
    return small_find(&key).atol != tolcal_portable_find(&key).atol || small_find(&other).basis ||
           small.atol != whole.atol || small.notes != whole.notes;
}
C
    $CC -std=c11 $SANITIZERS -I"$root/src/include" -I"$root/gen" main.c "$build/libtolcal.a" -lm -o main
    ./main
    expect 2 'has no table for softmax' tolcal emit "$root/tables/portable" --op softmax,sum
}

test_odd_names_stay_text() {
    name='=a*\ "b" <i>??'
    mkdir "$name"
    for file in curves measurements; do
        grep -e ^format -e ,sum,f32,f32,tree, "$root/tables/portable/$file.csv" |
            sed 's|,[a-z0-9_]* CPU,|,"@x */ ""<script>"" \\ /* ??/",|' >"$name/$file.csv"
    done
    tolcal emit "$name" -o odd.h
    $CC -std=c99 "${strict[@]}" -Wno-unused-const-variable -Wno-unused-function -fsyntax-only -x c odd.h
    tolcal emit "$name" --format json >out
    holds '.origin | contains("\"<script>\" \\")'
    tolcal query --profile "$name" --n 8 --order tree --json >out
    holds '.profile | endswith("<i>??")'
    tolcal report "$name" -o page.html
    lacks '<script>|<i>' page.html
    tolcal merge --envelope "$name" --into copy
    lacks ',"?[=@]' copy/curves.csv
    expect 2 'must be up to 64 letters' tolcal calibrate --name ../up
    expect 2 'not a C identifier' tolcal emit "$name" --prefix 'a b'
}

test_the_report_is_one_self_contained_page() {
    tolcal report "$root/tables/portable" -o page.html
    for part in 'back end cpu' 'nvFuser' 'Tails' 'Residuals' 'prefers-color-scheme'; do grep -q "$part" page.html; done
    lacks 'src=|href=|url\(|[^a-z](nan|inf)[^a-z]' page.html
    tolcal report "$root/tables/portable" --plot sum,f32,tree,atol -o plot.svg
    cmp plot.svg "$root/docs/sum-error.svg" || die 'docs/sum-error.svg is stale; see docs/code.md'
}

run_tests
