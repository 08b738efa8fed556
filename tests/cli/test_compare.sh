#!/bin/bash
# tolcal compare.
. "$(dirname "$0")/../tap.sh"

dot=(--op dot --n 600 --scale 1)
compare() { tolcal compare --profile portable "$@"; }
dump() { "$build/tests/dump"; }

test_every_form_of_a_file_gives_the_same_report() {
    dump
    expect 0 '"passed": true' compare good.npy exact.npy "${dot[@]}" --json
    mv out wanted
    for file in good-v2.npy good-v3.npy good-big-endian.npy good-fortran.npy good.csv; do
        compare $file exact.npy "${dot[@]}" --json | cmp - wanted
    done
    compare good.bin exact.csv --dtype float --shape 40x30 "${dot[@]}" --json | cmp - wanted
    cat good.npy | compare - exact.npy "${dot[@]}" --json | cmp - wanted
    compare good.npy - "${dot[@]}" --json <exact.csv | cmp - wanted
}

test_text_as_people_save_it() {
    dump
    compare good.csv exact.npy "${dot[@]}" --json >wanted
    { printf '\xef\xbb\xbf'; sed 's/$/\r/' good.csv; } >1.csv
    tr ',.' ';,' <good.csv >2.csv
    tr , '\t' <good.csv >3.csv
    sed 's/^/  /; s/,/   /g' good.csv >4.txt
    sed 's/[^,]*/"&"/g' good.csv | tr . , >5.csv
    { echo 'Results of run 7, second try'; echo; echo '# a comment'; cat good.csv; echo ',,,'; } >6.csv
    iconv -t UTF-16 3.csv >7.txt
    tr ',.' ' ,' <good.csv >8.txt
    for file in [1-8].*; do
        LC_ALL=de_DE.UTF-8 compare "$file" exact.npy "${dot[@]}" --json | cmp - wanted
    done
}

test_ambiguous_or_faulty_text_is_refused_by_line() {
    printf '1,5\n2,25\n' >a.csv
    expect 2 'say --decimal point or --decimal comma' compare a.csv a.csv --n 4
    printf '1.5\n2.25\n' >b.csv
    tr . , <b.csv | compare - a.csv --n 4 --decimal comma --json >out
    holds '.count == 2'
    printf '1,234;5,678\n' >c.csv
    expect 2 'c.csv:1: the comma may mark thousands' compare c.csv b.csv --n 4
    printf '1.5,2\n\n3,x\n' >d.csv
    expect 2 "d.csv:3: 'x' is not a number" compare d.csv d.csv --n 4
    printf '1.5,2,3\n4,,6\n' >e.csv
    expect 2 'e.csv:2: a cell is empty' compare e.csv e.csv --n 4
    printf '1.5,2,3\n4,5\n' >f.csv
    expect 2 'f.csv:2: this row has 2 numbers' compare f.csv f.csv --n 4
    printf '1.5\n"2\n' >g.csv
    expect 2 'g.csv:2: a quote is opened' compare g.csv g.csv --n 4
}

test_64_bit_integers_in_text_are_exact() {
    echo 9007199254740993 7 >a.txt
    echo 9007199254740992 7 >b.txt
    expect 1 'actual 9007199254740993, expected 9007199254740992' compare a.txt b.txt --dtype int64
    expect 0 passed compare a.txt a.txt --dtype int64
    expect 2 'not a value of type i32' compare a.txt a.txt --dtype int32
    echo 9007199254740993.0 7.00 >c.txt
    expect 1 'actual 9007199254740993, expected 9007199254740992' compare c.txt b.txt --dtype int64
    expect 2 'more digits than a double holds' compare c.txt c.txt --op add
    expect 0 'only whole numbers, but are judged as f32' compare b.txt b.txt --op add
}

