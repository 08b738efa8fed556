"""The audit as one page, with no script and nothing to fetch."""

import math
from collections.abc import Iterator
from html import escape

from .findings import LOOSE, Finding, Row, Site, sites_of
from .terminal import chance, fault_of, number, tally, tolerances

# The colours are Okabe and Ito's, which stay apart in the common kinds of colour blindness.
STYLE = """
:root { color-scheme: light; }
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1b1b; background: #fff;
       max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { font-size: 1.15rem; margin-top: 2rem; }
figure { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: center; margin: 0; }
figcaption { flex: 1 1 18rem; } figcaption ul { list-style: none; padding: 0; }
figcaption li { margin: .3rem 0; }
svg { width: 36rem; max-width: 100%; font-size: 12px; }
.grid { stroke: #e6e6e6; } .guide { stroke: #555; } .guide.dashed { stroke-dasharray: 5 4; }
circle { fill: var(--colour); fill-opacity: .8; stroke: #fff; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .2rem .6rem; vertical-align: top; }
thead th { vertical-align: bottom; font-size: .85rem; }
tbody { border-top: 1px solid #ccc; } tbody:target { background: #fff8d6; }
tbody th { padding-top: .5rem; overflow-wrap: anywhere; }
.figures td { white-space: nowrap; font-variant-numeric: tabular-nums; }
code, pre { font: .85rem/1.6 ui-monospace, monospace; }
pre { white-space: pre-wrap; background: #f5f5f5; padding: .5rem; overflow-wrap: anywhere; }
.paste { user-select: all; } .aside { color: #555; }
.tag { white-space: nowrap; font-weight: normal; margin-left: .6rem; }
.tag::before { content: "\\25cf\\a0"; color: var(--colour); }
figcaption .tag { margin: 0; font-weight: bold; }
.wrong { --colour: #d55e00; } .imprecise { --colour: #cc79a7; } .zeros-pass { --colour: #000; }
.proves-nothing { --colour: #56b4e9; } .undecided { --colour: #999; }
.flaky { --colour: #0072b2; } .loose { --colour: #e69f00; } .sound { --colour: #009e73; }
"""

MEANINGS = {
    "wrong": "the kernel has an error that lasts when its inputs are nudged",
    "imprecise": "the kernel is noisier than its types explain",
    "proves-nothing": "the comparison would hold whatever the kernel gave",
    "undecided": "the kernel's error may be noise or a mistake",
    "zeros-pass": "a kernel that wrote only zeros would pass",
    "flaky": "a correct kernel could fail on another seed",
    "loose": f"the test misses errors {LOOSE} times the size that it could catch",
    "sound": "none of these",
}
HEADINGS = (
    "Type",
    "Verdict",
    "The test's tolerances",
    "They catch errors from",
    "A correct kernel fails on",
    "Tolerances to paste in",
    "They catch errors from",
    "tolcal catches errors from",
)

SIDE, MARGIN = 440, 56  # of the plot, in its own units


class _Axis:
    """Whole decades, for both directions. A value of 0 is drawn at the low end."""

    def __init__(self, values: list[float]) -> None:
        positive = [x for x in values if x > 0] or [1e-7, 1]
        self.low = math.floor(math.log10(min(positive))) - 1
        self.high = math.floor(math.log10(max(positive))) + 1

    def along(self, x: float) -> float:
        decades = math.log10(x) - self.low if x > 0 else 0
        return SIDE * decades / (self.high - self.low)

    def point(self, x: float, y: float) -> tuple[str, str]:
        return f"{MARGIN + self.along(x):.1f}", f"{10 + SIDE - self.along(y):.1f}"

    def line(self, kind: str, start: tuple[float, float], end: tuple[float, float]) -> str:
        return '<line class="{}" x1="{}" y1="{}" x2="{}" y2="{}"/>'.format(
            kind, *self.point(*start), *self.point(*end)
        )


def _frame(axis: _Axis) -> Iterator[str]:
    low, high = 10.0**axis.low, 10.0**axis.high
    for decade in range(axis.high, axis.low - 1, -math.ceil((axis.high - axis.low) / 10)):
        value = 10.0**decade
        x, y = axis.point(value, value)
        label = f"1e{decade}" if decade else "1"
        yield axis.line("grid", (value, low), (value, high))
        yield axis.line("grid", (low, value), (high, value))
        yield f'<text x="{x}" y="{SIDE + 26}" text-anchor="middle">{label}</text>'
        yield f'<text x="{MARGIN - 6}" y="{y}" dy="4" text-anchor="end">{label}</text>'
    yield axis.line("guide", (low, low), (high, high))
    yield axis.line("guide dashed", (low, low * LOOSE), (high / LOOSE, high))
    yield (
        f'<text x="{MARGIN + SIDE / 2}" y="{SIDE + 46}" text-anchor="middle">'
        "What is needed: the smallest error that the suggested tolerances catch</text>"
        f'<text transform="translate(12 {10 + SIDE / 2}) rotate(-90)" text-anchor="middle">'
        "The smallest error that the test's tolerances catch</text>"
    )


