#!/bin/bash
# The cases of noise that the Python driver is held to.
. "$(dirname "$0")/../tap.sh"

test_the_vectors_are_what_the_library_writes_now() {
    "$build/tests/write-vectors" .
    diff -r -x write.c . "$root/tests/vectors"
}

run_tests
