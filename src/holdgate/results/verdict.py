"""What the gate says about one candidate."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["pass", "hold", "reject", "invalid"]
    reason: str
    delta: float | None = None
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    rows_used: int = 0
    observations: int = 0  # that the test read: a group, or a row's samples, is one
    more_rows: int | None = None  # that would probably settle a hold
    rules: list[str] = field(default_factory=list)  # the checks and guards that it broke
    goal: str = "better"
    scores: dict[str, float] | None = None  # of candidate and control
    failures: dict[str, dict[str, int]] | None = None  # each side's unusable replies, by cause
    tokens_a_row: dict[str, float] | None = None
    cost_a_row: dict[str, float | None] | None = None
    slices: dict[str, dict[str, float]] | None = None
    path: list[tuple[int, float]] | None = None  # the gain at each look
    digests: dict[str, str] = field(default_factory=dict)
    attempt: int | None = None
    scorer: str | None = None
    judge: dict[str, Any] | None = None  # how it did on its controls and on labelled answers
    sandbox: str = "on"
    gain_over_rows: float | None = None  # if rows were grouped, so that `delta` is a mean over groups
    proved_over: str | None = None  # the digest of the last proved version, if the candidate is a gain over it

    @classmethod
    def load(cls, body: dict[str, Any]) -> Self:
        verdict = cls(**{each.name: body[each.name] for each in fields(cls) if each.name in body})
        interval = verdict.interval and (verdict.interval[0], verdict.interval[1])
        return replace(
            verdict, interval=interval, path=verdict.path and [(count, gain) for count, gain in verdict.path]
        )

    def for_the_record(self) -> "Verdict":
        """The cause of an invalid run can name a held-out row, so only the person who ran it is told."""
        return replace(self, reason="The run could not finish.") if self.verdict == "invalid" else self

    def coarse(self) -> "Verdict":
        """Rounded to two or three times the figures' own noise, so that nobody can tune a candidate on a non-pass."""
        if self.delta is None or self.interval is None:
            return self
        steps = next((each for each in (100, 50, 20, 10) if each <= 0.8 * math.sqrt(self.observations)), 5)
        delta, (low, high) = round(self.delta * steps), self.interval
        # Around the rounded gain: ends that were rounded by themselves would tell where in its step the gain lies.
        reach = math.ceil(max(self.delta - low, high - self.delta) * steps + 0.5)
        return replace(
            self,
            delta=delta / steps,
            interval=(max(-1, (delta - reach) / steps), min(1, (delta + reach) / steps)),
            scores=None,
            failures=None,
            tokens_a_row=None,
            cost_a_row=None,
            slices=None,
            gain_over_rows=None,
            path=None,
        )
