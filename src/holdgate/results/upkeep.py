"""Results of the commands that keep a project's own files in order: `merge` and `ci update`."""

from dataclasses import dataclass, field
from pathlib import Path

from holdgate.results.base import Result


@dataclass(frozen=True)
class Withdrawn(Result):
    """A version that was published only on a branch that did not stand."""

    version: int  # its number there, which may now be another's
    kind: str
    candidate: Path


@dataclass(frozen=True)
class TaskMerged(Result):
    task: str
    branches: int = 0
    attempts: int = 0  # that the other branches added
    served: int | None = None
    withdrawn: list[Withdrawn] = field(default_factory=list)


@dataclass(frozen=True)
class Merged(Result):
    tasks: list[TaskMerged]


@dataclass(frozen=True)
class Updated(Result):
    changed: list[str]  # from the repository's root
    conflicts: list[str]
    to_do: list[str]


@dataclass(frozen=True)
class Requirements(Result):
    lines: list[str]
