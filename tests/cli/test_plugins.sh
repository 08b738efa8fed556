#!/bin/bash
# Plug-ins: the shipped ones for real, and broken ones.
. "$(dirname "$0")/../tap.sh"

plugin() { $CC -O2 -shared -fPIC -I"$root/src/include" "$@" -o plugin.so; }
serial=(--backend plugin.so --order serial --sizes 1,9,300,5000 --trials 2000)

test_the_minimal_plugin() {
    plugin "$root/examples/plugin_minimal.c"
    expect 0 'skipped op=sum dtype=f64.*no such kernel' tolcal measure "${serial[@]}" --dtype f32,f64 --into mine
    tolcal fit mine
    expect 0 'in 0 of the 4 cases' tolcal diff "$root/tables/portable" mine
}

test_broken_kernels_are_refused() {
    refused() {
        sed "$1" "$root/examples/plugin_minimal.c" >broken.c
        plugin broken.c
        expect 1 "$2" tolcal measure "${serial[@]}" --into refused
        expect 1 "sum in f32 is refused.*${3-$2}" tolcal fit refused
        expect 2 'refused its f32 sum' tolcal query --n 100 --profile refused
    }
    refused 's/j < p->n;/j < p->n \&\& j < 4096;/' 'does not sum exactly summable inputs exactly.*n=5000' 'adds 5000 ones up to 4096'
    refused 's/j < p->n;/j < (p->n > 9 ? p->n \& ~3 : p->n);/' 'adds 299 ones up to 296'
    refused 's/= sum;/= sum * 1.0000002F;/' 'exactly summable'
    refused 's/= sum;/= row == 77 ? 0.0F \/ 0.0F : sum;/' 'returned NaN: output 77'
    refused 's/row < p->rows/row < p->rows - 1/' 'left an output unwritten'
    refused 's/= sum;/= sum == (long)sum ? sum : 1.01F * sum;/' 'further off than rounding can explain'
    broken() {
        sed "$1" "$root/examples/plugin_minimal.c" >broken.c
        plugin broken.c
        expect 2 "$2" tolcal measure "${serial[@]}" --into mine
        [ ! -e mine/measurements.csv ]
    }
    broken 's/^    return NULL;/    return "the device is on fire";/' 'minimal: the device is on fire'
    broken 's/backend_v1/backend_v9/' 'does not export tolcal_backend_v1'
    expect 2 'no such file; choose from auto, cpu, cuda' tolcal measure --backend gpu --into mine
}

test_a_unit_that_slips_on_integers_is_told_from_a_broken_one() {
    cat >rdna3.c <<'C'
#include <tolcal_backend.h>
#include "tensor.h"
static const char *kernel(const tolcal_problem *p, int i)
{
    return p->op == TOLCAL_DOT && p->dtype == TOLCAL_F16 && p->form == TOLCAL_ROWS && !i ? "wmma" : NULL;
}
static const char *compute(const tolcal_problem *p)
{
    if (p->n % 2)
        return "it takes its terms in pairs";
    const tensor_product product = tensor_product_of(TOLCAL_RDNA3, TOLCAL_F16, TOLCAL_F32);
    for (int64_t row = 0; row < p->rows; row++) {
        double sums[LANES] = {0};
        for (int64_t k = 0; k < p->n - DROPPED; k += 2) {
            float a[2][LANES] = {{0}}, b[2][LANES] = {{0}};
            for (int i = 0; i < 2; i++) {
                a[i][0] = (float)load_number(format_of(p->dtype), p->a.data, row * p->a.row_stride + k + i);
                b[i][0] = (float)load_number(format_of(p->dtype), p->b.data, row * p->b.row_stride + k + i);
            }
            tensor_accumulate(&product, a, b, 2, sums);
        }
        ((float *)p->out)[row] = (float)sums[0];
    }
    return NULL;
}
const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {.name = "radeon", .kernel = kernel, .compute = compute};
    return &backend;
}
C
    model=(rdna3.c -I"$root/src" -I"$root/src/include" -I"$root/kernels" "$root"/src/core/{words,ops,tensor_core}.c -lm)
    dots=(--backend plugin.so --op dot --dtype f16 --sizes 8,64 --trials 200 --into mine)
    plugin "${model[@]}" -DDROPPED=0
    tolcal measure "${dots[@]}" --unit rdna3,tensor
    expect 1 'exactly summable' tolcal measure "${dots[@]}" --unit fma
    plugin "${model[@]}" -DDROPPED=2
    expect 1 'exactly summable' tolcal measure "${dots[@]}" --unit rdna3
}

test_a_plugin_that_ends_the_program_leaves_its_case_and_a_failure() {
    ends() {
        sed "s/^#include.*/&\n#include <stdlib.h>/; s/^    return NULL;/    if (p->n == 300) $1;\n&/" "$root/examples/plugin_minimal.c" >ending.c
        plugin ending.c
        ASAN_OPTIONS=handle_segv=0 expect 2 "back end minimal $2 while computing op=sum dtype=f32 .* n=300" tolcal measure "${serial[@]}" --into mine
        [ ! -e mine/measurements.csv ]
    }
    ends 'exit(0)' exited
    ends 'quick_exit(0)' exited
    ends 'abort()' aborted
    ends 'for (;;) *(volatile char *)__builtin_alloca(1024) = 0' crashed
    ends '*(volatile int *)8 = 0' crashed
}

