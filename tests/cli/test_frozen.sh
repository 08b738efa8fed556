#!/bin/bash
# What users made with earlier releases still works. tests/frozen/ has the tables and the generated
# headers of every format version, and programs that follow the manual of 1.2.
. "$(dirname "$0")/../tap.sh"

releases=("$root"/tests/frozen/*/)
last=$root/tests/frozen/1.2

test_a_program_works_once_it_is_rebuilt() {
    $CC -std=c11 $SANITIZERS -I"$root/src/include" "$last/program.c" -L"$build" -ltolcal -lm -o program
    LD_LIBRARY_PATH=$build ./program >out
    holds ". as \$now | $(cat "$last/report.json") | to_entries | all(.value == \$now[.key])"
}

test_a_plugin_and_its_plan_still_measure() {
    $CC -shared -fPIC -I"$root/src/include" "$last/plugin.c" -o plugin.so
    tolcal measure --backend ./plugin.so --plan "$last/plan.csv" --into again
    expect 0 '^0 worse, 0 better, [1-9][0-9]* within .* 0 only in B' tolcal diff "$last/kept" again
}

test_generated_headers_answer_as_their_tables_do() {
    cat >ask.c <<'EOF'
#include <tolcal.h>
#include "tolcal_kept.h"
int main(void)
{
    const tolcal_spec spec = {.n = 3000, .order = TOLCAL_SERIAL, .profile = &tolcal_kept_profile};
    tolcal_tolerance t;
    return tolcal_query(&spec, &t) || printf("%.17g", t.atol) < 0;
}
EOF
    for release in "${releases[@]}"; do
        $CC -std=c11 $SANITIZERS -I"$root/src/include" -I"$release" ask.c "$build/libtolcal.a" -lm -o ask
        tolcal query --profile "$release/kept" --n 3000 --order serial --json >out
        holds ".atol / $(./ask) | . > 0.9999 and . < 1.0001"
    done
}

test_tables_open_whole() {
    for release in "${releases[@]}"; do
        tolcal merge --envelope "$release/kept" --into copy
        diff "$release/kept" copy
        tolcal fit copy || { [ $? = 1 ] && grep -q ,refused, "$release/kept/curves.csv"; }
        tolcal report "$release/kept" -o page.html
        tolcal emit "$release/kept" -o now.h
        grep -q '_curves\[\]' now.h
        diff <(sed -n '/_curves\[\]/,$p' "$release/tolcal_kept.h") <(sed -n '/_curves\[\]/,$p' now.h)
    done
}

test_flags_still_exist() {
    while read -r command flags; do
        tolcal "$command" --help >help
        for flag in $flags; do grep -qE -e "^  (-., )?$flag " help || die "$command has lost $flag"; done
    done <"$last/flags.txt"
}

run_tests
