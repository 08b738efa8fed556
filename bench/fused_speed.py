"""A fused check's time on one core, over that of its peer in the same run; and its memory."""

import argparse
import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tolcal
import torch
import torch.nn.functional as F
from fused.cases import Case
from graphs import Graph
from torch import Tensor

REPEATS = 3
attention = F.scaled_dot_product_attention


def seconds(*jobs: Callable[[], object]) -> list[float]:
    """Each job's best time. They take turns, so that a busy spell slows them all."""
    best = [float("inf")] * len(jobs)
    for _ in range(REPEATS):
        for i, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[i] = min(best[i], time.process_time() - start)
    return best


def extra_megabytes(work: Callable[[], object]) -> float:
    def status(name: str) -> float:
        return int(Path("/proc/self/status").read_text().split(name)[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again, unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = status("VmRSS:")
    assert work()
    return status("VmHWM:") - before


def row(what: str, in_c: float | None, in_python: float, target: float, unit: str = "") -> None:
    figures = ["" if x is None else f"{x:.{1 if x < 100 else 0}f}{unit}" for x in (in_c, in_python)]
    missed = ", MISSED" if max(in_c or 0, in_python) > target else ""
    print(f"| {what} | {' | '.join(figures)} | {target}{unit}{missed} |", flush=True)


def report_on(wrong: Tensor, reference: Callable[..., Tensor], *inputs: Tensor) -> str:
    try:
        tolcal.assert_close(wrong, reference, *inputs)
    except AssertionError as failure:
        return str(failure)
    raise RuntimeError("a wrong result passed")


def case_of(family: str, reference: Callable[..., Tensor], *inputs: Tensor) -> Case:
    return Case(family, "", reference, inputs, {}, {}, {})


def time_a_check(what: str, case: Case, wrong: list[Tensor]) -> None:
    right, graph = case.reference(*case.inputs), Graph(case)
    assert graph.validate(right) and not any(map(graph.validate, wrong))
    doubles = [x.double() for x in case.inputs]
    unit, in_c, in_python = seconds(
        lambda: case.reference(*doubles),
        lambda: graph.validate(right),
        lambda: tolcal.assert_close(right, case.reference, *case.inputs),
    )
    row(f"{what}, in evaluations in double", in_c / unit, in_python / unit, 8)

    def failing(y: Tensor) -> list[float]:
        return seconds(
            lambda: graph.validate(y), lambda: report_on(y, case.reference, *case.inputs)
        )

    slowest = [max(each) for each in zip(*map(failing, wrong), strict=True)]
    row("Its slowest failure, in passes", slowest[0] / in_c, slowest[1] / in_python, 3)


def one_head() -> None:
    """A wrong scale, which no suspect is tried for; and a dropped key, which they all are."""
    q, k, v = torch.randn(3, 1, 1, 2048, 128).bfloat16()
    wrong = [attention(q, k, v, scale=0.09), attention(q, k[..., 1:, :], v[..., 1:, :])]
    time_a_check("bf16 attention, 2048 x 128", case_of("attention", attention, q, k, v), wrong)


def mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def one_token() -> None:
    shapes = (11008, 4096), (11008, 4096), (4096, 11008)
    x = torch.randn(1, 4096).bfloat16()
    gate, up, down = (torch.randn(shape).div_(shape[1] ** 0.5).bfloat16() for shape in shapes)
    wrong = [mlp(x, up, gate, down), mlp(x, gate[8:], up[8:], down[:, 8:])]
    time_a_check("A bf16 MLP, 4096 x 11008", case_of("swiglu", mlp, x, gate, up, down), wrong)


def loop() -> None:
    def scan(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
        state, rows = torch.zeros(32, 32), []
        for t in range(len(q)):
            state = state * g[t].exp() + k[t].float()[:, None] * v[t].float()
            rows.append((q[t].float()[:, None] * state).sum(0))
        return torch.stack(rows).half()

    inputs = *torch.randn(3, 128, 32).half(), F.logsigmoid(torch.randn(128) + 4)
    y = scan(*inputs)
    unit, check = seconds(
        lambda: [scan(*inputs) for _ in range(20)], lambda: tolcal.assert_close(y, scan, *inputs)
    )
    row("A loop over 128 tokens, in its own run times", None, 20 * check / unit, 150)


def measure_memory(what: str, case: Case, target: int) -> None:
    y, graph = case.reference(*case.inputs), Graph(case)
    in_c = extra_megabytes(lambda: graph.validate(y))
    in_python = extra_megabytes(lambda: tolcal.check(y, case.reference, *case.inputs))
    row(f"{what}: memory beyond the inputs", in_c, in_python, target, " MB")


def many_heads() -> None:
    for keys, target in (2048, 400), (8192, 4000):
        case = case_of("attention", attention, *torch.randn(3, 1, 8, keys, 128).bfloat16())
        measure_memory(f"8 heads of {keys} keys", case, target)


def vocabulary() -> None:
    def loss(logits: Tensor, targets: Tensor) -> Tensor:
        """Over so many classes, F.cross_entropy's CPU kernel is biased enough to fail."""
        return logits.logsumexp(-1) - logits.gather(-1, targets[:, None])[:, 0]

    logits = torch.empty(4096, 128256).normal_()
    case = case_of("cross_entropy", loss, logits, torch.randint(128256, (4096,)))
    measure_memory("f32 cross-entropy of 4096 x 128256", case, 4000)


def little_touched() -> None:
    def append(cache: Tensor, k: Tensor) -> Tensor:
        cache[:, :, 100] = k * 0.3
        return cache

    def look_up(table: Tensor, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, table) * 0.3

    cache = torch.empty(4, 32, 4096, 128, dtype=torch.bfloat16).normal_()
    table, k = cache.view(-1, 4096), torch.randn(4, 32, 128).bfloat16()
    jobs: list[tuple[str, Any, tuple[Tensor, ...]]] = [
        ("Writing a token into a 134 MB cache", append, (cache, k)),
        ("Reading 8 rows of a 134 MB table", look_up, (table, torch.arange(8) * 1000)),
    ]
    for what, function, inputs in jobs:
        y = function(inputs[0].clone(), inputs[1])

        def check(y: Tensor = y, function: Any = function, inputs: Any = inputs) -> tolcal.Report:
            return tolcal.check(y, function, *inputs)

        took, a_copy = seconds(check, cache.clone)
        memory = extra_megabytes(check)
        print(f"| {what} | | {took / a_copy:.2f} copies of it, {memory:.0f} MB | |", flush=True)


def chain_of_norms(length: int, error: float) -> Callable[[], object]:
    """A check of a graph with that many reductions, one after another, and an output for each."""

    def build(g: Graph, x: int) -> list[int]:
        return [x := g.call("rms_norm", x, 0, 0.0) for _ in range(length)]

    x = torch.randn(16, 256)
    graph = Graph(case_of("norms", F.rms_norm, x), build)
    y = F.rms_norm(x.double(), (256,), eps=0).mul(1 + error * torch.randn_like(x)).float()
    assert graph.validate(*[y] * length).passed == (error == 0)
    return lambda: graph.validate(*[y] * length)


def scaling() -> None:
    for verdict, error in (("pass", 0.0), ("failure", 3e-4)):
        short, long = seconds(chain_of_norms(30, error), chain_of_norms(300, error))
        print(f"| Ten times the nodes and outputs, a {verdict} | {long / short:.1f} | | |")


PARTS = [one_head, one_token, loop, many_heads, vocabulary, little_touched, scaling]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=" ".join(part.__name__ for part in PARTS))
    chosen = parser.parse_args().parts
    torch.set_num_threads(1)
    torch.manual_seed(0)
    tolcal.assert_close(torch.ones(1), torch.exp, torch.zeros(1))  # PyTorch's imports are no check
    print("| A check of | A graph in C | From Python | Target |\n|---|--:|--:|--:|")
    for part in PARTS:
        if not chosen or part.__name__ in chosen:
            part()


if __name__ == "__main__":
    main()
