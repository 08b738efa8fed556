#!/bin/bash
# A first run on a GPU, with the stand-in for one.
. "$(dirname "$0")/../tap.sh"

test_the_report_runs_every_step_and_goes_on_past_a_failure() {
    printf 'mode,op,dtype,order,sizes,trials\nshort,sum,f32,serial,2 4,2048\nshort,exp,f32,,,256\n' >plan.csv
    export BACKEND=$build/tests/standin.so SIZES=33 TRIALS=8 VERIFY_FLAGS='--op exp' PYTHON=false
    export CALIBRATE_FLAGS="--plan $PWD/plan.csv" DEEP_FLAGS='--trials 100 --op sum' STANDIN_DEVICES=1
    export FUNCTION_FLAGS='--op exp --dtype bf16'
    expect 1 '^FAILED +benchmark' "$root/scripts/gpu-report.sh" "$build/tests/tolcal-sanitized" report
    cd report
    [ "$(grep -c ^ok summary.txt)" = 7 ] || die "$(cat summary.txt && tail ./*.log)"
    [ "$(grep -cE '^skipped +(python|triton|arrays|audit|torch|jax|model|outside) ' summary.txt)" = 8 ]
    grep -qE '^[0-9]{3,} passed, 0 failed' check-gpu.log # every kernel against the CPU
    grep -q 'tf32 into f32, through wmma, matches h100, b200' cores.log
    grep -q 'e5m2 into f32, through cublaslt, matches h100' cores.log
    grep -q ' 0 broke it' verify.log verify-deep.log
    grep -q '^0 worse' diff.log
    grep -q 'exp.*bf16' functions.log
    [ -s tables/gpu/curves.csv ]
    [ -s gen/tolcal_gpu.h ]
}

test_a_core_that_matches_no_model_is_not_ok() {
    printf '#!/bin/sh\n[ "$4" != --cores ]\n' >tolcal
    chmod +x tolcal
    PYTHON=false expect 1 '^FAILED +cores' "$root/scripts/gpu-report.sh" ./tolcal report cores diff
    [ "$(wc -l <report/summary.txt)" = 2 ]
    expect 2 'There is no step core\.' "$root/scripts/gpu-report.sh" ./tolcal report core
}

test_a_run_that_is_killed_keeps_its_log() {
    printf '#!/bin/sh\necho so far\n[ "$1" = --version ] || exec sleep 3\n' >tolcal
    chmod +x tolcal
    timeout -s KILL 1 "$root/scripts/gpu-report.sh" ./tolcal report calibrate || true
    grep -q 'so far' report/calibrate.log
}

run_tests
