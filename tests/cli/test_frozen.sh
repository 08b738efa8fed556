#!/bin/bash
# What users made with each earlier release still works. tests/frozen/ has a folder for each.
. "$(dirname "$0")/../tap.sh"

releases=("$root"/tests/frozen/*/)

test_programs_run_with_this_library() {
    for release in "${releases[@]}"; do
        $CC -std=c11 $SANITIZERS "$release/program.c" -L"$build" -ltolcal -lm -o program
        LD_LIBRARY_PATH=$build ./program >out
        holds ". as \$now | $(cat "$release/report.json") | to_entries | all(.value == \$now[.key])"
    done
}

test_constants_keep_their_values() {
    for release in "${releases[@]}"; do
        grep -ohE '^    TOLCAL_[A-Z0-9_]+' "$release"/tolcal{,_backend}.h |
            sed 's/ *\(.*\)/printf("\1 %d\\n", \1);/' >body
        printf '#include <tolcal_backend.h>\nint main(void) {\n#include "body"\n}\n' >constants.c
        $CC -I"$release" constants.c -o old
        $CC -I"$root/src/lib" -I"$root/src/backend" constants.c -o new
        [ "$(./old | wc -l)" -gt 80 ]
        diff <(./old) <(./new)
    done
}

test_plugins_and_plans_still_measure() {
    for release in "${releases[@]}"; do
        $CC -shared -fPIC -I"$release" "$release/plugin.c" -o plugin.so
        tolcal measure --backend ./plugin.so --plan "$release/plan.csv" --into again
        expect 0 '^0 worse, 0 better, [1-9][0-9]* within .* 0 only in B' tolcal diff "$release/kept" again
    done
}

test_tables_open_whole() {
    for release in "${releases[@]}"; do
        tolcal merge --envelope "$release/kept" --into copy
        diff "$release/kept" copy
        tolcal fit copy
        tolcal report "$release/kept" -o page.html
        tolcal emit "$release/kept" -o now.h
        grep -q '_curves\[\]' now.h
        diff <(sed -n '/_curves\[\]/,$p' "$release/tolcal_kept.h") <(sed -n '/_curves\[\]/,$p' now.h)
    done
}

test_flags_still_exist() {
    cat "$root"/tests/frozen/*/flags.txt | while read -r command flags; do
        tolcal "$command" --help >help
        for flag in $flags; do grep -qE -e "^  (-., )?$flag " help || die "$command has lost $flag"; done
    done
}

run_tests
