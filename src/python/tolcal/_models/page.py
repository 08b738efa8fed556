"""One self-contained page: each layer's own error, and the accumulated one, against depth."""

import math
from collections.abc import Iterator
from html import escape

from .layers import NOT_JUDGED, Layer

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 900, 340, 64, 12, 44
STYLE = """
:root { color-scheme: light dark; --own: #2f7fc1; --all: #c27c0e; --bad: #d6303c; --grid: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px }
svg { width: 100%; font-size: 13px } text { fill: currentColor } line { stroke: var(--grid) }
polyline { fill: none; stroke: var(--all); stroke-width: 1.5 }
circle { fill: var(--own); opacity: .75 } circle.bad { fill: var(--bad); opacity: 1 }
.own { color: var(--own) } .all { color: var(--all) } .bad { color: var(--bad) }
table { border-collapse: collapse; width: 100%; font-size: 14px }
td, th { padding: .15rem .6rem; text-align: left; border-top: 1px solid var(--grid) }
td:first-child { overflow-wrap: anywhere } tr:target { background: var(--grid) }
"""


def _is_plotted(error: float) -> bool:
    return 0 < error < math.inf


def _centred(x: object, y: float, text: object) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="middle">{text}</text>'


def _plot(layers: list[Layer]) -> Iterator[str]:
    errors = [x for layer in layers for x in (layer.error, layer.accumulated) if _is_plotted(x)]
    low = math.floor(math.log10(min(errors, default=1e-8)))
    high = max(math.ceil(math.log10(max(errors, default=1))), low + 1)

    def point(i: float, error: float) -> tuple[str, str]:
        share = (high - math.log10(min(max(error, 10.0**low), 10.0**high))) / (high - low)
        return (
            f"{LEFT + (i + 0.5) / len(layers) * (WIDTH - LEFT - 8):.1f}",
            f"{TOP + share * (HEIGHT - TOP - BOTTOM):.1f}",
        )

    yield f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Errors against depth">'
    for decade in range(low, high + 1, (high - low) // 12 + 1):
        y = point(0, 10.0**decade)[1]
        yield f'<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{LEFT - 8}" y="{y}" dy="4" text-anchor="end">1e{decade}</text>'
    for i in range(0, len(layers), math.ceil(len(layers) / 10)):
        yield _centred(point(i, 1)[0], HEIGHT - BOTTOM + 18, i + 1)
    yield _centred((WIDTH + LEFT) / 2, HEIGHT - 4, "Calls of modules, in the order that they end")
    line = (
        ",".join(point(i, x.accumulated))
        for i, x in enumerate(layers)
        if _is_plotted(x.accumulated)
    )
    yield f'<polyline points="{" ".join(line)}"/>'
    failures_last = sorted(enumerate(layers), key=lambda item: item[1].has_failed)
    for i, layer in failures_last:
        if layer.has_failed or _is_plotted(layer.error):
            x, y = point(i, layer.error if _is_plotted(layer.error) else math.inf)
            look = 'class="bad" r="6"' if layer.has_failed else 'r="3"'
            title = escape(f"{layer.name}: {layer.verdict}, {layer.error:.2g}")
            dot = f'<circle {look} cx="{x}" cy="{y}"><title>{title}</title></circle>'
            yield f'<a href="#call{i}">{dot}</a>'
    yield "</svg>"


def _row(i: int, layer: Layer) -> str:
    figures = ("" if math.isnan(x) else f"{x:.2g}" for x in (layer.error, layer.accumulated))
    verdict = f"{NOT_JUDGED}: {layer.text}" if layer.verdict == NOT_JUDGED else layer.verdict
    cells = "".join(
        f"<td>{escape(cell)}</td>" for cell in (layer.name, layer.kind, verdict, *figures)
    )
    return f'<tr id="call{i}" class="{"bad" if layer.has_failed else ""}">{cells}</tr>'


def render(layers: list[Layer], verdict: list[str]) -> str:
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><title>tolcal: a model</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{STYLE}</style></head><body><h1>A model against its reference</h1>",
        f"<pre>{escape(chr(10).join(verdict))}</pre>",
        *_plot(layers),
        "<p>Errors are fractions of an output's RMS.",
        '<b class="own">Dots</b> are those of each module alone, on the inputs that it got, and',
        '<b class="bad">red ones</b> have failed. <b class="all">The line</b> is',
        "the error that has built up, against the reference's own run.</p>",
        "<table><tr><th>Module</th><th>Layer</th><th>Verdict</th>",
        "<th>Own error</th><th>Accumulated</th></tr>",
        *(_row(i, layer) for i, layer in enumerate(layers)),
        "</table></body></html>\n",
    ]
    return "\n".join(parts)
