"""The label queue as the page works it: this round's rows, the gate's next step, and its verdict."""

from dataclasses import dataclass

from holdgate.api import Task
from holdgate.api.label.reading import read_given
from holdgate.artifact.outputs import as_text
from holdgate.errors import InputError, UnavailableError
from holdgate.progress import Progress
from holdgate.project.candidates import candidate_file
from holdgate.project.layout import TaskConfig
from holdgate.results.base import Result
from holdgate.results.labels import Given, QueuedRow
from holdgate.results.verdict import Verdict
from holdgate.review.saving import Saving, saving_of
from holdgate.store.events import Decision, Publication


class RefusedError(InputError):
    """The fault is in the answer itself. After any other error, the page keeps the answer and sends it again."""


@dataclass(frozen=True)
class LastVerdict(Result):
    verdict: Verdict
    at: str
    version: int | None  # that its candidate became
    in_shadow: bool
    can_publish: bool
    saving: Saving | None


@dataclass(frozen=True)
class ThisRound(Result):
    state: str
    reason: str
    rows: list[QueuedRow]  # that the gate has not read
    final: list[Given]  # what was given for those that it has
    last: LastVerdict | None  # once no gate waits


@dataclass(frozen=True)
class Answer:
    id: str
    given: Given | None
    was: Given | None  # as the page showed it


def this_round(task: Task) -> ThisRound:
    queue = task.queue()
    rows = [row for row in queue.rows if not row.final]
    last = _last_verdict(task.config) if queue.state == "empty" else None
    final = [row.given for row in queue.rows if row.final and row.given is not None]
    return ThisRound(queue.state, queue.reason, rows, final, last)


def give(task: Task, answer: Answer) -> QueuedRow:
    """It never writes over an answer that the person has not seen, and sending it twice is sending it once."""
    row = next((each for each in task.queue().rows if each.id == answer.id), None)
    try:
        if row and row.given is not None:
            _require_seen(task.config, row, answer)
        return task.give(answer.id, answer.given)
    except InputError as error:
        raise RefusedError(str(error)) from None


def _require_seen(task: TaskConfig, row: QueuedRow, answer: Answer) -> None:
    known = (read_given(task, row, each, f"Row {row.id}") for each in (answer.was, answer.given) if each is not None)
    if not any(each == row.given for each in known):
        other = ", ".join(map(as_text, row.given.values())) if isinstance(row.given, dict) else row.given
        raise InputError(f"It has been answered in another tab or by someone else, with: {other}.")


def go_on(task: Task, terminal: Progress) -> None:
    queue = task.queue()
    if queue.state != "ready":  # another tab may have gone on, and this click must not begin another attempt
        return
    result = task.resume()
    if result.verdict == "invalid":
        terminal.note(result.reason)  # which can name a held-out row
        raise UnavailableError("The gate could not finish, and your answers are kept. The terminal has the cause.")
    if result.source == "checks":  # which the log does not hold
        raise InputError(result.reason)


def _last_verdict(task: TaskConfig) -> LastVerdict | None:
    history = task.history()
    if not (decision := history.last(Decision)):
        return None
    verdict, shadow = decision.verdict, history.state.shadow
    candidate, later = verdict.digests["candidate"], history.events[decision.position :]
    version = next((each.version for each in later if isinstance(each, Publication) and each.digest == candidate), None)
    in_shadow = bool(shadow and shadow.digest == candidate)
    is_open = verdict.passed and verdict.digests["control"] == history.served.digest
    can_publish = is_open and not version and not in_shadow and candidate_file(task, candidate).exists()
    return LastVerdict(verdict, decision.at, version, in_shadow, can_publish, saving_of(task, verdict))
