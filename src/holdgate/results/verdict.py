"""What the gate says about one candidate."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from holdgate.results.base import Result


@dataclass(frozen=True)
class Verdict(Result):
    verdict: Literal["pass", "hold", "reject", "invalid", "waiting"]
    reason: str
    delta: float | None = None
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    rows_used: int = 0
    labels_used: int | None = None  # on traffic: the labels, votes and skips that the gate has read
    labels_wanted: int | None = None  # and those that it waits for
    observations: int = 0  # that the test read: a group, or a row's samples, is one
    gain_over_rows: float | None = None  # if rows were grouped, so that `delta` is a mean over groups
    more_rows: int | None = None  # that would probably settle a hold
    rules: list[str] = field(default_factory=list)  # the checks and guards that it broke
    goal: str = "better"  # policy's, or `cheaper` for a candidate that was judged as within the margin and cheaper
    margin: float | None = None  # that it was judged within
    scores: dict[str, float] | None = None  # of candidate and control
    failures: dict[str, dict[str, int]] | None = None  # each side's unusable replies, by cause
    tokens_a_row: dict[str, float] | None = None
    cost_a_row: dict[str, float | None] | None = None
    saving_a_million: float | None = None  # dollars, on a million requests like these rows
    slices: dict[str, dict[str, float]] | None = None
    path: list[tuple[int, float]] | None = None  # the gain at each look
    digests: dict[str, str] = field(default_factory=dict)
    proved_over: str | None = None  # the digest of the last proved version, if the candidate is a gain over it
    attempt: int | None = None
    scorer: str | None = None
    judge: dict[str, float | None] | None = None  # how it did on its controls and on labelled answers
    sandbox: str = "on"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def gain_in_words(self) -> str | None:
        if self.delta is None or self.interval is None:
            return None
        low, high = (100 * end for end in self.interval)
        confidence = 100 * (self.confidence or 0)
        return f"{100 * self.delta:+.1f} points ({confidence:.4g}% interval {low:+.1f} to {high:+.1f})"

    def for_the_record(self) -> Self:
        """The cause of an invalid run can name a held-out row, so only the person who ran it is told."""
        return replace(self, reason="The run could not finish.") if self.verdict == "invalid" else self
