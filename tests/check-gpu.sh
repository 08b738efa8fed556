#!/bin/sh
# usage: check-gpu.sh TOLCAL [BACKEND]. Needs nothing but that program and its CUDA back end.
# SIZES, TRIALS and VERIFY_FLAGS let a test run it on something smaller.
set -u
tolcal=$1 backend=${2:-cuda}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0 failed=0 skipped=0

step() {
    echo "== $1"
    shift
    if "$@"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
}

# The tallies, without their origin.
tallies() {
    "$tolcal" measure --backend "$1" --op sum,dot --dtype f32,f16,bf16,f64 --order tree,parallel,serial \
        --sizes "${SIZES:-1,31,33,1025,100003,2097153,5000011}" --trials "${TRIALS:-4096}" --terms 2^24 \
        --into "$work/run" && cut -d, -f1-17 "$work/run/measurements.csv"
}

same_tallies() {
    tallies "$backend" >"$work/gpu" && tallies cpu >"$work/cpu" && cmp "$work/gpu" "$work/cpu"
}

promise() {
    "$tolcal" verify portable --quick --backend "$backend" ${VERIFY_FLAGS:-} "$@" >"$work/log"
    status=$?
    grep -e BROKEN -e 'cases:' "$work/log"
    return $status
}

if ! devices=$("$tolcal" devices --backend "$backend"); then
    echo "check-gpu needs a GPU: $devices" >&2
    exit 2
fi
echo "$devices"
for library in cuBLAS cuBLASLt; do
    case $devices in
    *"$library "*) ;;
    *) skipped=$((skipped + 1)) && echo "SKIP  $library did not load, for the reason given above" ;;
    esac
done
step 'every kernel against the CPU, bit for bit' "$tolcal" devices --backend "$backend" --test
step "long sums give the CPU's measurements" same_tallies
if [ "$backend" = cuda ]; then
    step "a generated header's comparison, in a kernel" "$(dirname "$tolcal")/examples/device-check"
    step "a CUDA kernel, judged from C++" "$(dirname "$tolcal")/examples/device-kernel"
fi
step 'the portable profile keeps its promise' promise
step 'and does with the reference summed on the GPU' promise --gpu-reference
echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
