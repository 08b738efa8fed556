#!/bin/bash
# Devices of known, unusual arithmetic: probing them, calibrating them, and answering for them.
. "$(dirname "$0")/../tap.sh"

# usage: device SETTINGS
device() { $CC -O2 -ffp-contract=off -shared -fPIC -I"$root/src/include" -DSETTINGS="$1" "$root/tests/cli/unusual_device.c" -o device.so -lm; }

# usage: plan OPS [UNIT [ORDER]]
plan() {
    printf 'mode,op,dtype,unit,order,data,sizes,trials,terms\nshort,%s,f32,%s,%s,%s\n' \
        "$1" "${2-}" "${3-serial}" 'randn uniform square exp3,1..1024 3..48,2^12,2^16' >plan.csv
}

calibrate() { tolcal calibrate --backend ./device.so --plan plan.csv --name "${1-odd}"; }
verifies() { expect 0 '[1-9][0-9]* kept their promise, 0 broke it' tolcal verify odd --backend ./device.so --quick --seed 1 "$@"; }
answer() { tolcal query --json "$@" | jq "$field"; }

test_the_probe_finds_what_a_device_was_built_to_do() {
    finds() {
        device "$1"
        tolcal probe --backend ./device.so --op "${3-dot}" --json >out
        holds "({input_bits: 24, accumulator_bits: 24, partial_bits: 0, rounding: \"nearest\", order: \"serial\",
                 flushes: false, repeats: true, unit: null} + {$2}) as \$wanted | . + \$wanted == ."
    }
    finds '.lanes = 1' 'unit: "fma"'
    finds '.factor_bits = 8' 'input_bits: 8, input_rounding: "nearest", term_bits: 7'
    finds '.factor_bits = 11, .factor_rounding = ZERO, .rounding = ZERO' 'input_bits: 11, input_rounding: "zero", term_bits: 9, rounding: "zero"'
    finds '.splits = true' 'input_bits: 17, term_bits: 14'
    finds '.sum_bits = 20, .rounding = UP, .lanes = 32' 'input_bits: 20, accumulator_bits: 20, rounding: "up", order: "parallel"' sum
    finds '.rounding = DOWN, .lanes = 256, .flushes = true' 'rounding: "down", order: "tree", flushes: true' sum
    finds '.rounding = STOCHASTIC, .sum_bits = 16' 'rounding: "stochastic", accumulator_bits: 16, repeats: false' sum
    finds '.partial_bits = 8, .lanes = 1' 'partial_bits: 8' sum
    expect 0 'So f32 sums keep 8 bits of partial sums' tolcal probe --backend ./device.so --op sum
}

test_the_probe_knows_each_model_of_a_core() {
    knows() {
        tolcal probe --backend cpu --op dot --unit "$1" --dtype "$2" --json >out
        holds ".unit == \"$1\" and .matches == [$3] and .order == \"serial\" and $4"
    }
    knows v100 f16 '"v100"' '.input_bits == 11 and .accumulator_bits == 24 and .rounding == "zero"'
    knows a100 bf16 '"a100", "ada"' '.input_bits == 8 and .accumulator_bits == 24 and .rounding == "zero"'
    knows h100 e4m3 '"h100"' '.input_bits == 4 and .accumulator_bits == 14 and .rounding == "zero"'
    knows rdna3 f16 '"rdna3"' '.rounding == "other"'
}

test_unusual_devices_calibrate_and_verify() {
    plan dot
    holds_on() {
        device "$1"
        expect 0 "^On this device f32 products $2" calibrate
        grep -q "On this device f32 products $2" gen/tolcal_odd.h
        verifies --op dot
    }
    holds_on '.factor_bits = 8, .has_matrices = true' 'keep 8 bits of each factor'
    expect 1 'NEEDS MORE ROOM' tolcal diff "$root/tables/portable" tables/odd
    holds_on '.sum_bits = 20, .rounding = STOCHASTIC, .flushes = true' 'keep 20 bits in the accumulator, round each addition stochastically and flush'
}

test_a_function_with_an_absolute_error() {
    printf 'mode,op,dtype,trials\nshort,sigmoid,f32,2^16\n' >plan.csv
    device '.bug = NO_BUG'
    expect 0 'absolute error of up to' tolcal probe --backend ./device.so --op sigmoid
    calibrate
    tolcal query --op sigmoid --range 0..8 --profile odd --json >out
    holds '.atol < 1e-30'
    tolcal query --op sigmoid --profile odd --json >out
    holds '.atol > 2e-8 and .atol < 2e-7 and .rtol < 1e-6 and .borrowed == false'
    tolcal query --op tanh --profile odd --json >out
    holds '.borrowed'
    verifies
    device '.bug = WRONG_SIGMOID'
    expect 1 'further off than rounding can explain' calibrate wrong
    expect 2 'refused its f32 sigmoid' tolcal query --op sigmoid --range 20..30 --profile wrong
}

