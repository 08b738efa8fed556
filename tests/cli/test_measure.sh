#!/bin/bash
# Plans, measuring, fitting, and the files in between.
. "$(dirname "$0")/../tap.sh"

cpu() { tolcal "$@" --backend cpu; }

plan() {
    cat >plan.csv <<'C'
mode,op,dtype,order,sizes,trials,data
short,sum dot,f32 f16,tree serial,5 100..400,3000,randn
short,sum,f32,tree serial,5 100..400,3000,uniform
long,sum,f64,tree,1000,50,
short,tanh,f32 i32,,,4096,
C
}

test_threads_change_no_byte() {
    for threads in 1 3; do
        cpu measure --op sum,dot --dtype f32,f64 --data randn,exp3 --layout rows,nt,coo --order parallel,serial \
            --sizes 1,77 --trials 5001 --seed 7 --threads $threads --into $threads
    done
    cmp 1/measurements.csv 3/measurements.csv
    grep -q '^measurements-1,sum,f32,.*,5001,0,5001,.*,cpu,.* CPU,tolcal .*,7,' 1/measurements.csv
    [ "$(ls 1)" = measurements.csv ]
}

test_a_dry_run_lists_cases_and_skips() {
    plan
    cpu measure --plan plan.csv --dry-run >cases 2>skips
    [ "$(wc -l <cases)" = 41 ]
    grep -qx 'op=dot dtype=f16 acc=f32 order=tree unit=fma data=randn layout=rows n=200 trials=3000' cases
    grep -q 'skipped op=tanh dtype=i32 .*not defined on integers' skips
    [ "$(cpu measure --plan plan.csv --mode long --dry-run | wc -l)" = 1 ]
    expect 2 'no such kernel' cpu measure --op dot --dtype bf16 --unit v100 --dry-run
    expect 2 'kept for .tolcal verify' cpu measure --data laplace --dry-run
}

test_plans_as_people_save_them() {
    plan
    cpu measure --plan plan.csv --dry-run >wanted
    { printf '\xef\xbb\xbf'; sed 's/$/\r/' plan.csv; } >1.csv
    tr , ';' <plan.csv | tr a-z A-Z >2.csv
    { echo 'My plan; second try'; echo; tr , '\t' <plan.csv; printf '\t\t\n'; } >3.csv
    sed 's/[^,]*/"&"/g' plan.csv >4.csv
    awk -F, -v OFS=, '{ print $7, (NR == 1 ? "notes" : "x"), $6, $5, $4, $3, $2, $1 }' plan.csv >5.csv
    { echo 'sep=;'; sed 's/,/ ; /g; s/3000/3000,0/' plan.csv; } >6.csv
    for file in [1-6].csv; do cpu measure --plan "$file" --dry-run | cmp - wanted; done
}

test_bad_plans_name_the_line() {
    bad() {
        printf 'mode,op,dtype,order,sizes,trials\n\n%s\n' "$1" >plan.csv
        expect 2 "plan.csv:3: $2" cpu measure --plan plan.csv --dry-run
    }
    bad long,sum,f33,tree,8,100 "unknown type 'f33'; choose from f32"
    bad short,sum,f32,tree,8,-1 'trials is -1'
    bad short,sum,f32,tree,2^50,100 'a size is 2\^50'
    bad 'short,sum,f32,tree,"1,024",100' '.*thousands'
    bad short,sum,f32,tree,8,16,100 '7 cells under a header of 6'
    bad short,sum,f32,tree,,100 'sum needs sizes'
    bad short,sum,f32,tree,8 'the cell for trials is empty'
    bad "short,sum,f32,tree,$(seq -s ' ' 20000),1" 'a cell is over 65536 bytes'
    bad "short,$(printf 'sum %.0s' {1..400}),f32,tree,$(seq -s ' ' 400),1" 'the plan has over 100000 cases'
    printf 'mode,op,dtype,sizes\n' >plan.csv
    expect 2 'plan.csv:1: the header has no column named trials' cpu measure --plan plan.csv --dry-run
}

