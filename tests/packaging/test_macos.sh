#!/bin/bash
# The command and the library, compiled and linked for arm64 macOS by the `ziglang` package.
. "$(dirname "$0")/../tap.sh"

test_the_command_builds_for_macos() {
    python3 -c 'import ziglang' 2>/dev/null || skip 'the ziglang package is not installed'
    printf '#!/bin/sh\nexec python3 -m ziglang cc -target aarch64-macos "$@"\n' >cc
    chmod +x cc
    # GSL and libcsv lend their headers. Their libraries, and iconv's, hold nothing but names.
    mkdir include lib
    ln -s /usr/include/gsl /usr/include/csv.h include
    nm -u "$build/tools.a" | awk '$2 ~ /^(gsl|csv)_/ { print "char " $2 ";" }' | sort -u >names.c
    : >none.c
    ./cc -shared names.c -o lib/libgsl.dylib
    for name in gslcblas csv; do ./cc -shared none.c -o "lib/lib$name.dylib"; done
    echo 'char iconv, iconv_open, iconv_close;' >iconv.c
    ./cc -shared iconv.c -o lib/libiconv.dylib
    env -u MAKEFLAGS make -s -j2 -C "$root" all BUILD="$PWD/build" CC="$PWD/cc" AR='python3 -m ziglang ar' \
        NVCC= WERROR=1 CFLAGS=-O1 CPPFLAGS="-isystem $PWD/include" LDFLAGS="-L$PWD/lib" >log
    for made in build/tolcal build/libtolcal.so; do
        [ "$(od -An -tx4 -N8 $made)" = ' feedfacf 0100000c' ] || die "$made is no Mach-O file for arm64"
    done
}

run_tests
