#!/bin/bash
# The tree's layers.
. "$(dirname "$0")/../tap.sh"

test_an_include_against_the_layers_or_in_a_circle_is_found() {
    cp -a "$root"/{src,kernels} .
    "$root/scripts/layers.sh"
    echo '#include "io/diag.h"' >>src/core/words.c
    expect 1 'src/core/words.c includes src/io/diag.h, against the layers' "$root/scripts/layers.sh"
    sed -i '$d' src/core/words.c
    echo '#include "core/model.h"' >>src/core/nvfuser.c
    expect 1 'loop' "$root/scripts/layers.sh"
}

test_a_call_from_the_graphs_base_into_its_ops_is_found() {
    cp -a "$root"/{src,kernels} .
    echo '    tolcal_scalar(g, 1);' >>src/lib/graph/nodes/build.c
    expect 1 'nodes/build.c calls tolcal_scalar in src/lib/graph/ops/sources.c, against' \
        "$root/scripts/layers.sh"
}

run_tests