test_calibrate_writes_a_profile_that_holds() {
    plan
    expect 0 '^sum +f32 +serial' cpu calibrate --plan plan.csv --name mine
    tolcal emit tables/mine | cmp - gen/tolcal_mine.h
    expect 0 'profile mine' tolcal query --profile mine --n 200 --order serial
    expect 0 ' 0 broke it' cpu verify mine --quick --seed 1
}

test_tables_as_people_save_them() {
    cpu measure --sizes 16,256 --trials 4000 --into a
    tolcal fit a
    tolcal emit a --prefix p | grep -v '"a"' >wanted
    mkdir b
    resave() { { echo 'Saved from a spreadsheet'; sed 's/,/;/g; s/;\([0-9]*\)\.\([0-9e-]*\)/;\1,\2/g; s/$/\r/; 1s/.*/\U&/' "a/$1"; } >"b/$1"; }
    resave curves.csv
    tolcal emit b --prefix p | grep -v '"b"' | cmp - wanted
    resave measurements.csv
    tolcal fit b
    cmp a/curves.csv b/curves.csv
}

test_damaged_tables_are_refused() {
    cpu measure --sizes 16,256 --trials 4000 --into a
    tolcal fit a
    damaged() {
        rm -rf b
        cp -r a b
        sed -i "$2" "b/$1.csv"
        expect 2 "$1.csv:2: $3" tolcal "${4:-fit}" b
    }
    damaged measurements '2s/measurements-1/measurements-4/' 'format measurements-4 is newer'
    damaged measurements '1s/histogram/bins/; 2s/measurements-1/measurements-4/' 'format measurements-4 is newer'
    damaged measurements '2s/ [1-9][0-9]* / 0 /' 'the histogram holds'
    damaged measurements '2s/\(,4000,0,4000\),[^,]*/\1,nan/' "max is 'nan'"
    damaged measurements '2s/,cpu,.*//' 'the cell for backend is empty'
    damaged curves '2s/curves-1/curves-7/' 'format curves-7 is newer' emit
    damaged curves '2s/,0,/,-1,/' '.* is -1' emit
    damaged curves '2s/,0,/,1e999,/' '.* not a finite number' emit
}

test_a_table_with_rows_missing_is_refused_but_a_sorted_one_is_not() {
    cpu measure --sizes 16,64,256 --data uniform,exp3 --trials 4000 --into a
    tolcal fit a
    mkdir b
    rewrite() { { head -n 1 a/measurements.csv && tail -n +2 a/measurements.csv | "$@"; } >b/measurements.csv; }
    rewrite sort -r
    tolcal fit b
    for edit in '/,exp3,/d' '$d' '3p' 's/,256,/,128,/'; do
        rewrite sed "$edit"
        expect 2 'b: the .* rows of the run .* are not all that it wrote' tolcal fit b
    done
    cmp a/curves.csv b/curves.csv
    rm b/curves.csv
    expect 0 'not all that it wrote' tolcal report b -o page.html
}

test_tables_saved_with_fewer_digits_are_refused() {
    rounded() {
        mkdir -p b
        awk -F, -v OFS=, -v form="$1" -v columns="$2" 'NR == 1 { split($0, name) }
            NR > 1 { for (i in name) if (name[i] ~ columns) $i = sprintf(form, $i) } 1' "$3" >"b/$(basename "$3")"
    }
    for folder in tables/portable tests/frozen/1.0/kept; do
        for form in %.2f %.3f %.2e %.4g; do
            rounded $form '^(rms|knee|slope)_' "$root/$folder/curves.csv"
            expect 2 'curves.csv: the weights have lost digits' tolcal query --n 9 --profile b
        done
        rounded %.2f '^slope_' "$root/$folder/curves.csv"
        expect 2 'lost digits' tolcal query --n 9 --profile b
        rounded %.12e '^(rms|knee|slope)_' "$root/$folder/curves.csv"
        tolcal query --n 9 --profile b
    done
    rounded %.2f '^max$' "$root/tests/frozen/1.0/kept/measurements.csv"
    expect 2 'max is .* lost digits' tolcal fit b
    awk -F, -v OFS=, 'NR == 9 { $14 = sprintf("%.9g", $14 / 2) } 1' "$root/tests/frozen/1.0/kept/measurements.csv" >b/measurements.csv
    expect 2 'csv:9: .* contradict each other' tolcal fit b
    rounded %.0f '^max$' "$root/tables/portable/measurements.csv"
    expect 2 'contradict each other' tolcal fit b
    rounded %.2f '^knee_one$' "$root/tables/portable/curves.csv"
    expect 2 'lost digits' tolcal query --n 9 --profile b
}

