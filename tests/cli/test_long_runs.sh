#!/bin/bash
# Long runs: interruptions, shards, drift and envelopes.
. "$(dirname "$0")/../tap.sh"

cases=(--backend cpu --op sum,dot --order serial --layout rows,nn,csr --data randn,uniform --sizes 3,40,700 --trials 5000)

test_an_interrupted_run_resumes_to_the_same_bytes() {
    local trials=600000
    [ -z "$SANITIZERS" ] || trials=40000 # which then take as long
    local run=(measure --backend cpu --threads 1 --sizes 100,2000 --data randn,uniform --trials $trials)
    tolcal "${run[@]}" --into whole
    mkdir cut
    echo old >cut/measurements.csv
    for signal in TERM KILL; do
        "$build/tolcal" "${run[@]}" --into cut 2>out &
        timeout 60 sh -c 'until ls cut/checkpoint-*.csv; do sleep 0.05; done'
        sleep 0.2
        kill -$signal $!
        ! wait $! || die 'the run ended before it could be interrupted'
        [ "$(cat cut/measurements.csv)" = old ]
        ls cut >out
        lacks '\.tmp$'
    done
    grep -q ",$trials,0,[1-9]" cut/checkpoint-*.csv
    expect 0 resuming tolcal "${run[@]}" --into cut
    diff -r whole cut
}

test_a_failed_write_leaves_the_old_files() {
    tolcal measure "${cases[@]}" --into a
    tolcal fit a
    tolcal emit a -o a/a.h
    cp -r a before
    limited() { (ulimit -f 1 && tolcal "$@" 2>&1) | cat; }
    expect 2 'cannot write a/checkpoint.*too large' limited measure "${cases[@]}" --seed 2 --into a
    expect 2 'cannot write a/curves.csv: File too large' limited fit a
    expect 2 'cannot write a/a.h: File too large' limited emit a -o a/a.h
    expect 2 'No space left' tolcal emit a -o /dev/full
    diff -r before a
}

test_merged_shards_equal_the_single_run() {
    tolcal measure "${cases[@]}" --into whole
    for i in 1 2 3; do tolcal measure "${cases[@]}" --shard $i/3 --into s$i; done
    tolcal merge s3 s1 s2 --into merged
    cmp whole/measurements.csv merged/measurements.csv
    expect 2 'shard 2/3 is missing' tolcal merge s1 s3 --into x
    expect 2 's1 and s1 are both shard 1/3' tolcal merge s1 s1 s2 s3 --into x
    tolcal measure "${cases[@]}" --shard 2/3 --seed 2 --into other
    expect 2 'other is not from the same run as s1: it has another seed' tolcal merge s1 other s3 --into x
    tolcal measure --backend cpu --sizes 8 --shard 2/3 --into other
    expect 2 'another plan' tolcal merge s1 other s3 --into x
    expect 2 'shard 1 of 3' tolcal fit s1
    expect 2 'from 1 to 3' tolcal measure "${cases[@]}" --shard 0/3 --into x
    [ ! -e x ]
}

test_merged_shards_keep_the_order_of_a_cases_kernels() {
    local run=(measure --backend cpu --op sum,dot --dtype f32,tf32 --order parallel,serial --layout rows,nn --sizes 33 --trials 5000)
    tolcal "${run[@]}" --into whole
    for i in 1 2; do tolcal "${run[@]}" --shard $i/2 --into s$i; done
    tolcal merge s2 s1 --into merged
    cmp whole/measurements.csv merged/measurements.csv
}

test_shards_under_gnu_parallel() {
    parallel --version 2>/dev/null | grep -q GNU || skip 'GNU parallel is not installed'
    tolcal measure "${cases[@]}" --into whole
    HOME=$PWD parallel "$build/tolcal" measure "${cases[@]}" --shard {}/7 --into shards/{} ::: $(seq 7)
    tolcal merge shards/* --into merged
    cmp whole/measurements.csv merged/measurements.csv
}

test_two_seeds_are_no_drift() {
    tolcal measure "${cases[@]}" --into a
    for seed in 2 3 4; do
        tolcal measure "${cases[@]}" --seed $seed --into b
        expect 0 '^0 worse, 0 better, 24 within' tolcal diff a b
    done
    expect 0 '^0 worse, 0 better' tolcal diff "$root/tables/portable" b
}

test_drift_and_an_envelope_that_covers_it() {
    local run=(measure --backend cpu --sizes 64,512,4096 --data randn,uniform --trials 5000)
    tolcal "${run[@]}" --order tree --into good
    tolcal "${run[@]}" --order serial --seed 2 --into bad
    sed -i 's/,tree,fma,tree,/,serial,fma,serial,/' good/measurements.csv
    expect 1 '^worse +[89]\.[0-9]*x .*data=randn.* n=4096  NEEDS MORE ROOM' tolcal diff good bad
    expect 0 '^better' tolcal diff bad good
    tolcal merge --envelope good bad --into fleet
    expect 0 'in 0 of' tolcal diff fleet bad
    tolcal fit bad
    for profile in bad fleet; do tolcal query --profile $profile --order serial --n 3000 --json; done | jq -s . >out
    holds '.[1].atol >= .[0].atol and .[1].rtol >= .[0].rtol and .[1].profile == "fleet"'
    expect 2 'repeats a run' tolcal merge --envelope good good --into x
}

run_tests
