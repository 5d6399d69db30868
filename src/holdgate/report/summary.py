"""A gate's result in words. The terminal, the comment, the page and the JUnit file all start here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from holdgate.report.tradeoff import Tradeoff
from holdgate.results.changes import Gated
from holdgate.results.cheaper import Offer

_SANDBOX = {
    "off": "OFF: project code ran unconfined",
    "partial": "PARTIAL: on macOS it leaves gaps, which `holdgate doctor` lists",
}
_SIDES = ("control", "candidate")


@dataclass(frozen=True)
class Point:
    """A version, or a candidate of a search, in a plot."""

    number: int
    score: float | None
    size: int
    led_at: int | None = None


@dataclass(frozen=True)
class Page:
    result: Gated
    candidates: list[Point]  # of the compile that made this one
    versions: list[Point]
    frontier: list[Offer] = field(default_factory=list)  # if that compile sought a cheaper one

    @property
    def tradeoff(self) -> Tradeoff | None:
        return Tradeoff.of(self.result, self.frontier)


def read_result(data: bytes | str) -> Gated:
    """Raises ValidationError unless each field has its type. One from a pull request's own job may hold anything."""
    return TypeAdapter(Gated).validate_json(data)


def rows_kind(result: Gated) -> str:
    return "dev" if result.source == "preview" else "traffic" if "traffic" in result.digests else "held-out"


def headline(result: Gated) -> str:
    word = result.verdict.capitalize()
    return {"preview": f"{word} in preview", "checks": f"{word} before grading"}.get(result.source, word)


def in_one_line(result: Gated) -> str:
    return f"{result.task}: {headline(result)}. {result.reason}"


def facts_of(result: Gated) -> dict[str, str]:
    tradeoff = Tradeoff.of(result)
    facts = {
        f"Gain on {rows_kind(result)} rows": result.gain_in_words,
        "Scores": _by_side(result.scores, "{:.1%}"),
        "Averaged over": result.gain_over_rows is not None
        and f"{result.observations:,} groups of rows, each counted once; "
        f"over single rows the gain is about {100 * result.gain_over_rows:+.1f} points",
        "Rows read": result.rows_used and f"{result.rows_used:,}",
        "Labels used": result.labels_used and f"{result.labels_used:,}",
        "Labels wanted": result.labels_wanted and f"{result.labels_wanted:,}",
        "Tokens a row": _by_side(result.tokens_a_row, "{:,.0f}"),
        "Cost a row": _by_side(result.cost_a_row, "${:.6f}"),
        "A million requests": tradeoff and tradeoff.saving,
        "Judge": result.judge and _judge_in_words(result.judge),
        "This run": f"{result.calls:,} calls, {result.tokens:,} tokens, {dollars(result.cost)}",
        "Reused": result.cached and f"{result.cached:,} replies from earlier runs",
        "Attempt": result.attempt,
        "Held-out uses left": None if result.uses_left is None else str(result.uses_left),
        "Sandbox": _SANDBOX.get(result.sandbox),
    }
    return {name: str(fact) for name, fact in facts.items() if fact}


def slices_of(result: Gated) -> list[list[str]]:
    return [
        [label, f"{each.get('rows', 0):g}", *(f"{each[side]:.0%}" if side in each else "-" for side in _SIDES)]
        for label, each in (result.slices or {}).items()
    ]


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def _by_side(figures: Mapping[str, float | None] | None, shape: str) -> str:
    return ", ".join(f"{side} {shape.format(value)}" for side, value in (figures or {}).items() if value is not None)


def _judge_in_words(report: Mapping[str, float | None]) -> str:
    words = f"its controls score at most {report['worst_control']:.2f}"
    if "agreement" in report:
        words += f"; it agrees with {report['agreement']:.0%} of {report['rows']:g} labelled answers"
    return words
