#!/bin/bash
# tolcal query, and the command line as a whole.
. "$(dirname "$0")/../tap.sh"

query() { tolcal query --profile portable "$@"; }

test_the_command_agrees_with_the_tables() {
    tolcal emit "$root/tables/portable" --format json >tables.json
    for words in 'sum f32 tree 4096' 'sum bf16 serial 64' 'dot e4m3 serial 1024' 'dot f64 parallel 1099511627776'; do
        set -- $words
        query --op $1 --dtype $2 --order $3 --n $4 --json >out
        jq ".tables[] | select([.op, .dtype, .order] == [\"$1\", \"$2\", \"$3\"]) | .rows[] | select(.n == $4)" tables.json >>out
        jq -s . out >both
        holds '[.[0].atol / .[1].atol, .[0].rtol / .[1].rtol] | all(. > 0.999999 and . < 1.000001)' both
    done
}

test_an_answer_says_what_to_expect() {
    expect 0 'Expect an RMS error of' query --n 4096
    expect 0 'warning: one accumulator .* can stall' query --n 2^26 --order serial
    expect 0 . query --n 1e6 --dtype half --rule nvfuser --json
    holds '.profile == "portable" and .n == 1000000 and (.atol / .rtol | round) == 100'
}

test_common_spellings() {
    for pair in float=f32 FLOAT32=f32 half=f16 fp16=f16 bfloat16=bf16 double=f64; do
        query --op matmul --n=8 --dtype ${pair%=*} --false_alarm 1e-3 --json >out
        holds ".op == \"dot\" and .dtype == \"${pair#*=}\""
    done
}

test_bad_flags_exit_2_with_the_cause() {
    expect 2 "unknown type 'flaot'; choose from f32, f16, bf16" query --n 8 --dtype flaot
    expect 2 'no flag --sclae' query --n 8 --sclae 2
    expect 2 'needs --n' query
    expect 2 'needs a value' query --n
    expect 2 'given twice' query --n 1 --n 2
    for n in -1 1.5 nan 99999999999999999999 2^41 4,096; do expect 2 '\-\-n is' query --n $n; done
    for scale in nan inf -1 0 1e999 1e101 two; do expect 2 'scale is' query --n 8 --scale $scale; done
    expect 2 'false-alarm is 1;' query --n 8 --false-alarm 1
    expect 2 "'nowhere' is not a folder" tolcal query --n 8 --profile nowhere
    expect 2 "unknown command 'qeury'" tolcal qeury
    expect 2 'cannot write standard output' sh -c "'$build/tolcal' query --n 8 >/dev/full"
}

test_help_man_page_and_completion_have_every_flag() {
    expect 0 '^tolcal [0-9]+\.[0-9]+\.[0-9]+$' tolcal --version
    tolcal manual man | sed 's/\\-/-/g; s/\\&//g' >man
    . <(tolcal manual bash)
    for command in $(tolcal --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
        COMP_WORDS=(tolcal "$command" --) COMP_CWORD=2
        _tolcal
        for flag in $(tolcal "$command" --help | sed -n 's/^  \(-., \)\?\(--[a-z-]*\) .*/\2/p'); do
            grep -qF -e "$flag\\fR" man && [[ " ${COMPREPLY[*]} " == *" $flag "* ]] || die "$command $flag"
        done
    done
    COMP_WORDS=(tolcal query --order se) COMP_CWORD=3
    _tolcal
    [ "${COMPREPLY[*]}" = serial ]
}

test_the_examples() {
    expect 0 'The correct sum passes, and the broken one fails' "$build/examples/sum"
    grep -q 'examples/sum.c:[0-9]*: the broken sum: FAILED' out
    expect 0 'The softmax passes' "$build/examples/softmax"
    expect 0 '^int8 blocks: output y: noisy' "$build/examples/back_ends"
}

run_tests
