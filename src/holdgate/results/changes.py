"""Results of the commands that change what is served."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from holdgate.artifact.outputs import Values
from holdgate.results.base import Result
from holdgate.results.cheaper import Offer
from holdgate.results.verdict import Verdict

Source = Literal["heldout", "stored", "checks", "preview", "traffic"]


@dataclass(frozen=True, kw_only=True)
class Usage(Result):
    calls: int = 0  # every request sent, retries too, but for those told to slow down
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0  # US dollars; None if a model with no known price has answered

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Lead(Result):
    """A candidate that took the lead in a search."""

    calls: int
    move: str
    score: float | None
    size: int


@dataclass(frozen=True, kw_only=True)
class Compiled(Usage):
    task: str
    outcome: Literal["converged", "improved", "plateau"]
    score: float | None  # on dev rows that took no part in any choice
    start_score: float | None
    scored_rows: int
    candidate: Path
    digest: str
    optimizer: str
    started_from: str
    reflections: int
    trajectory: list[Lead]
    record: Path
    frontier: list[Offer] = field(default_factory=list)  # with `cheaper`: what was measured, cheapest first
    model_labelled: int = 0  # and how many such rows there were to learn from
    classifier_score: float | None = None  # on dev rows with no language model, for a task of labels


@dataclass(frozen=True)
class ChangedRow(Result):
    inputs: Values
    expected: Values
    change: float
    candidate: Values | None
    control: Values | None


@dataclass(frozen=True, kw_only=True)
class Gated(Usage, Verdict):
    task: str
    source: Source
    uses_left: int | None = None
    diff: str = ""
    changed_rows: list[ChangedRow] = field(default_factory=list)  # dev rows only


@dataclass(frozen=True)
class Published(Result):
    task: str
    action: str
    version: int  # the one now served
    digest: str
    changed: bool = True


@dataclass(frozen=True)
class Pulled(Result):
    task: str
    version: int
    file: Path
    backup: Path | None  # of text that no version holds


@dataclass(frozen=True)
class Ran(Result):
    task: str
    candidate: Path
    outcome: str
    verdict: str
    delta: float | None
    interval: tuple[float, float] | None
    rows_used: int
    calls: int
    version: int | None  # the one that it published
    paused: bool  # whether policy kept a pass from being published
    baseline: Published | None
    compile: Compiled
    gate: Gated
    promote: Published | None
    state: Literal["ran"] = "ran"


@dataclass(frozen=True)
class Skipped(Result):
    task: str
    state: Literal["skipped"] = "skipped"


@dataclass(frozen=True)
class Failed(Result):
    task: str
    error: dict[str, str]  # its code and message
    exit_code: int
    state: Literal["failed"] = "failed"


@dataclass(frozen=True)
class RanMany(Result):
    tasks: list[Ran | Skipped | Failed]
