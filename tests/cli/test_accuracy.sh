#!/bin/bash
# Functions, on tolcal's own kernels.
. "$(dirname "$0")/../tap.sh"

test_every_function_is_measured_in_every_type() {
    tolcal accuracy --backend cpu --dtype f16 --json >out
    holds 'length == 20 and all(.exhaustive and .unusable == [])'
    holds 'map(select(.op == "floor" or .op == "relu").max_ulps) == [0, 0]'
    holds '.[] | select(.op == "sqrt") | .max_ulps > 0.49 and .max_ulps <= 0.5'
    expect 2 'no function of one argument' tolcal accuracy --backend cpu --op sum
}

# The figure that Gladman, Innocente, Mather and Zimmermann publish, in "Accuracy of Mathematical
# Functions in Single, Double, Double Extended, and Quadruple Precision".
test_the_worst_argument_of_glibcs_tanh_is_the_published_one() {
    [ "$(getconf GNU_LIBC_VERSION 2>/dev/null)" = 'glibc 2.36' ] || skip 'the figure is for glibc 2.36'
    [ "$(uname -m)" = x86_64 ] || skip 'the figure is for x86-64'
    [ -z "$SANITIZERS" ] || skip 'it would take minutes under the sanitizers'
    expect 0 '^tanh +f32 +2.19 +0x1.ddca18p-3 .* all$' tolcal accuracy --backend cpu --op tanh --dtype f32 --exhaustive
}

test_a_sweep_does_not_depend_on_shards_or_threads() {
    cases=(measure --backend cpu --op sin,gelu --dtype f32,bf16 --trials 2^21)
    tolcal "${cases[@]}" --threads 1 --into whole
    for shard in 1 2 3; do tolcal "${cases[@]}" --shard $shard/3 --into s$shard; done
    tolcal merge s1 s2 s3 --into merged
    cmp {whole,merged}/measurements.csv
    tolcal "${cases[@]}" --seed 2 --into other
    expect 0 '^0 worse, 0 better, 4 within' tolcal diff whole other
    sed -i '2s/ [0-9]*=[^ ]* end/ /' whole/measurements.csv
    expect 2 'measurements.csv:2: the cell for binades was cut short' tolcal fit whole
}

test_a_range_is_read_as_people_type_it() {
    for range in -8..8 -.5..1e3 0..0 -inf..inf; do tolcal query --op tanh --range "$range"; done
    for range in 8 1...2 1,5..2 a..b ..; do expect 2 'write it as LOW..HIGH' tolcal query --op tanh --range "$range"; done
    expect 2 'lower end must come first' tolcal query --op tanh --range 8..-8
}

run_tests
