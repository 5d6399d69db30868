"""Results of `eval` and `correct`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from holdgate.artifact.outputs import Values
from holdgate.results.base import Result
from holdgate.results.changes import Usage

RowSet = Literal["dev", "train"]


@dataclass(frozen=True)
class ScoredRow(Result):
    inputs: Values
    expected: Values
    output: Values | None  # None if the reply could not be used
    score: float
    id: str  # what `correct` takes. It hangs on the row's side and inputs, and so outlasts a correction.
    reply: str  # as the model gave it
    feedback: str  # why it scored so


@dataclass(frozen=True)
class Suspect(ScoredRow):
    """A row whose label is probably wrong."""

    suggested: Values | None  # all its outputs as they probably should be; None if only the tool is known
    confidence: float  # the estimated chance that the label is wrong
    reasons: list[str]


@dataclass(frozen=True)
class LabelScore(Result):
    output: str
    label: str
    rows: int  # that have it
    given: int  # answers that have it
    precision: float | None  # None if it was never given
    recall: float | None  # None if no row has it
    f1: float


@dataclass(frozen=True)
class Confusion(Result):
    output: str
    expected: str
    given: str | None  # None if the reply could not be used
    rows: int


@dataclass(frozen=True)
class Slice(Result):
    name: str
    rows: int
    score: float


@dataclass(frozen=True)
class Latency(Result):
    """Seconds for a row, as they were when its reply was first given."""

    median: float
    p95: float


@dataclass(frozen=True, kw_only=True)
class VersionScore(Result):
    which: str
    digest: str
    model: str
    score: float  # the mean over rows, by the task's `weights` if it has any
    interval: tuple[float, float]  # at 95%
    cost_a_row: float | None  # US dollars at the list price, cached or not; None if that is unknown
    tokens_a_row: float
    latency: Latency
    failures: dict[str, int]  # replies that could not be used, by cause
    macro_f1: float | None  # None for a task with no labels
    labels: list[LabelScore]
    confusions: list[Confusion]  # the commonest first
    slices: list[Slice]
    rows: list[ScoredRow]  # in the file's order, and so the same for every version


@dataclass(frozen=True, kw_only=True)
class Compared(VersionScore):
    """A later version that was named, against the first."""

    gain: float
    gain_interval: tuple[float, float]
    mends: list[str]  # the ids of the rows on which it scores more
    breaks: list[str]


@dataclass(frozen=True, kw_only=True)
class Evaluated(Usage, VersionScore):
    """Its own figures are those of the first version that was named."""

    task: str
    on: RowSet
    weighted: bool
    suspects: list[Suspect]  # the likeliest first
    others: list[Compared]
    classifier_score: float | None  # with no language model; None unless the task is one of labels
    file: Path | None = None

    @property
    def versions(self) -> list[VersionScore]:
        return [self, *self.others]


@dataclass(frozen=True)
class Correction(Result):
    id: str
    inputs: Values
    old: Values
    new: Values


@dataclass(frozen=True)
class Corrected(Result):
    task: str
    corrections: list[Correction]  # none for a row that had its new label already
    files: list[Path]
