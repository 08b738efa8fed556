#!/bin/bash
# Products of 512 terms that real GPUs printed, against the models and the tolerances.
. "$(dirname "$0")/../tap.sh"

# usage: unpack NAME. Leaves a.npy (6 x 512), b.npy (512 x 6) and y.npy (f16).
unpack() {
    local file=${TOLCAL_DATA:-$shared}/printed-outputs/$1.npz
    [[ $file = /* ]] || file=$root/$file
    [ -e "$file" ] || skip "there is no $file; TOLCAL_DATA names the folder"
    command -v python3 >/dev/null || skip 'python3, which unzips the files, is not installed'
    python3 -m zipfile -e "$file" .
}

test_the_models_chain_their_blocks_as_the_gpus_did() {
    unpack a100_f16
    cat >equal.c <<'C'
#include "backend/backend.h"
#include "io/arrays/source.h"
/* usage: equal UNIT TYPE. Counts the outputs that the model gives, once rounded to f16. */
static const void *values(const char *path)
{
    file_view file;
    tolcal_array array;
    bool swapped;
    if (!map_file(path, &file) || !read_npy(&file, &(array_hints){0}, &array, &swapped))
        exit(2);
    return array.data;
}
int main(int argc, char **argv)
{
    const tolcal_dtype dtype = tolcal_word_find(&tolcal_dtypes, argv[2]);
    const void *given[] = {values("a.npy"), values("b.npy")}, *y = values("y.npy");
    static uint16_t stored[2][6 * 512];
    float out[36];
    for (int i = 0; i < 2 * 6 * 512; i++)
        store_number(format_of(dtype), stored[i % 2], i / 2, load_number(format_of(TOLCAL_F32), given[i % 2], i / 2));
    const tolcal_problem p = {TOLCAL_DOT, dtype, dtype, TOLCAL_F32, TOLCAL_SERIAL, tolcal_word_find(&tolcal_units, argv[1]),
        TOLCAL_DENSE, TOLCAL_F32, "model", 1, 6, 6, 512, 1, {stored[0], 0, 512, 1}, {stored[1], 0, 6, 1}, .alpha = 1, .out = out};
    cpu_backend.compute(&p);
    int equal = 0;
    for (int i = 0; i < 36; i++)
        equal += round_to(format_of(TOLCAL_F16), out[i]) == load_number(format_of(TOLCAL_F16), y, i);
    printf("%d\n", equal);
}
C
    $CC $SANITIZERS -I"$root/src" -I"$root/src/include" equal.c "$build/tools.a" "$build/libtolcal.a" -lcsv -fopenmp -lm -o equal
    for claim in 'a100_f16 a100 f16' 'h100_f16 h100 f16' 'w7900_f16 rdna3 f16' 'h100_e5m2 h100 e5m2'; do
        unpack "${claim%% *}"
        expect 0 '^36$' ./equal ${claim#* }
    done
    # Only fp8 errs by enough to show through the rounding to f16, and so to tell the models apart.
    for other in ada b200 fma; do [ "$(./equal $other e5m2)" -lt 36 ]; done
}

test_what_the_gpus_printed_is_within_their_tolerances() {
    unpack a100_f16
    cat >check.c <<'C'
#include "io/arrays/source.h"
/* usage: check UNIT TYPE. Exits as the strict check of y.npy against the exact product ends. */
static tolcal_array load(const char *path)
{
    file_view file;
    tolcal_array array;
    bool swapped;
    if (!map_file(path, &file) || !read_npy(&file, &(array_hints){0}, &array, &swapped))
        exit(2);
    return array;
}
int main(int argc, char **argv)
{
    const tolcal_array a = load("a.npy"), b = load("b.npy"), y = load("y.npy");
    const number_format *const f32 = format_of(TOLCAL_F32);
    double exact[36] = {0};
    for (int i = 0; i < 36; i++)
        for (int k = 0; k < 512; k++)
            exact[i] += load_number(f32, a.data, i / 6 * 512 + k) * load_number(f32, b.data, k * 6 + i % 6);
    const tolcal_array expected = tolcal_matrix(exact, TOLCAL_F64, 6, 6);
    const tolcal_spec spec = {TOLCAL_DOT, tolcal_word_find(&tolcal_dtypes, argv[2]), .out = TOLCAL_F16, .n = 512, .scale = 1,
        .unit = tolcal_word_find(&tolcal_units, argv[1]), .profile = tolcal_find_profile("portable")};
    return tolcal_check(&spec, &y, &expected, &(tolcal_options){.strict = true}, NULL);
}
C
    $CC $SANITIZERS -I"$root/src" -I"$root/src/include" check.c "$build/tools.a" "$build/libtolcal.a" -lcsv -fopenmp -lm -o check
    for claim in 'a100_f16 a100 f16' 'h100_f16 h100 f16' 'w7900_f16 rdna3 f16' 'h100_e5m2 h100 e5m2'; do
        unpack "${claim%% *}"
        expect 0 '' ./check ${claim#* }
    done
    expect 1 '' ./check fma e5m2
}

run_tests