test_named_columns_and_labels() {
    printf 'a,b,c\n1.5,2.5,3.5\n4.5,5.5,6.5\n' >plain.csv
    printf 'Run 7\n\nC,note,a,B,day\n3.5,fine,1.5,2.5,2026-01-31\n6.5,,4.5,5.5,\n' >moved.csv
    printf ',0,1,2\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n' >pandas.csv
    printf '"";"b";"a";"c"\n"1";2,5;1,5;3,5\n"2";5,5;4,5;6,5\n' >r.csv
    for file in moved.csv pandas.csv r.csv; do
        expect 0 'passed: 6 outputs, with no error' compare plain.csv $file --n 2
        expect 0 'ignoring the' compare $file plain.csv --n 2
    done
    cut -d, -f2- pandas.csv >no-index.csv
    expect 0 'passed: 6 outputs' compare no-index.csv plain.csv --n 2
    printf '0,1,2\n3,4,5\n' >whole.csv
    expect 0 'passed: 6 outputs' compare whole.csv whole.csv --n 2
    head -n 1 whole.csv >row.csv
    expect 0 'passed: 3 outputs' compare row.csv row.csv --n 2
    printf 'b,a,c\n1.5,2.5,3.5\n4.5,5.5,6.5\n' >swapped.csv
    expect 1 '4 of 6 outputs' compare plain.csv swapped.csv --n 2
    sed 1s/c/d/ swapped.csv >partly.csv
    expect 2 'column a is in different places' compare plain.csv partly.csv --n 2
    sed 1s/c/d/ plain.csv >renamed.csv
    expect 0 'by their place, so c of plain.csv with d of renamed.csv' compare plain.csv renamed.csv --n 2
}

test_a_faulty_first_value_is_no_title_label_or_comment() {
    printf 'sum\nn/a\n1.5\n' >a.csv
    expect 2 "a.csv:2: 'n/a' is not a number" compare a.csv a.csv --n 2
    printf '1.5,2.5\n#DIV/0!,4.5\n# a comment\n' >a.csv
    expect 2 "a.csv:2: '#DIV/0!' is not a number" compare a.csv a.csv --n 2
    printf '1.5,2.5\n########,4.5\n' >a.csv
    expect 2 "a.csv:2: '########' is not a number" compare a.csv a.csv --n 2
    printf '####,,\n# 1,2\nrun,y\nbase,1.5\n#1,9.5\n' >a.csv
    sed s/9.5/7.5/ a.csv >b.csv
    expect 1 '1 of 2 outputs' compare a.csv b.csv --n 2
    for row in '#run1,9.5' '#run 1,"9.5"' '#run1,nan'; do
        printf 'run,y\n#note, with no number\nbase,1.5\n%s\n' "$row" >b.csv
        expect 1 '1 of 2 outputs' compare b.csv <(printf 'run,y\nbase,1.5\nother,7.5\n') --n 2
    done
    for text in '1.5,2.5\n#run1,4.5' '#run1,4.5\n1.5,2.5' '1.5 2.5\n#run1 4.5' '#run1,3.5,4.5\n1.5,2.5'; do
        printf "$text\n" >a.csv
        expect 2 "a.csv:[12]: '#run1.* (a space after its #|start it with # and a space)" compare a.csv a.csv --n 2
    done
    printf 'x,y\n1.5,O.5\n3.5,4.5\n' >a.csv
    expect 2 "a.csv:2: 'O.5' is not a number, but column y has one on line 3" compare a.csv a.csv --n 2
    printf 'x;y\n1.5;1,002.5\n3.5;1,004.5\n' >a.csv
    expect 2 "a.csv:2: '1,002.5' is not a number" compare a.csv a.csv --n 2
    printf ',sum\n0,1.5\n1,\n2,2.5\n' >a.csv
    expect 2 'a.csv:3: a row has no number' compare a.csv a.csv --n 2
}

test_text_that_could_hold_a_value_is_never_skipped() {
    for line in 'out: 9.5' 'out: 9' 'out=nan' 'tensor(9.5)' 'tensor([9])' 'loss 1e-3' 'took 3.5 ms'; do
        printf '%s\n2.5\n3.5\n' "$line" >a.csv
        expect 2 'a.csv:1: .* (could hold a value|is not a number)' compare a.csv a.csv --op add
    done
    for line in 'Run 7' 'Exported: 2026-01-31 10:30' 'tolcal v1.2' 'x[0]'; do
        printf '%s\n2.5\n3.5\n' "$line" >a.csv
        expect 0 'passed: 2 outputs' compare a.csv a.csv --op add
    done
    printf 'step,loss\n0,tensor(9.5)\n1,tensor(2.5)\n' >a.csv
    expect 2 "a.csv:2: 'tensor.9.5.' is not a number" compare a.csv a.csv --op add
    printf 'a,b\n1.5,2.5\n,\n3.5,4.5\n' >a.csv
    expect 2 'a.csv:3: a row is empty' compare a.csv a.csv --op add
    printf 'a,b\n,\n3.5,4.5\n' >a.csv
    expect 2 'a.csv:2: a row is empty' compare a.csv a.csv --op add
}

