"""A sum's terms and error in PyTorch, against the library's own cases."""

import json
from pathlib import Path

import pytest
import torch
from tolcal._binding import c
from tolcal._rerun.sum_error import sum_error
from tolcal._rerun.terms import terms_of_moments, terms_of_product, terms_of_rows


def vectors(name):
    return json.loads((Path(__file__).parents[1] / "vectors" / f"{name}.json").read_text())


SERIAL = c.Noise(**vectors("sums")[0]["noise"])


@pytest.fixture(params=["whole", "in pieces"], autouse=True)
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        for module in "term_lines", "sum_error":
            monkeypatch.setattr(f"tolcal._rerun.{module}.piece_size", lambda x: 10)


def lines():
    """On the default device, as the indices into them are."""
    return torch.tensor(vectors("lines"), dtype=torch.float32)


def assert_matches(case, terms, y):
    rows, columns, *wanted = torch.tensor(case["outputs"], dtype=torch.float64).T
    noise = c.Noise(**case["noise"])
    deviations, biases = sum_error(noise, terms, y, bool(case.get("is_mean")))
    found = [terms.scale, terms.magnitude, terms.climb, deviations, biases]
    rtol = 1e-8 if y.dtype == torch.float64 else 1e-4
    for name, got, want in zip("smcdb", found, wanted[1:], strict=True):
        got = torch.zeros_like(y) if got is None else got
        got = got.reshape(len(y), -1)[rows.long(), columns.long()].double()
        unit = wanted[4] if name == "b" else want  # a bias is a difference
        assert ((got - want).abs() <= rtol * (unit + want.abs())).all(), (name, got, want)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("case", vectors("sums"))
def test_sums_match_the_library(case, dtype):
    x = lines()[:, : case["n"]]
    y = x.double().mean(-1) if case["is_mean"] else x.double().sum(-1)
    assert_matches(case, terms_of_rows(x.to(dtype), bool(case["exact"])), y.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("case", vectors("products"))
def test_products_match_the_library(case, dtype):
    a, b = (lines()[case[side], : case["n"]] for side in ("rows", "columns"))
    y = a.double() @ b.double().T
    assert_matches(case, terms_of_product(a.to(dtype), b.T, exact=True), y.to(dtype))


@pytest.mark.parametrize("rows", [2, 20])
def test_each_matrix_of_a_batch_is_sized_alone(rows):
    a, b = (
        lines()[torch.randint(len(lines()), (3, 1, rows))].double(),
        lines()[torch.arange(44) % 11],
    )
    b = b.view(2, 22, -1).mT.double()
    together, _ = sum_error(SERIAL, terms_of_product(a, b), a @ b, False)
    alone, _ = sum_error(SERIAL, terms_of_product(a[2, 0], b[1]), a[2, 0] @ b[1], False)
    torch.testing.assert_close(together[2, 1], alone, atol=0, rtol=1e-9)


@pytest.mark.parametrize("is_mean", [False, True])
@pytest.mark.parametrize("row", range(len(vectors("lines"))))
def test_moments_with_their_operand_give_what_a_row_does(row, is_mean):
    x = lines()[row].double()
    add = torch.mean if is_mean else torch.sum
    terms = terms_of_moments(len(x), add(x.abs()), add(x * x), [x], True, is_mean)
    found = sum_error(SERIAL, terms, add(x), is_mean)
    wanted = sum_error(SERIAL, terms_of_rows(x, True), add(x), is_mean)
    torch.testing.assert_close(found, wanted, atol=0, rtol=1e-9)


def test_what_is_not_finite_spoils_no_other_output():
    a, b = torch.randn(2, 40, 40).double()
    a[3, 5], b[7, 9] = torch.inf, torch.nan
    for terms, y in ((terms_of_product(a, b), a @ b), (terms_of_rows(a), a.sum(-1))):
        deviations, _ = sum_error(SERIAL, terms, y, False)
        assert torch.equal(deviations > 0, y.isfinite()) and deviations.isfinite().all()


@pytest.mark.parametrize("shape", [(0, 20), (3, 0)])
def test_no_terms_have_no_error(shape):
    a, b = torch.ones(shape), torch.ones(shape[1], 4)
    for terms, y in ((terms_of_product(a, b, True), a @ b), (terms_of_rows(a, True), a.sum(-1))):
        deviations, biases = sum_error(SERIAL, terms, y, False)
        assert torch.equal(deviations, torch.zeros_like(y)) and biases is None
