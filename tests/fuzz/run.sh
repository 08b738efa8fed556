#!/bin/bash
# usage: run.sh FOLDER SECONDS NAME... Seeds and runs FOLDER/fuzz_NAME, two at a time.
# Each corpus, log and finding stays in FOLDER/NAME/.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
cd "$1"
seconds=$2
shift 2
mkdir -p csv/corpus npy/corpus graph/corpus reply/corpus

cp "$root"/examples/*.csv csv/corpus
grep -E '^(format|.*,sum,f32,f32,tree,.*,randn,rows,(4|32|256),)' "$root/tables/portable/measurements.csv" >csv/corpus/measurements
head -n 3 "$root/tables/portable/curves.csv" >csv/corpus/curves
cp "$root"/tests/frozen/1.3/kept/*.csv csv/corpus
for descr in '<f4' '>f2' '|V2' '<i4'; do
    printf '\x93NUMPY\x01\x00\x40\x00%-63s\n%s' "{'descr': '$descr', 'fortran_order': False, 'shape': (2, 3), }" \
        "$(head -c $((6 * ${descr:2})) "$root/LICENSE" | tr '\n' ' ')" >"npy/corpus/${descr:1}"
done
printf '\x04\x04\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0abcd\x03\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0no' >reply/corpus/two
printf 'title\n"1,5";2e3\r\n-inf;nan\n' >npy/corpus/text
printf ',a,note,b\n0,1.5,x,2\n1,3,,4\n' >npy/corpus/named

printf '%s\n' "$@" | xargs -P 2 -I{} sh -c '
    if ./fuzz_$1 $1/corpus -max_total_time=$2 -timeout=20 -close_fd_mask=2 -artifact_prefix=$1/ 2>$1/log
    then echo "$1: no finding. $(tail -n 1 $1/log)"
    else echo "$1: FINDING; see $PWD/$1/log" && tail -n 40 $1/log && exit 1
    fi' - {} "$seconds"
