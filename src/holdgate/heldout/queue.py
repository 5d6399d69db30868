"""The label queue: what each attempt on traffic keeps with the outcomes, pinned by the digests in the log.

What the gate writes is named by its digest and never changes. What people give goes into a journal that only grows, and
a mark in it makes all before the mark final. So labellers and the gate need no lock, and labellers no key.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from holdgate import clock, files
from holdgate.client.outcomes import FORMAT, QUEUE, Line, append_to, lines_of
from holdgate.errors import InputError, IntegrityError
from holdgate.heldout.outcomes import keep_out_of_git, outcomes_of
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import Given, QueuedRow
from holdgate.store.events import Decision, Round, TrafficAttempt
from holdgate.store.history import History


@dataclass(frozen=True)
class Drawer:
    """The files of the attempts that began on one day."""

    task: TaskConfig
    day: str

    def path(self, digest: str, suffix: str = "json") -> Path:
        project = self.task.project
        return project.root / project.policy.outcomes.folder / self.task.name / QUEUE / f"{self.day}.{digest}.{suffix}"

    def keep(self, content: object) -> str:
        data = json.dumps(content).encode()
        path = self.path(digest := files.digest(data))
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        keep_out_of_git(self.task)
        files.write(path, data, mode=0o600)
        return digest

    def read(self, digest: str) -> Any:
        path = self.path(digest)
        if not path.exists():
            raise InputError(
                f"A gate of {self.task.name} waits for labels, and its queue is not here: {path} is missing. Copy "
                "that folder from where the gate ran, or set `outcomes.folder` to one that both machines share. If it "
                "is lost, gate on other traffic, which is the next attempt."
            )
        if files.digest(data := files.read_bytes(path)) != digest:
            raise IntegrityError(f"{path} has changed since the gate wrote it. Restore it, or gate another candidate.")
        return json.loads(data)


@dataclass(frozen=True)
class Journal:
    given: dict[str, Given]  # by the row's id
    final: dict[str, Given]  # those that the gate has read, in the order that it did

    def digest(self, count: int | None = None) -> str:
        return files.digest_of(list(self.final.items())[:count])


@dataclass(frozen=True)
class Wait:
    """One attempt on traffic, as the log stood when this was made."""

    task: TaskConfig
    attempt: TrafficAttempt
    rounds: list[Round]
    decision: Decision | None

    @property
    def drawer(self) -> Drawer:
        return Drawer(self.task, self.attempt.day)

    @property
    def is_here(self) -> bool:
        return self.drawer.path(self.attempt.sample).exists()

    @property
    def can_be_labelled(self) -> bool:
        try:
            return self.is_here and bool(self.questions and self.journal())
        except (InputError, IntegrityError):
            return False

    @property
    def has_expired(self) -> bool:
        days = self.task.project.policy.outcomes.keep_days
        return self.attempt.day < (clock.now() - timedelta(days=days)).date().isoformat()

    @property
    def rows_read(self) -> list[int]:
        """By their places in the attempt's sample."""
        return [index for each in self.rounds for index in self.drawer.read(each.answers)["rows"]]

    @cached_property
    def questions(self) -> dict[str, QueuedRow]:
        asked = (question for each in self.rounds for question in self.drawer.read(each.questions))
        return {question["id"]: QueuedRow(**question) for question in asked}

    def journal(self) -> Journal:
        given: dict[str, Given] = {}
        final: dict[str, Given] = {}
        for line in lines_of(self._journal) if self._journal.exists() else ():
            if line.get("read"):
                final |= given
            for identifier, value in line.get("given", {}).items():
                if identifier not in final:
                    given.pop(identifier, None)
                    given |= {} if value is None else {identifier: value}
        found, last = Journal(given, final), self.rounds[-1] if self.rounds else None
        if last and found.digest(last.labels_used) != last.labels:
            raise IntegrityError(
                f"{self._journal} no longer holds the labels that the gate has read, which are final. "
                "Restore it, or gate another candidate."
            )
        return found

    def give(self, given: Mapping[str, Given | None]) -> None:
        """None takes a label back. The journal passes over a change to one that is final."""
        self._append({"given": given})

    def take(self) -> Journal:
        """Make all that has been given final."""
        if len((journal := self.journal()).given) == len(journal.final):
            return journal
        self._append({"read": True})
        return self.journal()

    @property
    def _journal(self) -> Path:
        return self.drawer.path(self.attempt.sample, "jsonl")

    def _append(self, line: Line) -> None:
        append_to(self._journal, f"\n{json.dumps({'format': FORMAT, 'at': clock.stamp(), **line})}\n".encode())
        with self._journal.open("rb") as file:
            os.fsync(file.fileno())


def waits_of(task: TaskConfig, history: History, *, with_expired: bool = False) -> list[Wait]:
    """Those within `keep_days`, the one that was last worked on first."""
    if not (attempts := history.all(TrafficAttempt)):
        return []
    outcomes_of(task.project).purge(task.name)
    decisions = {each.reservation: each for each in history.all(Decision) if each.verdict.verdict != "invalid"}
    rounds = history.all(Round)
    waits = [
        Wait(task, each, [one for one in rounds if one.reservation == each.position], decisions.get(each.position))
        for each in attempts
    ]
    waits.sort(key=lambda wait: -(wait.rounds[-1] if wait.rounds else wait.attempt).position)
    return [wait for wait in waits if with_expired or not wait.has_expired]
