"""Results of the live loop's commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from holdgate.results.base import Result

WatchState = Literal["no control", "holding", "rolled back", "accruing", "ready", "ended"]
CycleState = Literal["idle", "published", "waiting", "rejected", "out of scope", "failed"]


@dataclass(frozen=True)
class TakenIn(Result):
    task: str
    sampled: int
    correction: int
    repeated: int
    unusable: int
    first_unusable: str | None


@dataclass(frozen=True)
class Finding(Result):
    state: WatchState
    words: str
    outcomes: int = 0
    left_out: int = 0
    gain: float | None = None


@dataclass(frozen=True)
class Watched(Result):
    task: str
    state: WatchState
    served: Finding
    shadow: Finding | None
    calls: int


@dataclass(frozen=True)
class Signals(Result):
    """What new outcomes gave to learn from."""

    corrections: int = 0
    failures: int = 0
    successes: int = 0
    unusable: int = 0  # corrections that do not fit the task's fields
    kept_back: int = 0  # outcomes that hold personal data
    calls: int = 0


@dataclass(frozen=True, kw_only=True)
class LastLearned(Signals):
    at: str
    state: str
    candidate: str | None


@dataclass(frozen=True)
class Cycled(Result):
    task: str
    at: str
    state: CycleState = "idle"
    reason: str = "Nothing has changed since the last cycle."
    signals: Signals | None = None
    candidate: str | None = None
    question: str | None = None
    watch: Watched | None = None
    calls: int = 0
    exit_code: int = 0


@dataclass(frozen=True)
class CycledMany(Result):
    tasks: list[Cycled]


@dataclass(frozen=True)
class Approved(Result):
    task: str
    digest: str
    by: str


@dataclass(frozen=True)
class Declined(Approved):
    rules: Path


@dataclass(frozen=True)
class Audit(Result):
    answer: str  # real, no better than chance, or accruing
    promotions: int
    judged: int
    held: int
    by_chance: float
