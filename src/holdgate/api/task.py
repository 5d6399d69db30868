"""`Task`: a method for each command about one task. A hold or a reject is a result; only a failure raises."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from holdgate import files
from holdgate.api.options import Candidate, Cheaper, CompileOptions, Which, compile_policy
from holdgate.artifact.version import Version
from holdgate.client.follower import read_once
from holdgate.client.outcomes import Kind
from holdgate.client.prompt import Prompt
from holdgate.data.table import Table
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.results.changes import Compiled, Gated, Published, Pulled, Ran
from holdgate.results.evaluation import Corrected, Evaluated
from holdgate.results.inspection import Calibrated, Diff, Log, Plan, Report, TaskStatus, TaskVerified
from holdgate.results.labels import Given, Labelled, Queue, QueuedRow
from holdgate.results.live import Approved, Audit, Cycled, Declined, TakenIn, Watched
from holdgate.results.setup import Added, Appended, Diagnosis, Frozen, Removed, Rotated

if TYPE_CHECKING:
    from holdgate.execute.session import Session


class Task:
    """Get one from `Project.add` or `Project.task`."""

    added: Added | Appended | None = None  # what `add` found, if it made this object

    def __init__(self, root: Path, name: str, progress: Progress) -> None:
        self.root, self.name, self.progress = root, name, progress

    def __repr__(self) -> str:
        return f"Task({self.name!r}, in {str(self.root)!r})"

    def _repr_html_(self) -> str:
        return (self.added or self.status())._repr_html_()

    @property
    def config(self) -> TaskConfig:
        return ProjectConfig.read(self.root).task(self.name)

    @contextmanager
    def _session(self, *, is_long: bool = True) -> Iterator[tuple[TaskConfig, "Session"]]:
        from holdgate.report.records import recording

        task = self.config
        with recording(task.project, self.progress, is_long=is_long) as session:
            yield task, session

    # Setting up

    def freeze(self) -> Frozen:
        """Lock the held-out rows and the grader by digest."""
        from holdgate.api.freeze import freeze

        with files.locked(self.root):
            return freeze(self.config)

    def rotate(self, data: Table) -> Rotated:
        """Replace the held-out rows with fresh ones, which renews their budget."""
        from holdgate.api.rotate import rotate

        with files.locked(self.root):
            return rotate(self.config, data, self.progress)

    def remove(self) -> Removed:
        """Take the task out of the project. Its log stays, and so apps keep what is served."""
        from holdgate.api.remove import remove

        with files.locked(self.root):
            return remove(ProjectConfig.read(self.root), self.name)

    def doctor(self) -> Diagnosis:
        """Try the sandbox, each model, the key, the store, the lock and the grader."""
        from holdgate.api.doctor import doctor

        return doctor(self.config.project, self.name, self.progress)

    def plan(self, **options: Unpack[CompileOptions]) -> Plan:
        """The calls, cost and smallest detectable gain of the next run. It calls no model."""
        from holdgate.api.plan import plan

        return plan(task := self.config, compile_policy(task, options))

    def calibrate(self, trials: int = 1000) -> Calibrated:
        """How often this policy would pass candidates of known worth."""
        from holdgate.api.plan import calibrate

        return calibrate(self.config, trials)

    # Changing what is served

    def baseline(self, *, replace: bool = False, reason: str | None = None) -> Published:
        """Publish the prompt as written, marked ungated."""
        from holdgate.publish.publisher import Publisher

        with self._session(is_long=False) as (task, session):
            return Publisher(task, session).baseline(replace=replace, reason=reason)

    def compile(
        self, *, cheaper: Cheaper = False, traffic: Table | None = None, **options: Unpack[CompileOptions]
    ) -> Compiled:
        """Search for a better prompt, and make it the latest candidate.

        With `cheaper`, for the cheapest within `gate.margin`: on these entries of `models` or, if True, a shorter one.
        The served version answers any `traffic`, as training rows for that search.
        """
        from holdgate.api.searches import search_for

        with self._session() as (task, session):
            return search_for(task, compile_policy(task, options), cheaper, traffic, session).run()

    def check(self, candidate: Candidate = None) -> Gated:
        """The gate's free checks alone, which need no model."""
        from holdgate.api.versions import resolve
        from holdgate.gate.gate import Gate

        with self._session(is_long=False) as (task, session):
            return Gate(task, resolve(task, candidate, self.progress), session).check()

    def gate(
        self,
        candidate: Candidate = None,
        *,
        preview: bool = False,
        traffic: Table | Literal[True] | None = None,
        max_labels: int | None = None,
    ) -> Gated:
        """Judge a candidate against the served version: on held-out rows, or with `preview` on dev rows, for free.

        Or on `traffic`: unlabelled rows, or True for the recorded requests. The verdict `waiting` asks for labels.
        """
        from holdgate.api.versions import resolve
        from holdgate.gate.gate import Gate

        if (preview and traffic is not None) or (traffic is None and max_labels is not None):
            raise InputError("--max-labels goes with --traffic, and --preview does not.")
        with self._session() as (task, session):
            if traffic is not None:
                from holdgate.api.traffic import gate as on_traffic

                return on_traffic(task, candidate, traffic, max_labels, session)
            gate = Gate(task, resolve(task, candidate, self.progress), session)
            return gate.preview() if preview else gate.decide()

    def resume(self) -> Gated:
        """Go on with the gate that waits for labels, on the traffic and the candidate that it began with."""
        from holdgate.api.traffic import resume

        with self._session() as (task, session):
            return resume(task, session)

    def propose(
        self, candidate: Candidate, commit: str, written: Version | None = None, *, traffic: bool = False
    ) -> Gated:
        """Gate a pull request's candidate, and keep a pass as what merging `commit` publishes.

        `written` is what that commit's prompt.yaml describes. With `traffic`, it is gated on the recorded requests.
        """
        from holdgate.api.traffic import gate_proposal
        from holdgate.api.versions import resolve
        from holdgate.publish.passes import propose

        with self._session() as (task, session):
            version = resolve(task, candidate, self.progress)
            result = gate_proposal(task, version, written, session, on_traffic=traffic)
            if result.passed:
                propose(task.history(), version, commit)
            return result

    def promote(self, candidate: Candidate = None, *, override: bool = False, reason: str | None = None) -> Published:
        """Publish a candidate that passed or, with `override` and a `reason`, one that did not."""
        from holdgate.api.promote import promote

        with self._session(is_long=False) as (task, session):
            return promote(task, candidate, override, reason, session)

    def run(self, *, cheaper: Cheaper = False, traffic: Table | None = None, **options: Unpack[CompileOptions]) -> Ran:
        """Baseline if needed, compile, gate, promote."""
        from holdgate.api.run import run

        with self._session() as (task, session):
            policy = compile_policy(task, options)
            return run(task, policy, session.capped(policy.max_cost), cheaper, traffic)

    def improve(self) -> Gated:
        """Compile, and gate only after a good preview, since that spends an attempt. It publishes nothing."""
        from holdgate.api.run import improve

        with self._session() as (task, session):
            return improve(task, session.capped(task.policy.compile.max_cost))

    def rollback(self, to: int | None = None, *, reason: str | None = None) -> Published:
        """Serve an earlier version again: by default the one that the served version replaced."""
        from holdgate.publish.publisher import Publisher

        with self._session(is_long=False) as (task, session):
            return Publisher(task, session).rollback(to, reason)

    def pull(self) -> Pulled:
        """Write the served text into prompt.yaml, to edit from there."""
        from holdgate.api.versions import pull

        return pull(self.config)

    # Labels for a gate on traffic. None of these needs a key.

    def queue(self) -> Queue:
        """The rows that the waiting gate has asked about, and what has been given for each."""
        from holdgate.api.label import queue

        return queue(self.config)

    def give(self, id: str, given: Given | None) -> QueuedRow:
        """One row's label, as a dict of its outputs; a vote, "a", "b" or "tie"; "skip"; or None to take it back."""
        from holdgate.api.label import give

        return give(self.config, id, given)

    def label(
        self, *, export: str | os.PathLike[str] | None = None, data: Table | None = None, learn: bool = False
    ) -> Labelled:
        """Write the rows that wait to a CSV, xlsx or JSON Lines file, or take that file back, filled in.

        Or `learn`: add the labels that decided gates have used to the training and dev rows.
        """
        from holdgate.api.label import label

        return label(self.config, export, data, learn)

    # Looking

    def served(self) -> Prompt:
        """What an app that started now would serve."""
        project = self.config.project
        return read_once(project.store, project.trust_file, self.name)

    def is_edited(self) -> bool:
        """Whether people have changed the prompt or its model since the served version was made."""
        from holdgate.search.compile import Compilation

        with self._session(is_long=False) as (task, session):
            return Compilation(task, compile_policy(task, {"optimizer": "none"}), session).is_edited

    def evaluate(
        self,
        *named: Which,
        which: Which | None = None,
        on: Literal["dev", "train"] = "dev",
        models: Sequence[str] | str = (),
        out: str | os.PathLike[str] | None = None,
    ) -> Evaluated:
        """Score the served version, or those named, on dev or training rows. It never reads a held-out row.

        While nothing is served, it scores prompt.yaml.
        With `models`, each runs on those entries of `models` in place of its own. `out` ends in .csv or .html.
        """
        from holdgate.api.evaluate import evaluate

        versions, entries = named if which is None else (which, *named), [models] if isinstance(models, str) else models
        with self._session() as (task, session):
            return evaluate(task, versions, on, session, entries, Path(out) if out else None)

    def correct(self, row: str | None = None, label: object = None, *, data: Table | None = None) -> Corrected:
        """Give the training or dev row with this id another label: a value, or a dict by output.

        Or give `data`, a table with the column `id` and the outputs to change.
        """
        from holdgate.api.correct import correct

        return correct(self.config, row, label, data)

    def status(self) -> TaskStatus:
        """What is served, held-out uses left, and what the loop last read and produced."""
        from holdgate.api.status import status

        return status(self.config)

    def log(self, *, all: bool = False) -> Log:
        """The last 100 entries of the signed log, or all."""
        from holdgate.api.status import log

        return log([self.config], all)

    def diff(self, old: Which | None = None, new: Which | None = None) -> Diff:
        """By default, from the served version to the candidate; once that is served, what it changed."""
        from holdgate.api.versions import diff

        return diff(self.config, old, new)

    def export(self, which: Which = "served") -> dict[str, Any]:
        """A plain version as an OpenAI request, with its template as the last message."""
        from holdgate.api.versions import named

        return named(task := self.config, task.history(), which).export()

    def report(self, out: str | os.PathLike[str] | None = None) -> Report:
        """Write the last gate or preview as .html, .md, or .xml for JUnit."""
        from holdgate.report.files import report

        return Report(self.name, report(self.config, Path(out) if out else None))

    def verify(self) -> TaskVerified:
        """Check every signature, link, version and lock, and raise at the first fault."""
        from holdgate.api.verify import verify

        return verify(self.config)

    # The live loop

    def outcomes(self, data: Table, *, kind: Kind = "sampled") -> TakenIn:
        """Take in labelled rows from live traffic."""
        from holdgate.live.outcomes import Book

        return Book(self.config).take_in(data, kind)

    def watch(self) -> Watched:
        """Judge the served version and any shadow on later outcomes, and roll back a real loss."""
        from holdgate.live.watch import Watcher

        with self._session(is_long=False) as (task, session):
            return Watcher(task, session).run()

    def cycle(self) -> Cycled:
        """One unattended turn: learn, watch, compile, gate, ask, publish."""
        from holdgate.live.cycle import cycle

        with self._session() as (task, session):
            return cycle(task, session)

    def approve(self, digest: str | None = None) -> Approved:
        """Sign for the waiting candidate. With `digest`, only if it is the one that you were shown."""
        from holdgate.live.approval import approve

        return approve(self.config, digest)

    def decline(self, digest: str | None = None, *, reason: str) -> Declined:
        """Turn the waiting candidate down. Later compiles are given the reason."""
        from holdgate.live.approval import decline

        return decline(self.config, digest, reason)

    def audit(self) -> Audit:
        """Whether promotions have held up better than chance."""
        from holdgate.live.audit import audit

        return audit([self.config.history()])