test_a_rebuilt_plugin_does_not_resume_the_old_ones_run() {
    sed 's/^    return NULL;/    return p->n == 5000 \&\& *a != (int)*a ? "stop" : NULL;/' "$root/examples/plugin_minimal.c" >first.c
    plugin first.c
    expect 2 stop tolcal measure "${serial[@]}" --into mine
    plugin "$root/examples/plugin_minimal.c"
    expect 0 'starting afresh, since mine/checkpoint.* another .* build' tolcal measure "${serial[@]}" --into mine
    lacks resuming
}

test_a_plugin_is_filed_and_verified_under_the_order_that_it_has() {
    sed 's/TOLCAL_SERIAL/TOLCAL_TREE/' "$root/examples/plugin_minimal.c" >boastful.c
    plugin boastful.c
    printf 'mode,op,dtype,order,data,sizes,trials\nshort,sum,f32,tree,randn uniform exp3 square,1..32,2^14\n' >plan.csv
    expect 0 'declared tree, but its order is serial' tolcal calibrate --backend ./plugin.so --plan plan.csv
    lacks ',tree,' tables/local/curves.csv
    tolcal query --n 100000 --profile tables/local --json >out
    holds '.order == "serial" and .borrowed == false'
    expect 0 '[1-9][0-9]* kept their promise, 0 broke it' tolcal verify tables/local --backend ./plugin.so --quick --seed 1
}

test_a_plugin_may_have_ops_over_rows() {
    printf 'mode,op,dtype,sizes,trials,terms\nshort,softmax rmsnorm layernorm,f32,8..1024 23..368,2^13,2^19\n' >plan.csv
    plugin "$root/examples/plugin_rows.c" -lm
    expect 0 '^rmsnorm +f32' tolcal calibrate --backend ./plugin.so --plan plan.csv
    expect 0 'rows of randn with no weight and an eps of 1e-06' tolcal query --op rms_norm --n 500 --profile tables/local
    expect 0 '3 kept their promise, 0 broke it' tolcal verify tables/local --backend ./plugin.so --quick --seed 1

    sed 's/squares \/ (float)n/squares \/ (float)(centre != 0 ? n - 1 : n)/' "$root/examples/plugin_rows.c" >unbiased.c
    plugin unbiased.c -lm
    expect 1 'layernorm in f32 is refused' tolcal calibrate --backend ./plugin.so --plan plan.csv --name unbiased
    expect 1 'refused +op=layernorm.*NEEDS MORE ROOM' tolcal diff tables/local tables/unbiased
    tolcal query --op softmax --n 500 --profile tables/unbiased
}

test_a_plugin_is_never_filed_under_a_gpus_name() {
    cat >any.c <<'C'
#include <tolcal_backend.h>
static const char *kernel(const tolcal_problem *p, int i) { return i == 0 ? "loop" : NULL; }
static const char *compute(const tolcal_problem *p)
{
    const float *a = p->a.data, *b = p->b.data;
    for (int64_t row = 0; row < p->rows; row++) {
        float sum = 0;
        for (int64_t j = row * p->n; j < (row + 1) * p->n; j++)
            sum += a[j] * b[j];
        ((float *)p->out)[row] = sum;
    }
    return NULL;
}
const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {"any", kernel, compute};
    return &backend;
}
C
    plugin any.c
    tolcal measure --backend plugin.so --op dot --dtype tf32 --unit a100,h100 --sizes 16,64 --trials 2000 --into mine
    tolcal fit mine
    cat mine/*.csv >out
    lacks ',(a100|h100),'
    grep -q ',tf32,f32,serial,tensor,atol,measured,' mine/curves.csv
}

needs_its_own_libraries() { [ -z "$SANITIZERS" ] || skip "under AddressSanitizer a plug-in gets GSL's CBLAS"; }

# GSL's function of this name would add up magnitudes.
test_a_plugin_gets_its_own_blas() {
    needs_its_own_libraries
    echo 'float cblas_sasum(int n, const float *x, int step) { return *x; }' >blas.c
    $CC -shared -fPIC blas.c -o libblas.so
    sed 's/^#include.*/&\nfloat cblas_sasum(int, const float *, int);/; s/+= \(a\[.*\]\);/+= cblas_sasum(1, \&\1, 1);/' \
        "$root/examples/plugin_minimal.c" >mine.c
    [ "$(grep -c cblas_sasum mine.c)" = 2 ]
    plugin mine.c "$PWD/libblas.so"
    tolcal measure "${serial[@]}" --into mine
}

calibrate_with() {
    expect 0 '^dot +f32' tolcal calibrate --backend ./plugin.so --plan "$root/examples/plugin_$1.csv" --name "$1"
    grep -q ",$1," "tables/$1/curves.csv"
    expect 0 ' 0 broke it' tolcal verify "$1" --backend ./plugin.so --quick --seed 1
    expect 0 'in 0 of' tolcal diff "$root/tables/portable" "tables/$1"
}

test_openblas() {
    pkg-config --exists openblas || skip 'OpenBLAS is not installed'
    needs_its_own_libraries
    plugin "$root/examples/plugin_openblas.c" $(pkg-config --cflags --libs openblas)
    calibrate_with openblas
    for kernel in sum dot gemm; do grep -q ",fma,$kernel," tables/openblas/measurements.csv; done
}

test_opencl() {
    export POCL_CACHE_DIR=$PWD/cache ASAN_OPTIONS=detect_leaks=0 # the driver keeps what it allocates
    echo '#include <CL/cl.h>' | $CC -E -x c - >/dev/null || skip "OpenCL's headers are not installed"
    plugin "$root/examples/plugin_opencl.c" -lOpenCL
    tolcal devices --backend ./plugin.so || skip 'no OpenCL device, such as PoCL, is installed'
    calibrate_with opencl
}

run_tests
