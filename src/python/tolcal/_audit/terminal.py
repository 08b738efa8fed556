"""The short list at the end of a run."""

from collections import Counter
from collections.abc import Iterator

from .findings import Finding, Row, Site, counts_of, sites_of
from .sample import STANDS_OUT

LISTED = 10
REASONS_LISTED = 5


def number(x: float | None, digits: int = 2) -> str:
    """As one would type it: 1e-5, and not 1e-05."""
    if x is None:
        return "?"
    return f"{x:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def tolerances(atol: float | None, rtol: float | None) -> str:
    return f"atol={number(atol, 6)}, rtol={number(rtol, 6)}"


def chance(p: float | None) -> str:
    if p is None:
        return "?"
    return "nearly every seed" if p > 0.9 else f"1 seed in {float(f'{1 / p:.2g}'):g}"


def tally(findings: list[Finding]) -> str:
    counts = counts_of(findings)
    return ", ".join(
        f"{n} {verdict}" for verdict, n in counts.items() if n or verdict == "unjudged"
    )


def fault_of(finding: Finding) -> str:
    said = f"{finding.kernel} is off by {number(finding.error)} of its RMS"
    if finding.verdict == "undecided":
        advice = "; try --tolcal-audit-reruns" if finding.needs_reruns else ""
        return f"{said}, which may be noise or a mistake: {finding.reason}{advice}"
    return f"{said}, and {'the test passes' if finding.held else 'the test fails too'}"


def _lines_of_row(row: Row) -> Iterator[str]:
    if row.atol is not None:
        said = f"{tolerances(row.atol, row.rtol)} catches errors from {number(row.test_resolution)}"
        if row.resolution is not None:
            said += f" (tolcal: {number(row.resolution)})"
        if row.zeros_pass:
            said += "; zeros would pass"
        if "flaky" in row.concerns:
            said += f"; a correct kernel fails on {chance(row.flake_chance)}"
        yield said
    if row.obstacle:
        yield f"no suggestion: {row.obstacle}"
    elif row.suggested_atol is not None:
        suggested = tolerances(row.suggested_atol, row.suggested_rtol)
        yield f"use {suggested}, which catches errors from {number(row.suggested_resolution)}"


def _lines_of_site(site: Site) -> Iterator[str]:
    yield f"{site.place}: {', '.join(site.concerns)}"
    for finding in site.faults:
        yield f"    {finding.test.rpartition('::')[2]}: {fault_of(finding)}"
    for reason in dict.fromkeys(finding.reason for finding in site.vacuous):
        yield f"    {reason}"
    for row in (row for row in site.rows if row.concerns):
        for i, line in enumerate(_lines_of_row(row)):
            yield f"    {'' if i else row.dtype:9} {line}"


def unseen_line(unseen: list[str]) -> str:
    more = f" and {len(unseen) - REASONS_LISTED} more" if unseen[REASONS_LISTED:] else ""
    listed = ", ".join(unseen[:REASONS_LISTED])
    return f"These tests ran a kernel, but made no comparison that was seen: {listed}{more}"


def lines(findings: list[Finding]) -> Iterator[str]:
    sites = sites_of(findings)
    concerning = [site for site in sites if site.concerns]
    for site in concerning[:LISTED]:
        yield from _lines_of_site(site)
    if more := concerning[LISTED:]:
        counts = Counter(site.concerns[0] for site in more)
        said = ", ".join(f"{count} {concern}" for concern, count in counts.items())
        yield f"and {len(more)} more places ({said}); --tolcal-audit=FILE.html shows them all"
    unjudged: dict[str | None, list[Finding]] = {}
    for finding in (
        finding
        for finding in findings
        if finding.verdict == "unjudged" and not finding.proves_nothing
    ):
        unjudged.setdefault(finding.reason, []).append(finding)
    # One that stands out may hide a bug, so it comes before those that are many.
    groups = sorted(
        unjudged.values(), key=lambda group: (group[0].reason != STANDS_OUT, -len(group))
    )
    for first, *rest in groups[:REASONS_LISTED]:
        others = f" and {len(rest)} more" if rest else ""
        yield f"{first.place}{others}: unjudged: {first.reason}"
    yield f"Comparisons: {tally(findings)}. Places: {len(sites)}, {len(concerning)} of concern."
