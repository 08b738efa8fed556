"""Holding a run against a committed file, so that only news fails.

The file names a place by its test function and its source, and not by its line.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .findings import Finding
from .sample import function_of
from .terminal import tolerances

FORMAT = "tolcal-baseline-1"
# A tolerance with more digits than this was computed from the data, and moves with the seed.
TYPED_DIGITS, ROOM_IF_COMPUTED = 4, 2

Place = dict[str, Any]  # "tolerances"; and if need be "faulty", "zeros_pass" or "proves_nothing"
Test = dict[str, Any]  # "judged", and "places"
Pair = tuple[float, float]


def _grouped(findings: list[Finding]) -> dict[str, dict[str, list[Finding]]]:
    tests: dict[str, dict[str, list[Finding]]] = {}
    for finding in findings:
        tests.setdefault(function_of(finding.test), {}).setdefault(finding.source, []).append(
            finding
        )
    return tests


def _case_of(finding: Finding) -> str:
    return finding.test.removeprefix(function_of(finding.test))


def _place_of(findings: list[Finding]) -> Place:
    pairs = {(f.atol, f.rtol) for f in findings if f.atol is not None and f.rtol is not None}
    place = {
        "tolerances": [f"atol={atol:.6g}, rtol={rtol:.6g}" for atol, rtol in sorted(pairs)],
        "faulty": sorted({f"{f.verdict}{_case_of(f)}" for f in findings if f.is_faulty}),
        "zeros_pass": sorted({_case_of(f) or "[]" for f in findings if f.zeros_pass}),
        "proves_nothing": sorted({_case_of(f) or "[]" for f in findings if f.proves_nothing}),
    }
    return {name: entries for name, entries in place.items() if entries}


def _count_judged(places: dict[str, list[Finding]]) -> int:
    return sum(f.is_judged and f.sampled for findings in places.values() for f in findings)


def _pairs_of(place: Place) -> set[Pair]:
    parts = (
        [part.partition("=")[2] for part in text.split(",")] for text in place.get("tolerances", ())
    )
    return {(float(atol), float(rtol)) for atol, rtol in parts}


def _is_within(new: float, old: float) -> bool:
    is_typed = float(f"{old:.{TYPED_DIGITS}g}") == old
    return new <= old * (1 if is_typed else ROOM_IF_COMPUTED)


def _looser(now: set[Pair], before: set[Pair]) -> list[Pair]:
    """Each new pair is held against those that it may have replaced."""
    replaced = before - now or before
    return [
        pair
        for pair in sorted(now - before)
        if before and not any(all(map(_is_within, pair, old)) for old in replaced)
    ]


def _news_at(findings: list[Finding], old: Place, old_pairs: set[Pair]) -> Iterator[str]:
    now, where = _place_of(findings), findings[0].place
    faulty_before = {entry.partition("[")[2] for entry in old.get("faulty", ())}
    for finding in (finding for finding in findings if finding.is_faulty):
        # Outside the sample, another case of a known fault may be the one that stands out.
        is_known = _case_of(finding)[1:] in faulty_before or (faulty_before and not finding.sampled)
        if not is_known:
            yield f"{where}: {finding.test.rpartition('::')[2]} is now {finding.verdict}"
    for name, said in (
        ("zeros_pass", "zeros would now pass"),
        ("proves_nothing", "it now proves nothing"),
    ):
        if set(now.get(name, ())) - set(old.get(name, ())):
            yield f"{where}: {said}"
    for pair in _looser(_pairs_of(now), old_pairs):
        yield f"{where}: {tolerances(*pair)} is looser than before"


class Baseline:
    def __init__(self, path: Path, must_exist: bool) -> None:
        """Raises ValueError or OSError, with the reason, if the file is no baseline."""
        self.path = path
        self.tests: dict[str, Test] = {}
        self.selection = ""
        if not must_exist and not path.exists():
            return
        stored = json.loads(path.read_bytes())
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError(f'it is not of the format "{FORMAT}"')
        try:
            self.tests, self.selection = stored["tests"], str(stored["selection"])
            for test in self.tests.values():
                test["judged"] = int(test["judged"])
                for place in test["places"].values():
                    _pairs_of(place)
                    for entries in place.values():
                        "".join(entries)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"an entry is damaged ({type(error).__name__}: {error})") from None

    def news(self, findings: list[Finding], ran_whole: Callable[[str], bool]) -> list[str]:
        """`ran_whole` says whether this run was to have all of a test function's cases."""
        tests = _grouped(findings)
        news: list[str] = []
        for name, places in tests.items():
            old = self.tests.get(name, {}).get("places", {})
            # A comparison whose source has changed is held to the tolerances of those that are
            # gone.
            gone = {pair for key in old.keys() - places.keys() for pair in _pairs_of(old[key])}
            for key, found in places.items():
                news += _news_at(
                    found, old.get(key, {}), _pairs_of(old[key]) if key in old else gone
                )
        for name, test in self.tests.items():
            judged = _count_judged(tests.get(name, {}))
            if judged < test["judged"] and ran_whole(name):
                news.append(
                    f"{name}: {judged} comparisons were judged, and before {test['judged']}"
                )
        return list(dict.fromkeys(news))

    def updated(
        self, findings: list[Finding], ran_whole: Callable[[str], bool], selection: str
    ) -> str:
        """The file's new text. It keeps the entries of tests that this run left out."""
        tests = {name: test for name, test in self.tests.items() if not ran_whole(name)}
        for name, places in _grouped(findings).items():
            own = {key: _place_of(found) for key, found in places.items()}
            tests.setdefault(name, {"judged": _count_judged(places), "places": own})
        whole = {
            "format": FORMAT,
            "selection": self.selection if self.tests else selection,
            "tests": dict(sorted(tests.items())),
        }
        return json.dumps(whole, indent=1) + "\n"
