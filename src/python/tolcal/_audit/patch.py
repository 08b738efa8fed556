"""The suggested tolerances as a patch, where the tolerances are literals in a call."""

import ast
import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .findings import Finding, Row
from .source import name_called, nodes_at
from .terminal import number

# A tolerance that one of these is not given is its own default, so the keyword can be added.
COMPARERS = "assert_close", "assert_allclose", "allclose", "isclose"


class Literals(NamedTuple):
    path: str
    call: ast.Call


class Edit(NamedTuple):
    line: int
    start: int  # in bytes
    end: int
    text: str


def _keywords(call: ast.Call) -> dict[str, ast.expr]:
    return {
        word.arg: word.value for word in call.keywords if word.arg in ("atol", "rtol") and word.arg
    }


def _literals_of(finding: Finding, root: Path) -> Literals | None:
    """The innermost call that spells out this comparison's tolerances."""
    for place in reversed([finding.place, *finding.via]):
        path, _, line = place.rpartition(":")
        for call in (x for x in nodes_at(str(root / path), int(line)) if isinstance(x, ast.Call)):
            given = _keywords(call)
            are_its_own = all(
                isinstance(x, ast.Constant) and x.value == getattr(finding, name)
                for name, x in given.items()
            )
            is_whole = len(given) == 2 or (
                given and name_called(call) in COMPARERS and not call.args[2:]
            )
            if are_its_own and is_whole and not path.startswith(".."):
                return Literals(path, call)
    return None


def _edits(call: ast.Call, row: Row) -> Iterator[Edit]:
    given = _keywords(call)
    suggested = {"atol": number(row.suggested_atol), "rtol": number(row.suggested_rtol)}
    for name, x in given.items():
        added = "".join(
            f", {other}={text}" for other, text in suggested.items() if other not in given
        )
        yield Edit(x.lineno, x.col_offset, x.end_col_offset or 0, suggested[name] + added)


def _diff(path: str, root: Path, edits: list[Edit]) -> Iterator[bytes]:
    before = (root / path).read_bytes().splitlines(keepends=True)
    after = list(before)
    for edit in sorted(edits, reverse=True):
        line = after[edit.line - 1]
        after[edit.line - 1] = line[: edit.start] + edit.text.encode() + line[edit.end :]
    old, new = os.fsencode(f"a/{path}"), os.fsencode(f"b/{path}")
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, old, new):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def patch_for(findings: list[Finding], root: Path) -> tuple[bytes, int]:
    """With the number of calls that it changes. Each must be of concern, and have every one of its
    comparisons judged, since the new tolerances must hold for them all."""
    calls: dict[Literals, list[Finding]] = {}
    for finding in findings:
        if literals := _literals_of(finding, root):
            calls.setdefault(literals, []).append(finding)
    edits: dict[str, list[Edit]] = {}
    count = 0
    for (path, call), found in calls.items():
        row = Row.of("", found)
        if (
            row.concerns
            and not row.obstacle
            and all(f.is_judged and not f.is_faulty for f in found)
        ):
            edits.setdefault(path, []).extend(_edits(call, row))
            count += 1
    return b"".join(
        line for path in sorted(edits) for line in _diff(path, root, edits[path])
    ), count
