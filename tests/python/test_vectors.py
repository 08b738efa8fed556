"""What the driver restates of the noise model, against the library's own values."""

import json
from pathlib import Path

import pytest
import torch
from tolcal._binding import c
from tolcal._rerun import edges, noise
from tolcal._torch.rules.attention import normaliser

TYPES = {"f32": torch.float32, "f64": torch.float64, "f16": torch.float16, "bf16": torch.bfloat16}
TYPES |= {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "i8": torch.int8}
OPS = {"less": torch.lt, "less_equal": torch.le, "greater": torch.gt, "greater_equal": torch.ge}
OPS |= {"maximum": torch.maximum, "minimum": torch.minimum, "equal": torch.eq}


def cases(name):
    found = json.loads((Path(__file__).parents[1] / "vectors" / f"{name}.json").read_text())
    assert len(found) > 5
    return found


def tensors(case, names, dtype=torch.float64):
    return (torch.tensor([case[name]], dtype=dtype) for name in names.split())


def test_roundings():
    for case in cases("roundings"):
        error = noise.rounding_error(*tensors(case, "x spacing phase kept_within"))
        assert error.item() == pytest.approx(case["error"], rel=1e-9, abs=0), case


def test_additions():
    for case in cases("additions"):
        operands = tensors(case, "term highest phase")
        error = noise.addition_error(TYPES[case["acc"]], *operands, bool(case["alike"]))
        assert error.item() == pytest.approx(case["error"], rel=1e-9, abs=0), case


def test_functions():
    for case in cases("functions"):
        e, (x, other, y) = c.Noise(**case["noise"]), tensors(case, "x other y")
        deviation = noise.function_deviation(e, x, y).item()
        assert deviation == pytest.approx(case["deviation"], rel=1e-12, abs=0), case
        assert noise.is_exact_result(e, case["op"], x, other, y).item() == case["is_exact"], case


def evaluator(case):
    exact, noisy, other = tensors({"other": 0} | case, "exact noisy other")
    name = case.get("dtype", case["op"])
    if name in TYPES:
        return lambda move: move(exact, noisy).to(TYPES[name]).double()
    if name in OPS:
        return lambda move: OPS[name](move(exact, noisy), other).double()
    return lambda move: getattr(torch, name)(move(exact, noisy))


def test_kinks():
    for case in cases("kinks"):
        result = edges.near_kink(evaluator(case)).item()
        assert result == pytest.approx(case["result"], rel=1e-12, abs=0), case


def test_jumps():
    for case in cases("jumps"):
        grid = None if case["op"] in OPS else TYPES.get(case.get("dtype"), torch.int64)
        assert edges.near_jump(evaluator(case), grid).item() == case["result"], case


def test_attentions_weights():
    for case in cases("weight_scales"):
        (total,) = tensors(case, "total")
        assert (total * normaliser(total)).item() == pytest.approx(case["scale"], rel=1e-15), case
