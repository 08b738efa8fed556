#!/bin/bash
# usage: gpu-report.sh TOLCAL FOLDER [STEP or GROUP...]
#
# Everything worth knowing from a short loan of a GPU. Each step writes its log straight into FOLDER,
# so a run that is killed keeps what it had. It goes on past a failing step, and exits 1 if there was
# one. The time limits of each group add up to under ten minutes.
#
# BACKEND, CALIBRATE_FLAGS, DEEP_FLAGS, FUNCTION_FLAGS and those of check-gpu.sh let a test run it on
# something smaller.
set -u
root=$(cd "$(dirname "$0")/.." && pwd)
tolcal=$(realpath "$1") folder=$2 backend=${BACKEND:-cuda} python=${PYTHON:-python3}
[[ $python != */* ]] || python=$(realpath -s "$python")
build=$(dirname "$tolcal")
shift 2

declare -A groups=(
    [native]='check-gpu cores calibrate verify verify-deep diff functions benchmark'
    [python]='python triton arrays audit'
    [frameworks]='torch jax model'
    [kernels]='outside'
)
[ $# -gt 0 ] || set -- native python frameworks kernels
steps=$(for name; do echo "${groups[$name]:-$name}"; done)
for name in $steps; do
    [[ " ${groups[*]} " == *" $name "* ]] ||
        { echo "There is no step $name. The groups are ${!groups[*]}; the steps, ${groups[*]}." >&2 && exit 2; }
done
mkdir -p "$folder" && cd "$folder" || exit 2
failed=0

# usage: step SECONDS COMMAND...
step() {
    local start=$SECONDS verdict=ok
    timeout -k 2 "$@" >"$name.log" 2>&1 </dev/null
    case $? in
    0) ! grep -qx 'SKIP.*' "$name.log" || verdict=skipped ;;
    124 | 137) verdict='TIMED OUT' failed=1 ;;
    *) verdict=FAILED failed=1 ;;
    esac
    printf '%-10s %-12s %4d s\n' "$verdict" "$name" $((SECONDS - start)) | tee -a summary.txt
}

# usage: with_python SECONDS PROBE COMMAND... It is skipped unless that line of Python runs.
with_python() {
    step "$1" env TRITON_INTERPRET=0 XLA_PYTHON_CLIENT_PREALLOCATE=false PYTHONUNBUFFERED=1 \
        PYTHON="$python" PYTHONPATH="$build/python" BUILD="$build" \
        sh -c '"$PYTHON" -c "$0" || { echo "SKIP  this failed: $0"; exit; }; "$@"' "${@:2}"
}

has() { "$python" -c "import $1" 2>/dev/null; }

# usage: with_pytest SECONDS PROBE ARGUMENTS... Each test is named as it ends, and has a time limit.
# Under xdist a crash loses that one test, and its worker is replaced.
with_pytest() {
    local flags=(-v -rfEs --tb=short --durations=10 -p no:tolcal -p no:cacheprovider)
    ! has xdist || flags+=(-n 8 --max-worker-restart=1000)
    ! has pytest_timeout || flags+=(--timeout=90)
    with_python "$1" "$2" "$python" -m pytest "${flags[@]}" "${@:3}"
}

torch='import torch; assert torch.cuda.is_available()'
calibrate='"$0" calibrate --backend "$1" --name "$2" && "$0" verify "$2" --quick'

run_step() {
    case $name in
    check-gpu) step 100 "$root/tests/check-gpu.sh" "$tolcal" "$backend" ;;
    cores) step 15 "$tolcal" devices --backend "$backend" --cores ;; # fails if a core matches no model
    calibrate) step 150 "$tolcal" calibrate --backend "$backend" --name gpu ${CALIBRATE_FLAGS:-} ;;
    verify) step 80 "$tolcal" verify tables/gpu --backend "$backend" --quick ${VERIFY_FLAGS:-} ;;
    verify-deep) step 20 "$tolcal" verify portable --backend "$backend" --quick --mode deep ${DEEP_FLAGS:-} ;;
    # Status 1 says that the two differ, which is a finding and no failure.
    diff) step 10 sh -c '"$@"; [ $? -le 1 ]' - "$tolcal" diff "$root/tables/portable" tables/gpu ;;
    functions) step 120 "$tolcal" accuracy --backend "$backend" ${FUNCTION_FLAGS:-} ;;
    benchmark) step 45 "$python" "$root/bench/speed.py" "$build" --gpu ;;
    python) with_pytest 300 "$torch" -m on_a_device "$root/tests/python" \
        --ignore-glob "*/test_gpu_arrays.py" --ignore-glob "*/test_models.py" ;;
    triton) with_pytest 80 "$torch; import triton" "$root/examples/triton" ;;
    arrays) with_pytest 80 "$torch" "$root/tests/python/test_gpu_arrays.py" ;;
    audit) with_pytest 100 "$torch; import triton" -p tolcal._pytest --tolcal-audit="$PWD/audit.json" "$root/examples/audit" ;;
    torch) with_python 200 "$torch" sh -c "$calibrate" "$tolcal" torch:cuda torch ;;
    jax) with_python 240 'import jax; jax.devices("gpu")' sh -c "$calibrate" "$tolcal" jax:gpu jax ;;
    model) with_pytest 120 "$torch" -m on_a_device "$root/tests/python/test_models.py" ;;
    outside) with_python 560 "$torch" "$python" "$root/bench/outside_scoreboard.py" --jobs 12 ;;
    esac
}

{ "$tolcal" --version && uname -a && nproc && nvidia-smi; } >machine.txt 2>&1
for name in $steps; do run_step; done
echo "The logs and the tables are in $PWD."
exit $failed
