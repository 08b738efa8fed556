"""What the audit found at each comparison, and at each place in the source."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .sample import OUTLIER_FACTOR

# Each is worst first. A concern is what is the matter with a place.
VERDICTS = ("wrong", "imprecise", "undecided", "approximate", "noisy", "right", "unjudged")
CONCERNS = ("wrong", "imprecise", "proves-nothing", "undecided", "zeros-pass", "flaky", "loose")
FLAKY = 1e-3  # a chance of failing a correct kernel
LOOSE = 10  # times the resolution of the tolerances that are needed


@dataclass
class Finding:
    """docs/audit.md explains the fields, which are those of the JSON. None stands for unknown."""

    test: str
    place: str
    verdict: str = "unjudged"
    reason: str | None = None
    held: bool = True
    kernel: str | None = None
    side: str | None = None
    dtype: str | None = None
    atol: float | None = None
    rtol: float | None = None
    test_resolution: float | None = None
    resolution: float | None = None
    zeros_pass: bool | None = None
    flake_chance: float | None = None
    suggested_atol: float | None = None
    suggested_rtol: float | None = None
    largest: float | None = None
    difference: float | None = None
    error: float | None = None
    report: str | None = None
    obstacle: str | None = None
    proves_nothing: bool = False
    sampled: bool = True
    needs_reruns: bool = False
    source: str = ""
    via: list[str] = field(default_factory=list)

    @property
    def is_faulty(self) -> bool:
        return self.verdict in ("wrong", "imprecise")

    @property
    def is_judged(self) -> bool:
        return self.verdict not in ("unjudged", "undecided")


def _largest(values: Iterable[float | None]) -> float | None:
    """An output that is all zeros has no relative error to catch, and its infinity is left out."""
    return max((x for x in values if x is not None and x < math.inf), default=None)


def _worst(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda f: (VERDICTS.index(f.verdict), -(f.error or 0)))


def _obstacle_to(findings: list[Finding], resolution: float | None) -> str | None:
    """Why the widest of their suggestions, which has that resolution, does not serve them all."""
    if own := next((finding.obstacle for finding in findings if finding.obstacle), None):
        return own
    if (resolution or 0) >= 1:
        return "its cases differ so in scale that what one needs passes zeros in another"
    covered = _largest(f.difference for f in findings if f.suggested_atol is not None)
    largest = _largest(f.difference for f in findings)
    if covered is not None and largest and largest > OUTLIER_FACTOR * covered:
        return "a case that was not judged differs more than those that were"
    return None


@dataclass
class Row:
    """The comparisons of one type at one place. Each figure is the worst of theirs."""

    dtype: str
    verdict: str
    atol: float | None
    rtol: float | None
    test_resolution: float | None
    resolution: float | None
    zeros_pass: bool
    flake_chance: float | None
    suggested_atol: float | None
    suggested_rtol: float | None
    suggested_resolution: float | None
    obstacle: str | None

    @staticmethod
    def of(dtype: str, findings: list[Finding]) -> "Row":
        def largest(name: str) -> float | None:
            return _largest(getattr(finding, name) for finding in findings)

        loosest = max(findings, key=lambda finding: finding.test_resolution or 0)
        chances = [f.flake_chance for f in findings if f.flake_chance is not None]
        atol, rtol = largest("suggested_atol"), largest("suggested_rtol")
        resolution = None
        if atol is not None and rtol is not None:
            resolution = _largest(_resolution(finding, atol, rtol) for finding in findings)
        return Row(
            dtype=dtype,
            verdict=_worst(findings).verdict,
            atol=loosest.atol,
            rtol=loosest.rtol,
            test_resolution=largest("test_resolution"),
            resolution=largest("resolution"),
            zeros_pass=any(finding.zeros_pass for finding in findings),
            flake_chance=1 - math.prod(1 - chance for chance in chances) if chances else None,
            suggested_atol=atol,
            suggested_rtol=rtol,
            suggested_resolution=resolution,
            obstacle=_obstacle_to(findings, resolution),
        )

    @property
    def looseness(self) -> float:
        if self.test_resolution is None or self.suggested_resolution is None or self.obstacle:
            return 0
        if not self.suggested_resolution:
            return math.inf if self.test_resolution else 1
        return self.test_resolution / self.suggested_resolution

    @property
    def concerns(self) -> list[str]:
        holds = {
            self.verdict: True,
            "zeros-pass": self.zeros_pass,
            "flaky": (self.flake_chance or 0) >= FLAKY,
            "loose": self.looseness >= LOOSE,
        }
        return [concern for concern in CONCERNS if holds.get(concern)]


def _resolution(finding: Finding, atol: float, rtol: float) -> float | None:
    """That of other tolerances on the same values."""
    return rtol + atol / finding.largest if finding.largest else None


class Site:
    """A place in the source, over all its parameters."""

    def __init__(self, place: str, findings: list[Finding]) -> None:
        self.place, self.findings = place, findings
        self.worst = _worst(findings)
        known = [f for f in findings if f.verdict != "unjudged" or f.test_resolution is not None]
        known = [f for f in known if not f.proves_nothing]
        types = sorted({finding.dtype or "" for finding in known})
        self.rows = [Row.of(t, [f for f in known if (f.dtype or "") == t]) for t in types]
        self.vacuous = [finding for finding in findings if finding.proves_nothing]
        concerns = {concern for row in self.rows for concern in row.concerns}
        concerns |= {"proves-nothing"} if self.vacuous else set()
        self.concerns = [concern for concern in CONCERNS if concern in concerns]
        self.reasons = Counter(f.reason for f in findings if f.verdict == "unjudged")

    @property
    def faults(self) -> list[Finding]:
        """The worst case of each faulty or undecided kernel."""
        kernels: dict[object, list[Finding]] = {}
        for f in self.findings:
            if f.is_faulty or f.verdict == "undecided":
                kernels.setdefault((f.kernel, f.verdict, *f.via), []).append(f)
        return sorted(map(_worst, kernels.values()), key=lambda f: VERDICTS.index(f.verdict))

    @property
    def rank(self) -> tuple[int, float, str]:
        if not self.concerns:
            return len(CONCERNS) + (not self.rows), 0, self.place
        size = max((row.looseness for row in self.rows), default=0)
        if self.worst.is_faulty:
            size = self.worst.error or 0
        elif self.concerns[0] == "flaky":
            size = max(row.flake_chance or 0 for row in self.rows)
        return CONCERNS.index(self.concerns[0]), -size, self.place


def sites_of(findings: list[Finding]) -> list[Site]:
    """Worst first."""
    by_place: dict[str, list[Finding]] = {}
    for finding in findings:
        by_place.setdefault(finding.place, []).append(finding)
    return sorted((Site(*item) for item in by_place.items()), key=lambda site: site.rank)


def counts_of(findings: list[Finding]) -> dict[str, int]:
    counts = Counter(finding.verdict for finding in findings)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def _fields_of(record: Finding | Row) -> dict[str, Any]:
    """JSON has no infinity. A suggestion that has an obstacle is not given."""
    fields = {
        k: None if x in (math.inf, -math.inf) or x != x else x for k, x in vars(record).items()
    }
    withheld = (name for name in fields if name.startswith("suggested_") and record.obstacle)
    return fields | dict.fromkeys(withheld)


def as_json(findings: list[Finding], unseen: list[str]) -> dict[str, Any]:
    places = [
        {
            "place": site.place,
            "verdict": site.worst.verdict,
            "concerns": site.concerns,
            "counts": counts_of(site.findings),
            "types": [_fields_of(row) for row in site.rows],
        }
        for site in sites_of(findings)
    ]
    return {
        "counts": counts_of(findings),
        "places": places,
        "comparisons": [_fields_of(finding) for finding in findings],
        "unseen": unseen,
    }
