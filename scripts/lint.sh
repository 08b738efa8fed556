#!/bin/sh
# usage: lint.sh BUILD FLAGS... Formatting and static analysis of all code; `make lint` runs it.
set -eu
build=$1
shift
sources() { find src kernels tests bench examples -type f -name "*.$1" ! -path 'tests/frozen/*/*'; }
tidy() { xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" 2>&1 | { ! grep -v ' generated\.$'; }; }

scripts/layers.sh
scripts/check-links.sh
clang-format --dry-run -Werror $(for kind in c h cu cuh cpp hpp; do sources $kind; done)

sources c | tidy -std=c11 "$@" -Itests -Igen -I"$build" -fopenmp -mavx2 -mfma -mf16c -mavx512f
# The CUDA sources are read as the stand-in compiles them.
{ sources cu | grep -v abi_check && sources cpp | grep -v stand_in; } |
    tidy -x c++ -std=c++17 -Itests/cuda -Igen "$@"
torch=$(python3 -c 'import sys; from torch.utils.cpp_extension import include_paths
print(*(f"-isystem{path}" for path in [*include_paths(), f"{sys.prefix}/include"]))')
echo tests/python/stand_in/device.cpp | tidy -std=c++20 $torch

PYTHONPATH=src/python lint-imports --no-cache >"$build/imports.log" || { cat "$build/imports.log" && exit 1; }
ruff check --quiet .
ruff format --quiet --check .
mypy --strict --no-error-summary src/python/tolcal bench