test_names_whose_headers_would_clash_are_refused_at_once() {
    printf 'mode,op,dtype,sizes,trials\nshort,sum,f32,4 8,2000\n' >plan.csv
    for name in h100 h100 rtx-4090 h1000; do cpu calibrate --plan plan.csv --name $name; done
    for name in H100 rtx_4090 RTX.4090 Portable; do
        expect 2 "$name would clash with the profile" cpu calibrate --plan plan.csv --name $name
    done
    [ "$(ls tables | wc -l)" = 3 ]
    expect 1 'rtx-4090 and rtx_4090 differ only in case or punctuation' "$root/scripts/profile-list.sh" portable rtx-4090 rtx_4090
}

test_a_bad_fit_is_refused_and_the_old_curves_stay() {
    cpu measure --order serial --sizes 4..2^16 --terms 2^20 --into a
    tolcal fit a
    cp a/curves.csv old
    sed -i 's/,serial,fma,/,tree,fma,/' a/measurements.csv
    expect 2 'refused the atol curve .*declare a looser order' tolcal fit a
    cpu measure --sizes 4,8 --trials 100 --into a
    expect 2 'no size has the 2000 trials' tolcal fit a
    cmp old a/curves.csv
}

test_verify_passes_portable_and_fails_it_halved() {
    expect 0 ' 0 broke it' cpu verify --profile portable --quick --seed 1
    [ "$(grep -c '^tightness' out)" = 24 ]
    awk '/^tightness/ && $6 > 1.5 { print; exit 1 }' out
    [ "$(grep -c '^ok' out)" -gt 500 ]
    mkdir halved
    awk -F, -v OFS=, 'NR == 1 { split($0, name) } NR > 1 { for (i in name) if (name[i] ~ /^(rms|knee|slope)_/) $i /= 2 } 1' \
        "$root/tables/portable/curves.csv" >halved/curves.csv
    expect 1 '^BROKEN' cpu verify halved --quick --seed 1 --op sum
}

# They add exactly at first, so the measured sizes understate how fast their error grows.
test_fp8_products_keep_their_promise_far_past_the_measured_sizes() {
    cpu measure --op dot --dtype e4m3 --unit b200 --data randn,exp2.25 --sizes 2^19 --trials 32 --into far
    expect 0 'more room than A gives in 0 of the 2 ' tolcal diff "$root/tables/portable" far
}

test_subnormal_factors_do_not_make_a_tensor_core_look_broken() {
    cpu measure --op dot --dtype f16 --unit h100 --layout nn --data exp3 --sizes 2 --trials 2^18 --into a
}

test_measuring_streams() {
    [ -z "$SANITIZERS" ] || skip 'the sanitizers need more memory than that'
    ulimit -d 100000
    cpu measure --sizes 2^24 --trials 16 --threads 2 --into a
    cpu measure --sizes 2 --trials 2e7 --threads 2 --into a
}

test_a_terminal_gets_a_progress_bar() {
    needs_terminal
    script -qec "'$build/tolcal' measure --backend cpu --sizes 64 --into a" /dev/null >out
    grep -q '\[\.*\] *0%' out
    expect 0 measured cpu measure --sizes 64 --into a
    lacks %
}

run_tests
