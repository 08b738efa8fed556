#!/bin/bash
# An installed tolcal, as other projects use it: each example is built outside the checkout.
. "$(dirname "$0")/../tap.sh"

# `make check-packaging` has installed it with DESTDIR=build/stage PREFIX=/opt/t.
install_here() {
    cp -a "$build/stage/opt" .
    prefix=$PWD/opt/t
    export PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$prefix/lib
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$PWD
    unset -f tolcal
    cp -r "$root/examples" .
}

needs() { command -v "$1" >/dev/null || skip "$1 is not installed"; }

test_uninstall_removes_all_that_install_put_there() {
    install_here
    [ -s "$prefix/share/man/man1/tolcal.1" ]
    bash -n "$prefix/share/bash-completion/completions/tolcal"
    make -C "$root" uninstall DESTDIR="$PWD" PREFIX=/opt/t
    find opt ! -type d >out
    lacks .
}

test_the_library_needs_only_libc_and_exports_only_its_own_names() {
    install_here
    expect 0 'soname: \[libtolcal.so.1.3\]' readelf -d "$prefix/lib/libtolcal.so"
    [ "$(sed -n 's/.*NEEDED.*\[\(lib[a-z]*\).*/\1/p' out | sort | xargs)" = 'libc libm' ]
    nm -D --defined-only -j "$prefix/lib/libtolcal.so" | sort >exported
    tr '\n' ' ' <"$prefix/include/tolcal.h" | grep -oP 'TOLCAL_API [a-z][^(#]*?\Ktolcal_\w+(?=\()' | sort | diff - exported
    nm -g --defined-only -j "$prefix/lib/libtolcal.a" | { ! grep -v -e '^tolcal_' -e ':$' -e '^$'; }
    # It never prints or exits.
    nm -D --undefined-only -j "$prefix/lib/libtolcal.so" >out
    lacks '^(std(out|err)|f?puts|f?printf|_?exit|abort|__assert_fail)@'
}

test_the_framework_back_ends_work_from_an_installed_command_and_package() {
    python3 -c 'import numpy, pip' || skip "Python's numpy or pip is not installed"
    install_here
    python3 -m pip install -q --no-deps --no-cache-dir --target site "$root"
    export PYTHONPATH=$PWD/site PYTHON=python3
    echo 'def sum(a): return a.sum(-1)' >mine.py
    printf 'mode,op,dtype,data,sizes,trials\nshort,sum,f32,randn uniform exp3,4..1024,4096\n' >plan.csv
    expect 0 '^sum +f32' tolcal calibrate --backend python:mine.py --plan plan.csv --name mine
    python3 -c 'import tolcal; assert "/site/" in tolcal.__file__ and tolcal.tolerance(n=99, profile="tables/mine").profile == "mine"'
    for framework in torch jax; do
        python3 -c "import $framework" || skip "$framework is not installed"
        tolcal probe --backend $framework:cpu --op sum --json >out
        holds '.accumulator_bits == 24'
    done
}

test_reports_ignore_the_callers_locale() {
    localedef -i de_DE -f UTF-8 ./de || skip 'the locales package is not installed'
    install_here
    cat >german.c <<'END'
#include <locale.h>
#include <tolcal.h>
int main(void)
{
    const tolcal_array x = tolcal_vector((float[]){1.5F}, TOLCAL_F32, 1);
    const tolcal_array y = tolcal_vector((double[]){1.1}, TOLCAL_F64, 1);
    tolcal_report *report;
    setlocale(LC_ALL, "");
    tolcal_check(&(tolcal_spec){.n = 2}, &x, &y, NULL, &report);
    printf("%s\n%s%.1f\n", report->json, report->text, 0.5);
}
END
    $CC german.c $(pkg-config --cflags --libs tolcal) -o german
    LC_ALL=C ./german >plain
    LOCPATH=$PWD LC_ALL=de ./german >out
    [ "$(tail -n 1 out)" = 0,5 ]
    diff <(sed '$d' plain) <(sed '$d' out)
}