test_indexes_and_labels_are_compared_too() {
    printf ',y\n0,1.5\n1,2.5\n' >a.csv
    printf 'A title\n,y\n0,1.5\n2,2.5\n' >b.csv
    expect 2 'b.csv:4: the index differs from that on line 3 of a.csv' compare a.csv b.csv --op add
    printf 'name,y\nq,1.5\nk,2.5\n' >a.csv
    printf 'y,name\n1.5,q\n2.5,v\n' >b.csv
    expect 0 'b.csv:3: column name differs from line 3 of a.csv' compare a.csv b.csv --op add
}

test_text_is_never_narrowed() {
    printf '1e300\n2e200\n' >a.csv
    printf '1e100\n5e60\n' >b.csv
    expect 1 'actual 1.0000000000000001e\+300' compare a.csv b.csv --op add
    echo 16777217 5 >a.txt
    printf '\0\0\0\1\0\0\0\0\5\0\0\0\0\0\0\0' >b.bin
    expect 1 'actual 16777217, expected 16777216' compare a.txt b.bin --op add --expected-type i64 --shape 2
    echo 9007199254740993 5 >a.txt
    expect 2 'more digits than a double holds' compare a.txt a.txt --op add
    echo 1.00000001 0.5 >a.txt
    echo 1.0 0.5 >b.txt
    expect 1 'dtype f64' compare a.txt b.txt --op add
    echo 0.3333 1000.3 >a.txt
    expect 0 'Largest error 0,' compare a.txt a.txt --op add --dtype f64
    echo 0.33325195 1000.5 >b.txt
    expect 1 'actual 1000.29999, expected 1000.5' compare a.txt b.txt --op add --dtype f16
    echo 1e300 1.5 >x.txt
    expect 2 "x.txt:1: '1e300' is not a value of type f32" compare b.txt --op softmax --input x.txt
}

test_a_flag_that_is_not_used_draws_a_warning() {
    dump
    for flag in '--input-b a.npy' '--scale 2' '--n 5' '--eps 1e-3' '--decimal point' '--reference peer' '--unit h100'; do
        expect 0 "warning: ${flag% *} is not used" compare softmax.npy --op softmax --input a.npy $flag
    done
    expect 0 'warning: --expected-type is not used' compare exact.npy exact.npy --op add --expected-type f32
    expect 0 'warning: --order is not used' compare exact.npy exact.npy --op add --order serial
    expect 0 passed compare good.npy exact.npy --op dot --input a.npy --input-b b.npy --order serial --scale 1
    lacks warning
}

test_very_many_columns_are_matched_by_name() {
    { seq -s, -f 'c%g' 100000 && seq -s, -f '%g.5' 100000; } >a.csv
    { seq -s, -f 'c%g' 100000 -1 1 && seq -s, -f '%g.5' 100000 -1 1; } >b.csv
    expect 0 'passed: 100000 outputs' compare a.csv b.csv --op add
}

test_archives_of_arrays_are_named() {
    printf '\x10\0\0\0\0\0\0\0{"x":{"a":[1,2]}}abcd' >w.safetensors
    expect 2 'w.safetensors is a safetensors file' compare w.safetensors w.safetensors --op add
    { printf 'PK\3\4%022d' 0 && printf '\5\0\0\0x.npy'; } >w.npz
    expect 2 'w.npz is a .npz archive' compare w.npz w.npz --op add
}

test_bf16_as_void_or_uint16() {
    dump
    expect 0 'dtype bf16' compare bf16-void.npy exact.npy "${dot[@]}"
    expect 0 'dtype bf16' compare bf16-uint16.npy exact.npy "${dot[@]}" --dtype bfloat16
    expect 2 'say --dtype bf16' compare bf16-uint16.npy exact.npy "${dot[@]}"
}

test_a_failure_exits_1_and_is_explained() {
    dump
    expect 1 'inputs cut to TF32' compare tf32.npy exact.npy --op matmul --input a.npy --input-b b.npy
    expect 1 . compare tf32.npy exact.npy "${dot[@]}" --json
    holds '.failures > 1000 and (.worst | length) == 5 and .would_pass_with[0] == "--dtype tf32"'
    expect 0 'measured from the inputs' compare tf32.npy exact.npy --op dot --dtype tf32 --input a.npy --input-b b.npy
    expect 0 'n 600' compare sums.npy sums-exact.npy --input a.npy
}

test_a_better_reference_names_the_worse_kernel() {
    dump
    expect 0 'actual is the worse' compare good.npy pairwise.npy exact.npy "${dot[@]}"
    expect 1 . compare good.npy tf32.npy exact.npy "${dot[@]}" --json
    holds '.worse == "expected" and .actual_against_better.passed and .reference == "peer"'
}

