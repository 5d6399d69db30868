"""Results of the steps for pull requests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from holdgate.results.base import Result
from holdgate.results.changes import Gated

CommitState = Literal["success", "pending", "failure", "error"]


@dataclass(frozen=True)
class SetUp(Result):
    store: str
    backup: Path
    secrets: list[str]
    to_do: list[str]


@dataclass(frozen=True)
class Protected(Result):
    ok: bool = True


@dataclass(frozen=True)
class Previewed(Result):
    tasks: list[Gated]


@dataclass(frozen=True)
class Told(Result):
    state: CommitState
    text: str
