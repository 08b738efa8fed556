#!/bin/bash
# usage: amalgamate.sh FOLDER PROFILE_LIST. Writes the library as FOLDER/tolcal.c, with its headers.
set -euo pipefail
export LC_ALL=C
mkdir -p "$1"
cp src/include/tolcal.h src/include/tolcal.hpp "$1"
{
    cat scripts/amalgamation.in
    find src/core src/lib -name '*.c' | sort | awk -v list="$2" '
        function copy(path,    line, name, macros, words) {
            if (seen[path]++)
                return
            print "\n/* ---- " (path == list ? "The profiles" : path) " ---- */"
            while ((getline line <path) > 0) {
                split(line, words, /[ ("]+/)
                if (line ~ /^#include "/ && words[2] != "tolcal.h") {
                    name = words[2]
                    copy(name == "profile_list.h" ? list : (name ~ /^tolcal_/ ? "gen/" : "src/") name)
                } else if (line !~ /^#pragma omp/) {
                    print line
                    if (words[1] == "#define" && path ~ /\.c$/)
                        macros = macros "#undef " words[2] "\n"
                }
            }
            close(path)
            printf "%s", macros
        }
        { copy($0) }'
} >"$1/tolcal.c"
