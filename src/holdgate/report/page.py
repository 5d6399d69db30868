"""A gate's result as one self-contained HTML page, with plots."""

import io
from collections.abc import Callable, Sequence

import jinja2
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from holdgate.artifact.outputs import as_text
from holdgate.report.summary import Page, Point, facts_of, headline, rows_kind, slices_of
from holdgate.report.tradeoff import CAPTION
from holdgate.results.changes import Gated

_BLUE, _GREY = "#2457c5", "#8a919c"
_MOST_ROWS = 30


def render(page: Page) -> str:
    result, plots = page.result, {}
    if tradeoff := page.tradeoff:
        plots[CAPTION + (": grey points are from the search's own rows" if tradeoff.others else "")] = tradeoff.svg()
    if scored := [each for each in page.candidates if each.score is not None]:
        plots["The compile: each candidate's score in its races"] = _plot(lambda axes: _candidates(axes, scored))
    if result.path and result.interval:
        caption = f"The evidence: the gain as {rows_kind(result)} rows were read"
        plots[caption] = _plot(lambda axes: _evidence(axes, result))
    if page.versions:
        plots["Versions: held-out score (line) and size (bars)"] = _plot(lambda axes: _versions(axes, page.versions))
    rows = {
        "fixed": [row for row in result.changed_rows if row.change > 0],
        "broken": [row for row in result.changed_rows if row.change < 0],
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("holdgate"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["values"] = lambda row: (
        " | ".join(map(as_text, row.values()))[:600] if row else "(no usable reply)"
    )
    words = {"headline": headline(result), "facts": facts_of(result), "slices": slices_of(result)}
    template = environment.get_template("report.html")
    return template.render(result=result, plots=plots, rows=rows, most_rows=_MOST_ROWS, **words)


def _plot(draw: Callable[[Axes], None]) -> str:
    """As SVG. No text of a user's goes into a plot."""
    with rc_context({"svg.fonttype": "none", "font.size": 9, "axes.spines.top": False, "svg.hashsalt": "holdgate"}):
        figure, svg = Figure(figsize=(4.4, 2.7), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
        draw(axes)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _scores(points: Sequence[Point]) -> tuple[list[int], list[float]]:
    scored = {each.number: each.score for each in points if each.score is not None}
    return list(scored), list(scored.values())


def _candidates(axes: Axes, candidates: Sequence[Point]) -> None:
    leaders = [each for each in candidates if each.led_at is not None]
    axes.scatter(*_scores(candidates), color=_GREY, s=14, label="candidate")
    axes.plot(*_scores(leaders), "o-", color=_BLUE, label="took the lead")
    axes.set(xlabel="candidate", ylim=(-0.04, 1.04))
    axes.legend(frameon=False)


def _evidence(axes: Axes, result: Gated) -> None:
    assert result.path and result.interval
    counts, gains = zip(*result.path, strict=True)
    axes.axhline(0, color=_GREY, linewidth=1)
    axes.plot(counts, gains, "o-", color=_BLUE, label="gain so far")
    axes.vlines(counts[-1], *result.interval, color=_BLUE, alpha=0.3, linewidth=8, label="final interval")
    axes.set(xlabel="observations", xlim=(0, counts[-1] * 1.1))
    axes.legend(frameon=False, loc="upper left")


def _versions(axes: Axes, versions: Sequence[Point]) -> None:
    sizes = axes.twinx()
    sizes.bar([each.number for each in versions], [each.size for each in versions], color=_GREY, alpha=0.35, width=0.5)
    sizes.set_ylabel("characters")
    axes.plot(*_scores(versions), "o-", color=_BLUE)
    axes.set(xlabel="version", ylim=(-0.04, 1.04))
