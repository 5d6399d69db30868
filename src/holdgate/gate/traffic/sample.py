"""All that is fixed about an attempt on traffic before the candidate has answered a row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from holdgate import files
from holdgate.artifact.codec import load_version
from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import Version
from holdgate.data.rows import Row
from holdgate.data.table import Record
from holdgate.gate.traffic.requests import rows_of
from holdgate.heldout.queue import Wait
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import GatePolicy
from holdgate.stats.design import USUAL_DISAGREEMENT, Design, level_for

SMALLEST_GAIN, SMALLEST_LEAD = 0.03, 0.15  # that an attempt is sized to find: in score, and in votes won less lost
_MOST_OBSERVATIONS, _MOST_VOTES = 20_000, 2000
_SMALLEST_BLOCK, _LARGEST_BLOCK = 3, 5
_WITH_A_JUDGE = 0.7  # of the votes have the same power, if it is a good one
_LONG = 60  # characters; nobody could type such an answer to match


@dataclass(frozen=True)
class Sample:
    seed: str
    candidate: str  # as it is stored, so that any machine can go on
    cells: list[Values]  # of the rows, in the order of the test
    total: int  # the test's observations, which are of the first rows
    common: list[tuple[int, float]]  # as in `Drawn`
    by_votes: bool
    block: int  # rows to an observation: the judge votes on all, and a person on the first
    max_labels: int | None
    file: str | None  # the digest of its bytes
    sketch: list[int]

    @classmethod
    def of(cls, wait: Wait) -> Self:
        return cls(**wait.drawer.read(wait.attempt.sample))

    @property
    def version(self) -> Version:
        return load_version(self.candidate.encode(), "The waiting candidate")

    def rows(self, task: TaskConfig, indices: Iterable[int] | None = None) -> list[Row]:
        indices = range(len(self.cells)) if indices is None else indices
        return rows_of(task, (Record(f"row {i + 1} of the traffic that was drawn", self.cells[i]) for i in indices))

    def id_of(self, index: int, against: Version) -> str:
        """Letters only, which no spreadsheet takes for a number or a date. A label serves against any version."""
        digest = files.digest_of([self.seed, index, against.digest if self.by_votes else ""])
        return digest[:10].translate(str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv"))

    def candidates_side(self, identifier: str) -> str:
        """Which of a vote's two answers is the candidate's."""
        return "ab"[int(files.digest_of([self.seed, identifier]), 16) % 2]


def first_design(policy: GatePolicy, attempt: int) -> Design:
    margin = policy.margin_for(policy.goal)
    return Design(0, level_for(attempt, policy.alpha), "binary", null=-margin if margin else 0.0, attempt=attempt)


def _most_observations(policy: GatePolicy, attempt: int, *, by_votes: bool) -> int:
    """However much traffic there is. With more, each early look would have less of the level, and need more labels."""
    design = first_design(policy, attempt)
    gain, differing = (SMALLEST_LEAD, 1.0) if by_votes else (SMALLEST_GAIN, USUAL_DISAGREEMENT)
    enough = design.observations_for(design.null + gain, differing)
    if policy.margin:  # for a candidate that is just as good
        enough = max(enough, Design(0, design.level, "binary", -policy.margin).observations_for(0, differing))
    return min(enough, _MOST_VOTES if by_votes else _MOST_OBSERVATIONS)


def size_for(task: TaskConfig, attempt: int, rows: float = math.inf, *, by_votes: bool) -> tuple[int, int]:
    """The most observations, and the rows in each. A judge saves votes only where there are `rows` to spare."""
    most = _most_observations(task.policy.gate, attempt, by_votes=by_votes)
    fewer = math.ceil(_WITH_A_JUDGE * most)
    block = int(min(_LARGEST_BLOCK, rows / fewer))
    return (fewer, block) if task.policy.uses_judge and block >= _SMALLEST_BLOCK else (most, 1)


def is_free_text(task: TaskConfig, answers: Sequence[Values]) -> bool:
    texts = [name for name, output in task.outputs.items() if output.type == "text"]
    return bool(answers) and any(median(len(as_text(each[name])) for each in answers) > _LONG for name in texts)
