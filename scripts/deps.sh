#!/bin/sh
# usage: deps.sh install            installs what the build and the tests lack
#        deps.sh require build|test fails, naming it, if something is missing
set -u
CC=${CC:-cc}

# What needs it | its name | a header or a command | packages for apt, dnf, pacman and Homebrew
needs='build|a C compiler|stdio.h|build-essential|gcc|base-devel|llvm
build|GSL|gsl/gsl_cdf.h|libgsl-dev|gsl-devel|gsl|gsl
build|libcsv|csv.h|libcsv-dev|libcsv-devel|libcsv|libcsv
build|OpenMP|omp.h|libomp-dev|libomp-devel|openmp|libomp
test|cmocka|cmocka.h|libcmocka-dev|libcmocka-devel|cmocka|cmocka
test|a C++ compiler|c++|g++|gcc-c++|gcc|llvm
test|jq|jq|jq|jq|jq|jq'

# On macOS, OpenMP lies apart from Homebrew's other headers, and the build can do without it.
packages=4
case $($CC -dumpmachine 2>/dev/null) in *darwin* | *macos*)
    packages=7
    CPPFLAGS="${CPPFLAGS:-} -I$(brew --prefix 2>/dev/null)/opt/libomp/include"
    needs=$(echo "$needs" | sed 's/^build|OpenMP/speed|OpenMP/')
    ;;
esac

have() {
    case $1 in
    *.h) echo "#include <$1>" | $CC ${CPPFLAGS:-} -E -x c - >/dev/null 2>&1 ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

# Prints the lines of $needs that are missing, for one purpose or for all.
missing() {
    echo "$needs" | grep "^${1:-}" | while IFS='|' read -r purpose name probe names; do
        # gcc brings its own OpenMP, so do not ask for one before there is a compiler.
        [ "$name" = OpenMP ] && ! have stdio.h && continue
        have "$probe" || echo "$purpose|$name|$probe|$names"
    done
}

field() {
    echo "$lacking" | cut -d'|' -f"$1" | paste -s -d"$2" -
}

if [ "$1" = require ]; then
    lacking=$(missing "$2")
    [ -z "$lacking" ] && exit 0
    echo "Missing: $(field 2 , | sed 's/,/, /g'). Run \`make deps\`, or install: $(field $packages ' ')" >&2
    exit 1
fi

lacking=$(missing)
if [ -z "$lacking" ]; then
    echo "deps: everything is installed."
    exit 0
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if [ $packages = 7 ] && have brew; then
    command=" brew install $(field 7 ' ')"
elif have apt-get; then
    command="$sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(field 4 ' ')"
elif have dnf; then
    command="$sudo dnf install -y $(field 5 ' ')"
elif have pacman; then
    command="$sudo pacman -S --needed --noconfirm $(field 6 ' ')"
else
    echo "deps: found no apt-get, dnf, pacman or brew. Please install: $(field 2 ,)" >&2
    exit 1
fi
echo "deps: installing $(field 2 , | sed 's/,/, /g'):$command"
sh -c "$command" && "$0" require ''