def _plot(sites: list[Site]) -> Iterator[str]:
    points = [
        (i, row, row.suggested_resolution, row.test_resolution)
        for i, site in enumerate(sites)
        for row in site.rows
        if row.suggested_resolution is not None and row.test_resolution is not None
    ]
    if not points:
        return
    axis = _Axis([value for point in points for value in point[2:]])
    yield "<h2>Each tolerance against what is needed</h2><figure>"
    yield f'<svg viewBox="0 0 {MARGIN + SIDE + 20} {SIDE + 54}" role="img" aria-label="Tolerances">'
    yield from _frame(axis)
    for i, row, needed, given in reversed(points):  # the worst on top
        x, y = axis.point(needed, given)
        title = f"{sites[i].place}, {row.dtype}: {number(given)}, where {number(needed)} would do"
        yield (
            f'<a href="#place{i}"><circle class="{(*row.concerns, "sound")[0]}" cx="{x}" cy="{y}" '
            f'r="5"><title>{escape(title)}</title></circle></a>'
        )
    yield (
        "</svg><figcaption><p>A point is one type at one place, and links to its row. Errors are "
        "fractions of every output. On the solid line a tolerance is what is needed; above the "
        f"dashed one it is {LOOSE} times that.</p><ul>"
    )
    for name, meaning in MEANINGS.items():
        yield f'<li><span class="tag {name}">{name}</span>: {meaning}</li>'
    yield "</ul></figcaption></figure>"


def _row(row: Row) -> str:
    own = "unknown" if row.atol is None else tolerances(row.atol, row.rtol)
    suggestion = f'<code class="paste">{tolerances(row.suggested_atol, row.suggested_rtol)}</code>'
    is_given = row.suggested_atol is not None and not row.obstacle
    cells = (
        escape(row.dtype),
        row.verdict,
        f"<code>{own}</code>",
        number(row.test_resolution) + (", <b>not zeros</b>" if row.zeros_pass else ""),
        f"<b>{chance(row.flake_chance)}</b>" if "flaky" in row.concerns else "",
        suggestion if is_given else "none",
        number(row.suggested_resolution) if is_given else "",
        number(row.resolution),
    )
    return '<tr class="figures">' + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _across(html: str) -> str:
    return f'<tr><td colspan="{len(HEADINGS)}">{html}</td></tr>'


def _aside(text: str) -> str:
    return _across(f'<span class="aside">{escape(text)}</span>')


def _details(summary: str, finding: Finding) -> str:
    text = escape(f"{finding.test}\n{finding.report}")
    return _across(f"<details><summary>{escape(summary)}</summary><pre>{text}</pre></details>")


def _site(i: int, site: Site) -> Iterator[str]:
    concerns = site.concerns or (["sound"] if site.worst.is_judged else [])
    tags = "".join(f'<span class="tag {name}">{name}</span>' for name in concerns)
    yield f'<tbody id="place{i}"><tr><th colspan="{len(HEADINGS)}">{escape(site.place)} {tags}'
    yield "</th></tr>"
    yield from map(_row, site.rows)
    for obstacle in dict.fromkeys(row.obstacle for row in site.rows if row.obstacle):
        yield _aside(f"No suggestion: {obstacle}.")
    for finding in site.faults:
        yield _details(fault_of(finding), finding)
    if site.worst.verdict == "noisy":
        yield _details(f"{site.worst.kernel} is noisier than its reference", site.worst)
    for reason, count in site.reasons.items():
        yield _aside(f"{count} unjudged: {reason}")
    yield "</tbody>"


def _unseen(tests: list[str]) -> Iterator[str]:
    if tests:
        yield "<h2>Tests that ran a kernel, but made no comparison that was seen</h2><ul>"
        yield from (f"<li><code>{escape(test)}</code></li>" for test in tests)
        yield "</ul>"


def render(findings: list[Finding], unseen: list[str]) -> str:
    sites = sites_of(findings)
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><title>tolcal audit</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{STYLE}</style></head><body><h1>tolcal audit</h1>",
        f"<p>Comparisons: {tally(findings)}.</p>",
        *_plot(sites),
        '<h2>Places, worst first</h2><div class="scroll"><table><thead><tr>',
        *(f"<th>{heading}</th>" for heading in HEADINGS),
        "</tr></thead>",
        *(part for i, site in enumerate(sites) for part in _site(i, site)),
        "</table></div>",
        *_unseen(unseen),
        "</body></html>\n",
    ]
    return "\n".join(parts)
