"""One verdict with all that a reader needs beside it. The comment, the page and the JUnit file all start here."""

from typing import Any, Literal

from pydantic import Field

from holdgate.project.strict_yaml import Strict
from holdgate.results.verdict import Verdict

Source = Literal["heldout", "stored", "checks", "preview"]
_SIDES = ("control", "candidate")


class Summary(Strict):
    """A strict schema, because the one from a pull request's own job is not to be trusted."""

    task: str
    verdict: Verdict
    source: Source
    diff: str = ""
    calls: int = 0
    cached: int = 0
    tokens: int = 0
    cost: float | None = None
    uses_left: int | None = None
    changed_rows: list[dict[str, Any]] = Field(default_factory=list)  # dev rows only

    @property
    def rows_kind(self) -> str:
        return "dev" if self.source == "preview" else "held-out"

    @property
    def headline(self) -> str:
        word = self.verdict.verdict.capitalize()
        return {"preview": f"{word} in preview", "checks": f"{word} before grading"}.get(self.source, word)

    @property
    def in_one_line(self) -> str:
        return f"{self.task}: {self.headline}. {self.verdict.reason}"

    @property
    def facts(self) -> dict[str, str]:
        verdict, money = self.verdict, dollars(self.cost)
        facts = {
            f"Gain on {self.rows_kind} rows": gain_in_words(verdict),
            "Scores": _by_side(verdict.scores, "{:.1%}"),
            "Averaged over": verdict.gain_over_rows is not None
            and f"{verdict.observations:,} groups of rows, each counted once; "
            f"over single rows the gain is about {100 * verdict.gain_over_rows:+.1f} points",
            "Rows read": verdict.rows_used and f"{verdict.rows_used:,}",
            "Tokens a row": _by_side(verdict.tokens_a_row, "{:,.0f}"),
            "Cost a row": _by_side(verdict.cost_a_row, "${:.6f}"),
            "Judge": verdict.judge and _judge_in_words(verdict.judge),
            "This run": f"{self.calls:,} calls, {self.tokens:,} tokens, {money}",
            "Reused": self.cached and f"{self.cached:,} replies from earlier runs",
            "Attempt": verdict.attempt,
            "Held-out uses left": None if self.uses_left is None else str(self.uses_left),
            "Sandbox": verdict.sandbox == "off" and "OFF: project code ran unconfined",
        }
        return {name: str(fact) for name, fact in facts.items() if fact}

    @property
    def slices(self) -> list[list[str]]:
        return [
            [label, f"{each.get('rows', 0):g}", *(f"{each[side]:.0%}" if side in each else "-" for side in _SIDES)]
            for label, each in (self.verdict.slices or {}).items()
        ]


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def gain_in_words(verdict: Verdict) -> str | None:
    if verdict.delta is None or verdict.interval is None:
        return None
    low, high = (100 * end for end in verdict.interval)
    return (
        f"{100 * verdict.delta:+.1f} points ({100 * (verdict.confidence or 0):.4g}% interval {low:+.1f} to {high:+.1f})"
    )


def _by_side(figures: Any, shape: str) -> str:
    return ", ".join(f"{side} {shape.format(value)}" for side, value in (figures or {}).items() if value is not None)


def _judge_in_words(report: dict[str, Any]) -> str:
    words = f"its controls score at most {report['worst_control']:.2f}"
    if "agreement" in report:
        words += f"; it agrees with {report['agreement']:.0%} of {report['rows']:g} labelled answers"
    return words