test_pkg_config() {
    needs pkg-config
    install_here
    make -C examples/pkg-config
    expect 0 'The correct sum passes' examples/pkg-config/sum
}

test_cmake_find_package() {
    needs cmake
    install_here
    cmake -S examples/cmake-package -B b -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build b
    expect 0 'The correct sum passes' b/sum
}

test_cmake_fetch_content_with_googletest() {
    needs cmake
    echo '#include <gtest/gtest.h>' | $CXX -E -x c++ - >/dev/null || skip 'GoogleTest is not installed'
    commit=$(git -C "$root" rev-parse HEAD) || skip 'this is not a git checkout'
    git clone -q --bare "$root" tolcal.git
    cp -r "$root/examples/cmake-fetch" .
    cmake -S cmake-fetch -B b -DTOLCAL_URL="file://$PWD/tolcal.git" -DTOLCAL_TAG="$commit"
    cmake --build b -j2
    expect 0 'PASSED.* 1 test' b/sum_test
    ldd b/sum_test >out
    lacks 'gsl|csv|cuda|omp'
}

test_pytest() {
    python3 -c 'import numpy, pytest' || skip 'NumPy or pytest is not installed'
    install_here
    tolcal emit portable --format json -o examples/pytest/tolerances.json
    expect 0 '6 passed' python3 -m pytest examples/pytest
}

test_the_installed_command_calibrates_from_any_folder() {
    install_here
    tolcal devices >out
    [ -z "$NVCC" ] || lacks 'built without CUDA'
    expect 0 '^op=sum dtype=f32' tolcal calibrate --backend cpu --dry-run
    grep -e ^mode -e '^short,sum,f32 f16' "$prefix/share/tolcal/plan.csv" >plan.csv
    tolcal calibrate --backend cpu --plan plan.csv --name mine
    [ -s gen/tolcal_mine.h ]
    expect 0 'in 0 of' tolcal diff portable mine
}

# Whether that text is the file's, in which "..." stands for any text.
require_shown() {
    local pattern
    pattern=$(sed 's/[][*?\\(]/\\&/g; s/ *\.\.\. */*/g' "$2")
    pattern=${pattern//$'\n*\n'/*}
    [[ $1 == $pattern ]] || die "$(diff "$2" <(echo "$1"))"
}

# In the manual, a ```c or ```cpp block with a main() must build and succeed, and then is ./a.out. A
# ```python block must succeed, and print any ```output block that follows. A ```console block must
# give the output shown.
test_the_manuals_examples() {
    python3 -c 'import numpy, torch, triton' || skip 'NumPy, PyTorch or Triton is not installed'
    install_here
    export PYTHONPATH=$build/python PYTEST_ADDOPTS='-p no:tolcal -p tolcal._pytest'
    awk '/^```/ { file = /^```(c|cpp|console|python|output)$/ ? sprintf("block%03d.%s", ++count, substr($0, 4)) : ""; next }
         file { print >file }' "$root/README.md" "$root"/docs/*.md
    [ "$(cat block*.console | grep -c '^\$ ')" -gt 5 ]
    for block in block*; do
        if [[ $block == *.console ]]; then
            require_shown "$(sed -n 's/^\$ //p' "$block" | while read -r line; do
                echo "\$ $line"
                eval "$line" 2>&1 </dev/null || true
            done)" "$block"
        elif [[ $block == *.output ]]; then
            require_shown "$printed" "$block"
        elif [[ $block == *.python ]]; then
            printed=$(cp "$block" example.py && python3 example.py | sed "s|^$PWD/||")
        elif grep -q 'int main' "$block"; then
            compiler=$([[ $block == *.c ]] && echo "$CC" || echo "$CXX -std=c++17")
            $compiler -Wall -Werror "$block" $(pkg-config --cflags --libs tolcal) -lm
            ./a.out
        fi
    done
}

run_tests
