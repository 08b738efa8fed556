# Sourced by the command-line tests. Each defines functions named test_*, then calls run_tests.
# A test runs under `set -e` in a folder of its own.
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "$root" && cd "${BUILD:-build}" && pwd)
shared=$root/../shared/data
CC=${CC:-cc} CXX=${CXX:-c++}

tolcal() { "$build/tolcal" "$@"; }

die() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*" >"$scratch/skipped"
    exit 0
}

needs_terminal() { script -qec true /dev/null || skip 'script(1) is missing, or can make no terminal'; }

# usage: expect STATUS PATTERN COMMAND... Its output, of both streams, is left in ./out.
expect() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    "$@" >out 2>&1 || status=$?
    [ $status = "$wanted" ] && { [ -z "$pattern" ] || grep -qE -e "$pattern" out; } && return
    cat out >&2
    die "wanted status $wanted and /$pattern/, got status $status from: $*"
}

# Only status 1 says that grep read the file and found nothing.
lacks() {
    local status=0
    grep -E -e "$1" "${2:-out}" || status=$?
    [ $status = 1 ] || die "did not want /$1/ in ${2:-out}, which must exist"
}

# usage: holds 'JQ CONDITION' [FILE]
holds() { jq -e "$1" "${2:-out}" >/dev/null || die "not true: $1, of $(cat "${2:-out}")"; }

run_tests() {
    local name
    for name in $(sed -n 's/^\(test_[a-z0-9_]*\)().*/\1/p' "$0"); do
        scratch=$(mktemp -d)
        mkdir "$scratch/work"
        (
            set -e -o pipefail
            cd "$scratch/work"
            "$name"
        ) >"$scratch/log" 2>&1
        if [ $? != 0 ]; then
            echo "not ok - $name"
            sed 's/^/# /' "$scratch/log" | tail -n 40
        elif [ -e "$scratch/skipped" ]; then
            echo "ok - $name # SKIP $(cat "$scratch/skipped")"
        else
            echo "ok - $name"
        fi
        rm -rf "$scratch"
    done
}