test_a_bug_is_refused_however_coarse_the_arithmetic() {
    plan dot
    refused() {
        device ".factor_bits = 8, .sum_bits = 12, .rounding = ZERO, .bug = $1"
        expect 1 "$2" calibrate
        lacks ',(atol|rtol),' tables/odd/curves.csv
        expect 2 "$2" tolcal probe --backend ./device.so --op dot
    }
    refused DROPS_TERM 'as when a term is dropped'
    refused READS_NEIGHBOUR 'read from the wrong place'
    refused SKIPS_OUTPUT 'left an output unwritten'
}

test_a_sum_that_rounds_outwards_has_a_header_and_no_false_promise() {
    device '.rounding = UP, .sum_bits = 14'
    plan sum
    calibrate
    $CC -std=c11 -fsyntax-only -xc gen/tolcal_odd.h
    tolcal emit odd --format json >out
    lacks ': inf'
    tolcal query --profile odd --n 1000000 --signs mixed --json >out
    holds '.notes | index("stalls")'
    tolcal verify odd --quick --op sum --seed 1 >out 2>&1 || true
    grep -q 'measured on back end unusual, but without --backend' out
}

test_a_profile_answers_with_its_own_numbers_or_says_that_it_does_not() {
    device '.rounding = ZERO'
    plan dot tensor
    expect 0 'round each addition toward zero' calibrate
    lacks borrowed
    verifies --op dot
    tolcal query --op dot --n 1024 --profile odd --json >own
    holds '.unit == "tensor" and .profile == "odd" and .borrowed == false and .notes == []' own
    holds ".atol > 10 * $(field=.atol answer --op dot --n 1024 --profile portable)" own
    for other in '--op sum' '--op dot --unit fma' '--op dot --dtype f16'; do
        expect 0 'borrowed' tolcal query $other --n 1024 --profile odd
    done

    cat >header.c <<'C'
#include <tolcal.h>
#include "gen/tolcal_odd.h"
int main(void)
{
    const struct tolcal_limit limit = tolcal_odd_limit("dot", "f32", NULL, 1024, 1, 0);
    tolcal_tolerance t;
    tolcal_query(&(tolcal_spec){TOLCAL_DOT, .n = 1024, .profile = &tolcal_odd_profile}, &t);
    printf("{\"basis\": %d, \"limit\": %g, \"atol\": %.17g}\n", limit.basis, limit.atol, t.atol);
}
C
    $CC -std=c11 -Wall -Wextra -Wno-missing-field-initializers -Werror $SANITIZERS -I"$root/src/include" header.c "$build/libtolcal.a" -lm -o header
    ./header >out
    holds ".basis == 1 and .atol == $(jq .atol own) and .limit >= .atol and .limit < 1.02 * .atol"

    $CC -std=c11 $SANITIZERS -I"$root/src/include" "$root/tests/cli/truncating_graph.c" "$build/libtolcal.a" -lm -o graph
    ./graph <tables/odd/curves.csv >out
    holds '. == {own: true, portable: false, own_without_last_terms: false}'

    # With no same-sign data, rtol is not the device's own.
    sed -i 's/randn uniform square exp3/randn/; s/tensor/fma/' plan.csv
    expect 0 '^dot +f32 .* borrowed$' calibrate
    grep -q '/\* borrowed from here' gen/tolcal_odd.h
    tolcal emit odd --format json >out
    holds '.tables[0] | .rows[5].basis == "borrowed" and .default and .arithmetic.rounding == "zero"'
}

test_a_narrow_product_in_ieee_arithmetic_is_its_profiles_default() {
    printf 'mode,op,dtype,data,sizes,trials\nshort,dot,bf16,randn uniform exp3,4..1024,4096\n' >plan.csv
    tolcal calibrate --backend cpu --plan plan.csv --name plain
    tolcal query --op dot --dtype bf16 --n 1024 --profile plain --json >out
    holds ".unit == \"fma\" and .notes == [] and 2 * .atol < $(field=.atol answer --op dot --dtype bf16 --n 1024 --profile portable)"
}

test_a_fleet_covers_each_of_its_devices() {
    device '.lanes = 64'
    plan sum fma parallel
    calibrate lanes
    device '.sum_bits = 20'
    plan sum fma serial
    calibrate coarse
    tolcal merge --envelope tables/lanes tables/coarse "$root/tests/frozen/1.1/kept" --into tables/fleet
    for field in .atol .rtol; do
        for member in lanes coarse "$root/tests/frozen/1.1/kept"; do
            jq -en "$(answer --n 999 --profile fleet) >= $(answer --n 999 --profile "$member")"
        done
    done
    sed -i 's/,nearest,0,20,/,nearest,0,24,/' tables/coarse/measurements.csv
    expect 2 'not all that it wrote' tolcal fit tables/coarse
}

run_tests
