"""A task's verdicts and versions, as its signed log has them."""

from dataclasses import dataclass

from holdgate.project.layout import TaskConfig
from holdgate.report.files import last_result
from holdgate.results.base import Result
from holdgate.results.verdict import Verdict
from holdgate.review.saving import Saving, saving_of
from holdgate.store.events import Decision, Publication, Serving


@dataclass(frozen=True)
class Entry(Result):
    kind: str
    at: str
    signer: str
    verdict: Verdict | None = None
    version: int | None = None
    over: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Score(Result):
    version: int
    score: float
    at: str


@dataclass(frozen=True)
class Timeline(Result):
    entries: list[Entry]  # the newest first
    scores: list[Score]  # of each version that was served and that a pass measured, in the order of serving
    saving: Saving | None  # of the newest verdict that has one
    preview: Saving | None  # of the last preview, until its candidate has been gated


def timeline(task: TaskConfig) -> Timeline:
    history = task.history()
    entries = [_entry(each) for each in reversed(history.events) if isinstance(each, Decision | Serving)]
    # A version's first measure stays, so that a later pass does not move a point that is already drawn.
    verdicts = [each.verdict for each in reversed(history.all(Decision))]
    measured = {each.digests[side]: score for each in verdicts for side, score in (each.scores or {}).items()}
    served = [each for each in history.all(Serving) if each.digest in measured]
    scores = [Score(each.version, measured[each.digest], each.at) for each in served]
    saving = next(filter(None, (saving_of(task, each) for each in verdicts)), None)
    last = last_result(task)
    return Timeline(entries, scores, saving, saving_of(task, last) if last and last.source == "preview" else None)


def _entry(event: Decision | Serving) -> Entry:
    if isinstance(event, Decision):
        return Entry(event.kind, event.at, event.signer, event.verdict)
    over = event.over if isinstance(event, Publication) else None
    return Entry(event.kind, event.at, event.signer, None, event.version, over, event.reason)
