#!/bin/bash
# pip install, outside the checkout.
. "$(dirname "$0")/../tap.sh"

# usage: is_whole FOLDER, where pip has put the package
is_whole() {
    [ -e "$1/tolcal/py.typed" ]
    grep -q 'tolcal._pytest' "$1"/tolcal-*/entry_points.txt
    ldd "$1/tolcal/libtolcal.so" >out
    lacks 'gsl|csv|cuda'
}

# Leaves the wheel's path in $wheel. `make wheel` goes through the sdist, so that is tested too.
build_wheel() {
    python3 -c 'import auditwheel, build.env' || skip "Python's build or auditwheel is not installed"
    [ -e "$wheels/made" ] || make -C "$root" wheel WHEELS="$wheels"
    touch "$wheels/made"
    wheel=$(echo "$wheels"/tolcal-*-py3-none-manylinux*.whl)
    [ -s "$wheel" ]
}

test_the_wheel_is_manylinux_and_needs_only_numpy_and_no_compiler() {
    build_wheel
    expect 0 'platform tag: *"manylinux_2_' sh -c "python3 -m auditwheel show '$wheel' | tr '\n' ' '"
    python3 -m venv alone
    PATH=$PWD/alone/bin CC=false alone/bin/pip install -q --only-binary :all: "$wheel"
    is_whole alone/lib/python*/site-packages
    cat >use.py <<'PY'
import importlib.util, numpy as np, tolcal
assert not importlib.util.find_spec("torch") and "alone" in tolcal.__file__
a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
tolcal.assert_close(a @ b, a.astype(float) @ b, a, b)
assert tolcal.tolerance(n=99, profile="h100").profile == "h100"
tolcal.assert_kernel(lambda a, b: (b.T @ a.T).T, np.matmul, a, b)
assert tolcal.check_kernel(lambda a, b: a @ b * 1.001, np.matmul, a, b).verdict == "wrong"
PY
    env -i alone/bin/python use.py
}

test_the_wheel_audits_a_suite_with_pytorch() {
    python3 -c 'import pytest, torch, triton' || skip 'pytest, PyTorch or Triton is not installed'
    build_wheel
    python3 -m pip install -q --no-deps --no-index --target site "$wheel"
    cp -r "$root/examples/audit" .
    PYTHONPATH=$PWD/site expect 0 '^Comparisons: 3 wrong, 1 imprecise' \
        python3 -m pytest -q audit --tolcal-audit=audit.html
    grep -q '<circle class="wrong"' audit.html
}

test_from_a_git_url() {
    python3 -c 'import numpy' || skip 'NumPy is not installed'
    git -C "$root" rev-parse HEAD || skip 'this is no git checkout'
    python3 -m pip install -q --no-deps --no-cache-dir --target site "git+file://$root"
    is_whole site
    PYTHONPATH=site python3 -c 'import tolcal; assert tolcal.tolerance(op="dot", n=64).atol > 0'
}

wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
run_tests
