"""Results of the commands that only look."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from holdgate.results.base import Result
from holdgate.results.labels import LabelPlan
from holdgate.results.live import Cycled, LastLearned


@dataclass(frozen=True)
class Estimate(Result):
    calls: int
    cost: float | None


@dataclass(frozen=True)
class Plan(Result):
    task: str
    calls: int
    cost: float | None
    compile: Estimate
    gate: Estimate
    rows: int
    observations: int
    attempt: int
    level: float
    detectable_gain: float | None
    uses_left: int
    traffic: LabelPlan


@dataclass(frozen=True)
class Rates(Result):
    gain: float
    tries: int
    gate: float  # the chance that one of the tries passes
    any_higher_score: float
    rows_used: float  # the share of the rows that a try reads


@dataclass(frozen=True)
class Calibrated(Result):
    task: str
    recorded: int
    disagreement: float
    observations: int
    attempt: int
    trials: int
    rates: list[Rates]


@dataclass(frozen=True)
class TaskStatus(Result):
    task: str
    version: int | None
    digest: str | None
    model: str | None
    restart_from: int | None  # the version before, if it ran at another provider or endpoint
    gated: bool
    heldout: Literal["frozen", "not frozen", "changed"]
    uses_left: int | None
    attempts: int | None
    candidate: Path | None
    last_verdict: str | None
    paused: bool
    last_cycle: Cycled | None
    last_learned: LastLearned | None


@dataclass(frozen=True)
class Status(Result):
    tasks: list[TaskStatus]


@dataclass(frozen=True)
class Log(Result):
    entries: list[dict[str, Any]]  # each as it was signed, with its task, position, kind, time and signer


@dataclass(frozen=True)
class Diff(Result):
    from_: str
    to: str
    diff: str


@dataclass(frozen=True)
class Report(Result):
    task: str
    report: Path


@dataclass(frozen=True)
class TaskVerified(Result):
    task: str
    entries: int
    versions: int


@dataclass(frozen=True)
class Verified(Result):
    ok: bool
    tasks: list[TaskVerified]


@dataclass(frozen=True)
class Snapshot(Result):
    folder: Path
    served: dict[str, int]
