#!/bin/bash
# usage: gpu-report.sh TOLCAL ARCHIVE. Everything worth knowing from a first run on a GPU, in at most
# ten minutes. It goes on past a failing step, and exits 1 if there was one.
#
# BACKEND, CALIBRATE_FLAGS, DEEP_FLAGS, and those of check-gpu.sh let a test run it on something smaller.
set -u
root=$(cd "$(dirname "$0")/.." && pwd)
tolcal=$(realpath "$1") archive=$(realpath -m "$2") backend=${BACKEND:-cuda} python=${PYTHON:-python3}
[[ $python != */* ]] || python=$(realpath -s "$python")
build=$(dirname "$tolcal")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/gpu-report" && cd "$work/gpu-report" || exit 2
failed=0

# usage: step NAME SECONDS COMMAND... The limits add up to under 600 seconds.
step() {
    local name=$1 limit=$2 start=$SECONDS verdict=ok
    shift 2
    timeout -k 2 "$limit" "$@" >"$name.full" 2>&1 </dev/null
    case $? in
    0) ! grep -q SKIP "$name.full" || verdict=skipped ;;
    124 | 137) verdict='TIMED OUT' failed=1 ;;
    *) verdict=FAILED failed=1 ;;
    esac
    tail -c 1000000 "$name.full" >"$name.log" && rm "$name.full" # keeps the archive under 16 MB
    printf '%-10s %-12s %4d s\n' "$verdict" "$name" $((SECONDS - start)) | tee -a summary.txt
}

# usage: with_python NAME SECONDS MODULES COMMAND... It is skipped unless PyTorch has a GPU.
with_python() {
    step "$1" "$2" env TRITON_INTERPRET=0 PYTHON="$python" PYTHONPATH="$build/python" BUILD="$build" \
        sh -c '"$PYTHON" -c "import torch, $0; assert torch.cuda.is_available()" || { echo SKIP; exit; }
               "$@"' "${@:3}"
}

{ "$tolcal" --version && uname -a && nproc && nvidia-smi; } >machine.txt 2>&1
step check-gpu 100 "$root/tests/check-gpu.sh" "$tolcal" "$backend"
step cores 15 "$tolcal" devices --backend "$backend" --cores # fails if a core matches no model
step calibrate 80 "$tolcal" calibrate --backend "$backend" --name gpu ${CALIBRATE_FLAGS:-}
step verify 50 "$tolcal" verify tables/gpu --backend "$backend" --quick ${VERIFY_FLAGS:-}
step verify-deep 20 "$tolcal" verify portable --backend "$backend" --quick --mode deep ${DEEP_FLAGS:-}
# Status 1 says that the two differ, which is a finding and no failure.
step diff 10 sh -c '"$@"; [ $? -le 1 ]' - "$tolcal" diff "$root/tables/portable" tables/gpu
step benchmark 45 "$python" "$root/bench/speed.py" "$build" --gpu
pytest=("$python" -m pytest -q -p no:tolcal -p no:cacheprovider)
with_python triton 60 'triton, pytest' "${pytest[@]}" "$root/examples/triton"
with_python python 120 pytest "${pytest[@]}" -k cuda "$root/tests/python"
with_python torch 90 tolcal sh -c '"$0" calibrate --backend torch:cuda --name torch && "$0" verify torch --quick' \
    "$tolcal"

tar -czf "$archive" -C "$work" gpu-report || exit 2
echo "The logs and the tables are in $archive."
exit $failed