test_fusions_need_no_reference() {
    dump
    expect 0 'output softmax: passed' compare softmax.npy --op softmax --input a.npy
    expect 1 'everywhere' compare zeros.npy --op softmax --input a.npy
    printf '1.0 2 3\n4 4 4\n' >x.txt
    printf -- '-1 0 1\n0 0 0\n' >y.txt
    expect 0 passed compare y.txt --op layernorm --input x.txt --eps 0.333333333333
    expect 1 'eps 1e-05: .*FAILED' compare y.txt --op layernorm --input x.txt
    expect 2 'works over the last axis' compare y.txt --op softmax --input x.txt --axes 0
    printf '3.0 4\n3 4\n' >x.txt
    printf '0.6 0.8\n0.6 0.8\n' >y.txt
    expect 0 passed compare y.txt --op rmsnorm --input x.txt --eps 12.5
    expect 2 'needs --input' compare y.txt --op rmsnorm
}

test_sparse_rows_from_files() {
    echo 0 2 2 3 >pointers.txt
    echo 1.5 0 2.5 >exact.txt
    echo 1.5 1e-30 2.5 >actual.txt
    expect 0 passed compare exact.txt exact.txt --op dot --row-pointers pointers.txt
    expect 1 'one output \(1\)' compare actual.txt exact.txt --op dot --row-pointers pointers.txt
}

test_trouble_exits_2_and_names_the_cause() {
    dump
    head -c 1000 good.npy >cut.npy
    head -c 40 good.npy >stub.npy
    expect 2 'cut.npy is truncated' compare cut.npy exact.npy "${dot[@]}"
    expect 2 'stub.npy is truncated' compare stub.npy exact.npy "${dot[@]}"
    expect 2 'shape \[40, 600\], but expected has shape \[40, 30\]' compare a.npy exact.npy "${dot[@]}"
    expect 2 "dtype '<c8'" compare complex.npy exact.npy "${dot[@]}"
    expect 2 'version 4' compare future.npy exact.npy "${dot[@]}"
    expect 2 'neither .npy nor text' compare good.bin exact.npy "${dot[@]}"
    expect 2 'has 4800 bytes.*truncated' compare good.bin exact.npy "${dot[@]}" --dtype f32 --shape 40,31
    expect 2 'cannot open absent.npy' compare absent.npy exact.npy "${dot[@]}"
    expect 2 'needs --n' compare good.npy exact.npy
    expect 2 'only one file' compare - - "${dot[@]}" <good.npy
}

test_large_files_take_no_heap() {
    [ -z "$SANITIZERS" ] || skip 'the sanitizers need more memory than that'
    truncate -s 200M big.bin
    ulimit -d 20000
    expect 0 'passed: 52428800' compare big.bin - --dtype f32 --shape 52428800 --n 8 --format raw <big.bin
}

test_colour_only_on_a_terminal() {
    needs_terminal
    echo 1.5 >a.txt
    export TERM=xterm
    NO_COLOR= script -qec "'$build/tolcal' compare a.txt a.txt --n 2" /dev/null >out
    grep -q $'\033\\[1;32m' out
    NO_COLOR=1 script -qec "'$build/tolcal' compare a.txt a.txt --n 2" /dev/null >out
    lacks $'\033'
}

test_fused_ops_by_name() {
    printf '1,0\n0,2\n' >x.csv
    printf '1,1\n0,2\n' >y.csv
    expect 0 passed tolcal compare y.csv --op cumsum --input x.csv --decimal point
    printf '1,0\n0.05580722,1.8883856\n' >y.csv
    attention=(y.csv --decimal point --op attention --input x.csv --input-b x.csv)
    expect 0 passed tolcal compare "${attention[@]}" --input-c x.csv --causal
    expect 1 FAILED tolcal compare "${attention[@]}" --input-c x.csv
    expect 2 'needs --input-c' tolcal compare "${attention[@]}"
    expect 2 'cannot be 0' tolcal compare "${attention[@]}" --input-c x.csv --softmax-scale 0
    echo 0.31326169 0.0 >losses.txt
    printf '\0\0\0\0\x9c\xff\xff\xff' >targets.bin # 0 and -100
    entropy=(--op cross-entropy --decimal point --input x.csv --input-b targets.bin --dtype-b i32 --input-b-shape 2)
    expect 0 passed tolcal compare losses.txt "${entropy[@]}"
    echo 0.31326169 0.12692801 >losses.txt
    expect 1 FAILED tolcal compare losses.txt "${entropy[@]}"
    expect 2 'a convolution needs' tolcal compare y.csv --op conv2d --decimal point --input x.csv --input-b x.csv
}

run_tests
