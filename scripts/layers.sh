#!/bin/bash
# usage: layers.sh [ROOT]. Fails on an include or a call that runs against the layers, and on
# includes in a circle.
set -euo pipefail
cd "${1:-.}"
export LC_ALL=C

# A folder may use itself, and any of a lower number.
layers='src/include 1  src/core 2  src/lib 3  src/lib/noise 4  src/lib/check 5  src/lib/judge 6
        src/lib/graph/nodes 7  src/lib/graph/ops 8  src/lib/graph 9  src/lib/kernel 10
        kernels 3  src/io 11  src/backend 12  src/calibrate/store 13  src/calibrate/probe 14
        src/calibrate/fused 15  src/calibrate/measure 16  src/calibrate/fit 16
        src/calibrate/emit 17  src/calibrate/verify 17  src/cli 18'

# Prints "includer included" for each include of a file in the tree.
includes() {
    find src kernels -type f \( -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' \) -print0 |
        xargs -0 grep -HoP '^\s*#\s*include\s*["<]\K[^">]+' | while IFS=: read -r file name; do
        for folder in "${file%/*}" src src/include kernels; do
            [ ! -f "$folder/$name" ] || { echo "$file $(realpath --relative-to=. "$folder/$name")" && break; }
        done
    done
}

# Prints "caller definer name" for each of the library's functions that another file names. A header
# of a lower layer could declare it, so includes alone would not show this.
calls() {
    find src/core src/lib -type f -name '*.c' -print0 | xargs -0 awk '
        /^[a-z]/ && !/^static/ && match($0, /tolcal_[a-z0-9_]+\(/) {
            definer[substr($0, RSTART, RLENGTH - 1)] = FILENAME
        }
        !/^ *\/?\*/ {
            gsub(/"[^"]*"/, "")
            for (rest = $0; match(rest, /tolcal_[a-z0-9_]+/); rest = substr(rest, RSTART + RLENGTH))
                named[FILENAME " " substr(rest, RSTART, RLENGTH)]
        }
        END { for (use in named) if (split(use, part) && part[2] in definer) print part[1], definer[part[2]], part[2] }'
}

edges=$(includes)
{ echo "$edges" && calls; } | awk -v layers="$layers" '
    function folder_of(path,    name, longest) {
        for (name in rank)
            if (index(path, name "/") == 1 && length(name) > length(longest))
                longest = name
        if (longest == "") {
            print path " is in no layer"
            bad = 1
        }
        return longest
    }
    BEGIN { n = split(layers, words); for (i = 1; i < n; i += 2) rank[words[i]] = words[i + 1] + 0 }
    { from = folder_of($1); to = folder_of($2) }
    from != to && rank[to] >= rank[from] {
        print $1 (NF > 2 ? " calls " $3 " in " : " includes ") $2 ", against the layers"
        bad = 1
    }
    END { exit bad }'

# A .c file and its header are one unit.
sed -E 's/\.(c|h|cu|cuh)\b//g' <<<"$edges" | tsort >/dev/null
