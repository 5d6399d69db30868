"""What the server keeps for one task between requests: its running job, and its latest evaluations."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from holdgate.api import Task
from holdgate.api.options import Which
from holdgate.api.versions import named
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.data.rows import Row, ids_of
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.candidates import candidate_file
from holdgate.results.base import Result
from holdgate.results.evaluation import Corrected, RowSet
from holdgate.review.jobs import Job, JobState
from holdgate.review.listing import Filter, Listing, Page, Summary

_KEPT = 4  # evaluations. An older one is read again from the cache of replies, at a click.


@dataclass(frozen=True)
class Run:
    which: str  # one version or two, with a comma between
    on: RowSet = "dev"


@dataclass(frozen=True)
class Offer(Result):
    """What a run would take, and its summary if it has been made."""

    rows: int
    summary: Summary | None


class Desk:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.job: Job | None = None
        self.writing = threading.Lock()  # held from looking at a label to changing it
        self._starting = threading.Lock()
        self._listings: dict[Run, Listing] = {}
        self._labels: tuple[list[Row], dict[str, Values]] = [], {}

    def start(self, view: str, work: Callable[[Task], object]) -> JobState:
        """While a job runs, a second click or tab follows that one."""

        def told(progress: Progress) -> object:
            return work(Task(self.task.root, self.task.name, progress))

        with self._starting:
            if not (self.job and self.job.is_running):
                self.job = Job(view, told)
            return self.job.state

    def which(self, run: Run) -> list[Which]:
        """Never a path, so the page can have no other file read."""
        names = run.which.split(",")
        if len(names) > 2 or not all(re.fullmatch(r"candidate|prompt|[0-9]{1,9}|[0-9a-f]{64}", each) for each in names):
            raise InputError(f"Expected one version or two, each a number, candidate or prompt; found {run.which!r}.")
        return [self.candidate(name) if len(name) == 64 else name for name in names]

    def candidate(self, digest: str) -> Path:
        return candidate_file(self.task.config, digest)

    def versions(self, run: Run) -> list[Version]:
        config = self.task.config
        history = config.history()
        return [named(config, history, each) for each in self.which(run)]

    def evaluate(self, run: Run, view: str) -> JobState:
        which = self.which(run)

        def work(task: Task) -> None:
            listing = Listing(task.evaluate(*which, on=run.on))
            others = [each for each in self._listings.items() if each[0] != run]
            self._listings = dict([*others, (run, listing)][-_KEPT:])

        return self.start(view, work)

    def offer(self, run: Run) -> Offer:
        """An evaluation of a prompt that has been edited since, or of other rows, is no longer shown."""
        versions, labels, listing = self.versions(run), self._labels_now(run.on), self._listings.get(run)
        is_current = listing and listing.is_of([each.digest for each in versions], labels)
        return Offer(len(labels), listing.summary if listing and is_current else None)

    def page(self, run: Run, wanted: Filter) -> Page:
        if not (listing := self._listings.get(run)):
            raise InputError("These results are no longer kept. Reload the page, and run again.")
        return listing.page(wanted, self._labels_now(run.on))

    def correct(self, row: str, label: Values, was: Values) -> Corrected:
        with self.writing:
            if self._labels_now("train" if row.startswith("train-") else "dev").get(row, was) not in (was, label):
                raise InputError("This label has been changed elsewhere. Close this to see what it is now.")
            return self.task.correct(row, label)

    def _labels_now(self, side: RowSet) -> dict[str, Values]:
        rows, (known, labels) = self.task.config.rows(side), self._labels
        if rows is not known:  # the same list comes back for as long as its file is the same
            labels = {name: row.answered({}).expected for name, row in zip(ids_of(rows, side), rows, strict=True)}
            self._labels = rows, labels
        return labels
