"""The rows that a gate on traffic waits for, and what people have given. Nothing here says which version said what."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from holdgate.artifact.outputs import Values
from holdgate.results.base import Result

VOTES, SKIP = ("a", "b", "tie"), "skip"
Given = Values | str  # a label, with a value for each output; or one of VOTES; or SKIP


@dataclass(frozen=True)
class QueuedRow(Result):
    id: str
    inputs: Values  # a picture is a URL or a data URL
    answers: list[Values | None] | None = None  # a and b, if a vote is wanted. None stands for an unusable reply.
    given: Given | None = None
    final: bool = False  # whether the gate has read what was given


@dataclass(frozen=True)
class QueuedOutput(Result):
    type: str
    values: list[str]  # those allowed, for an enum
    optional: bool
    description: str
    schema: dict[str, Any] | None


@dataclass(frozen=True)
class Queue(Result):
    """It is `ready` when every row has something given, and `stale` when what it was compared under has changed."""

    task: str
    state: Literal["empty", "waiting", "ready", "stale"]
    reason: str
    outputs: dict[str, QueuedOutput]
    rows: list[QueuedRow] = field(default_factory=list)  # all that the attempt has asked for, in the order of asking
    labels_given: int = 0
    labels_wanted: int = 0
    attempt: int | None = None
    candidate: str | None = None


@dataclass(frozen=True)
class LabelPlan(Result):
    """For a gate on traffic, if `differing` is the share of rows on which the two versions differ."""

    labels: int  # that pass a true `gain` about four times in five
    most_labels: int  # if it reads all its rows
    most_rows: int
    gain: float
    differing: float
    by_votes: bool


@dataclass(frozen=True)
class Labelled(Result):
    task: str
    labels_wanted: int  # still
    file: Path | None = None  # that was written
    taken: int = 0  # labels and votes that are new or changed
    skipped: int = 0
    unchanged: int = 0
    blank: int = 0
    backup: Path | None = None  # of the file that was there, if it held anything that has not been taken in
    learned: int | None = None  # labels that became training or dev rows
    kept_back: int = 0  # and those that did not, for their personal data
