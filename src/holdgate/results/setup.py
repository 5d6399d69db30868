"""Results of the commands that set a project up."""

from dataclasses import dataclass
from pathlib import Path

from holdgate.results.base import Result


@dataclass(frozen=True)
class Initialised(Result):
    project: Path
    files: list[str]


@dataclass(frozen=True)
class Added(Result):
    task: str
    rows: dict[str, int]
    outputs: dict[str, dict[str, object]]
    metric: str
    left_out: int  # rows of the data that resemble one of the given held-out rows
    detectable_gain: float | None


@dataclass(frozen=True)
class Appended(Result):
    task: str
    rows: dict[str, int]  # on each side now
    added: dict[str, int]
    already_there: int
    labelled_otherwise: int  # of those already there, which keep the label that they had
    left_out: int  # relatives of retired rows, or of both held-out and visible ones
    new_labels: dict[str, list[str]]
    detectable_gain: float | None


@dataclass(frozen=True)
class Removed(Result):
    task: str
    kept_in: Path


@dataclass(frozen=True)
class Frozen(Result):
    task: str
    rows: int
    heldout: str
    grader: str


@dataclass(frozen=True)
class Rotated(Result):
    task: str
    rows: int
    left_out: int
    retired: Path
    uses_left: int
    detectable_gain: float | None


@dataclass(frozen=True)
class Key(Result):
    name: str
    id: str
    roles: list[str]
    revoked: bool
    public: str


@dataclass(frozen=True)
class Keys(Result):
    keys: list[Key]
    yours: str | None


@dataclass(frozen=True)
class Check(Result):
    check: str
    ok: bool
    detail: str
    exit_code: int = 0


@dataclass(frozen=True)
class Diagnosis(Result):
    ok: bool
    checks: list[Check]


@dataclass(frozen=True)
class Stopped(Result):
    stopped: bool = True
