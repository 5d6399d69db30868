"""The label queue as the page works it: this round's rows, the gate's next step, and its verdict."""

from dataclasses import dataclass

from holdgate.api import Task
from holdgate.api.label.reading import read_given
from holdgate.artifact.outputs import as_text
from holdgate.errors import InputError, UnavailableError
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.results.base import Result
from holdgate.results.labels import Given, QueuedRow
from holdgate.results.verdict import Verdict
from holdgate.store.events import Decision, Publication


@dataclass(frozen=True)
class LastVerdict(Result):
    verdict: Verdict
    at: str
    version: int | None  # that its candidate became
    in_shadow: bool
    can_publish: bool


@dataclass(frozen=True)
class ThisRound(Result):
    state: str
    reason: str
    rows: list[QueuedRow]  # that the gate has not read
    final: int  # how many it has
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
    return ThisRound(queue.state, queue.reason, rows, len(queue.rows) - len(rows), last)


def give(task: Task, answer: Answer) -> QueuedRow:
    """It never writes over an answer that the person has not seen, and sending it twice is sending it once."""
    if row := next((each for each in task.queue().rows if each.id == answer.id and each.given is not None), None):
        config, place = task.config, f"Row {row.id}"
        known = (read_given(config, row, each, place) for each in (answer.was, answer.given) if each is not None)
        if not any(each == row.given for each in known):
            other = ", ".join(map(as_text, row.given.values())) if isinstance(row.given, dict) else row.given
            raise InputError(f"It has been answered in another tab or by someone else, with: {other}.")
    return task.give(answer.id, answer.given)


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
    return LastVerdict(verdict, decision.at, version, in_shadow, is_open and not version and not in_shadow)
