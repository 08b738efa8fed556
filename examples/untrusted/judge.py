"""Judges a candidate kernel that may crash, hang or cheat, and prints one JSON object.

    python judge.py PROBLEM.py CANDIDATE.py

The problem defines `reference` and `inputs()`, and the candidate defines `kernel`. The candidate
runs in a child process. That is no sandbox: it can do whatever you can, even forge its own result.
"""

import argparse
import json
import multiprocessing
import os
import runpy
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

STARTING_SECONDS = 120  # for importing PyTorch, which is not the candidate's time


def slip_in(output: Any, expected: Any) -> str | None:
    """tolcal allows a kernel any type of output, and a benchmark does not."""
    if type(output) is not type(expected) or output.dtype != expected.dtype:
        return "type"
    return "shape" if output.shape != expected.shape else None


def judge(problem_path: str, candidate_path: str, parent: Connection) -> None:
    """In the child. It tells the parent of each variant before it is run."""
    os.setsid()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    import tolcal

    problem = runpy.run_path(problem_path)
    reference, inputs = problem["reference"], problem["inputs"]
    example = inputs()
    tolcal.check_kernel(reference, reference, *example)  # which loads all that a check needs
    parent.send({"variant": None})
    try:
        kernel = runpy.run_path(candidate_path)["kernel"]
        if slip := slip_in(kernel(*inputs()), reference(*inputs())):
            parent.send({"finding": slip, "text": f"the output has the wrong {slip}"})
            return
        report = tolcal.check_kernel(
            kernel,
            reference,
            *example,
            vary="all",
            on_variant=lambda v: parent.send({"variant": v}),
        )
    except Exception as error:
        parent.send({"finding": "error", "text": repr(error)})
        return
    finding = None if report.passed else report.verdict
    if report.details["aliased_outputs"]:
        finding = "aliased"
    kinds = report.details.get("kinds")
    parent.send(
        {"finding": finding, "variant": report.variant, "text": report.text, "kinds": kinds}
    )


def judge_in_a_child(problem: str, candidate: str, seconds: float) -> dict[str, Any]:
    """`seconds` is the limit on each variant."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=judge, args=(problem, candidate, theirs))
    child.start()
    theirs.close()
    found: dict[str, Any] = {}
    try:
        while "finding" not in found:
            if ours.poll(seconds if found else STARTING_SECONDS):
                found |= ours.recv()
            else:
                found |= {"finding": "hang", "text": f"it took over {seconds:g} seconds"}
    except EOFError:
        child.join(seconds)
        found |= {"finding": "crash", "text": f"its process ended with status {child.exitcode}"}
    finally:
        assert child.pid
        with suppress(ProcessLookupError):  # with whatever it has started
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
    if "variant" not in found:
        sys.exit(f"{problem} could not be loaded")
    return {"passed": found["finding"] is None, **found}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument("candidate")
    parser.add_argument("--seconds", type=float, default=60, help="the limit on each variant")
    args = parser.parse_args()
    found = judge_in_a_child(args.problem, args.candidate, args.seconds)
    print(json.dumps(found, indent=1))
    return not found["passed"]


if __name__ == "__main__":
    sys.exit(main())
