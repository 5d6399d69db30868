"""`watch`: replays later outcomes on the served version and its frozen control, and on any shadow."""

from dataclasses import dataclass
from typing import Any, Literal

from holdgate.grade.heldout import HeldOut
from holdgate.pipeline import publishing, state
from holdgate.pipeline.bench import Bench
from holdgate.project.layout import Task
from holdgate.report.progress import Progress
from holdgate.store.log import Entry
from holdgate.watch.evidence import Evidence, is_ready, new_evidence, period_of
from holdgate.watch.outcomes import Book


@dataclass(frozen=True)
class Finding:
    state: Literal["no control", "holding", "rolled back", "accruing", "ready", "ended"]
    words: str
    outcomes: int = 0
    left_out: int = 0
    gain: float | None = None


@dataclass(frozen=True)
class Watched:
    task: str
    served: Finding
    shadow: Finding | None
    calls: int


class Watch:
    def __init__(self, task: Task, progress: Progress) -> None:
        self._task, self._progress, self._calls = task, progress, 0
        self._grader_files = HeldOut.locked(task).grader
        self._history, self._book = state.history_of(task), Book(task)

    def run(self) -> Watched:
        served = self._watch_served()
        shadow = self._history.shadow and self._watch_shadow(self._history.shadow)
        return Watched(self._task.name, served, shadow or None, self._calls)

    def _watch_served(self) -> Finding:
        history = self._history
        served = history.require_served()
        published = history.numbered(served.body["version"])
        # A new baseline is the way out when the old model or fields are gone, so nothing is behind it.
        control = history.numbered(published.body["over"]) if published.kind != "baseline" else None
        if control is None or history.version(control).behaviour == history.version(served).behaviour:
            return Finding(
                "no control", f"Version {served.body['version']} has no other version behind it to compare with."
            )
        evidence = self._gather(served, control, published.body.get("margin") or 0)
        names = f"Version {served.body['version']}", f"version {control.body['version']}"
        if not evidence.behind.ever_reached(self._task.policy.gate.alpha):
            lack = " No sampled outcomes have come in since it was served." * (not evidence.count)
            return _finding("holding", f"{names[0]} has not lost to {names[1]}.{lack}", evidence)
        reason = f"{names[0]} lost to {names[1]} on {evidence.count} later outcomes."
        # This history was read before the evidence, so a promotion made since then wins the race.
        publishing.serve_again(
            self._task, history, control, {"reason": reason, "undoes": served.position}, self._progress
        )
        return _finding("rolled back", reason, evidence)

    def _watch_shadow(self, shadow: Entry) -> Finding:
        history, policy = self._history, self._task.policy
        evidence = self._gather(shadow, history.require_served(), shadow.body.get("margin") or 0)
        if is_ready(self._task, history, shadow):
            return _finding("ready", "The shadow has beaten the served version on later outcomes.", evidence)
        has_lost = evidence.behind.ever_reached(policy.gate.alpha)
        if has_lost or len(evidence.periods) >= policy.shadow.max_periods:
            reason = f"The shadow {'lost to' if has_lost else 'did not beat'} the served version on later outcomes."
            history.append("shadow-ended", {"digest": shadow.body["digest"], "reason": reason}, history.signer("gate"))
            return _finding("ended", reason, evidence)
        return _finding(
            "accruing",
            f"The shadow has been scored in {len(evidence.periods)} periods, and is not proven yet.",
            evidence,
        )

    def _gather(self, subject: Entry, against: Entry, margin: float) -> Evidence:
        task, history = self._task, self._history
        evidence = Evidence.about(history, subject)
        trained_on = {row.text for row in state.visible_rows(task)}
        outcomes, unusable, read_to = new_evidence(self._book, subject, evidence.read_to, trained_on)
        if read_to == evidence.read_to:
            return evidence
        signer, bench = history.signer("gate"), Bench(task, history, self._grader_files, self._progress, secret=True)
        rows = [outcome.row for outcome in outcomes if outcome.row]
        sides = [bench.side_of(entry) for entry in (subject, against)]
        self._book.claim(rows, "evidence")
        scores = bench.replay(sides, rows)
        self._calls += bench.budget.usage.calls
        hours = task.policy.shadow.period_hours
        scored = [
            (period_of(each, subject, hours), pair[0] - pair[1])
            for each, pair in zip(outcomes, scores, strict=True)
            if pair
        ]
        evidence = evidence.with_more(scored, unusable + scores.count(None), read_to, margin)
        history.append("watch", evidence.body, signer)
        return evidence


def _finding(state_now: Any, words: str, evidence: Evidence) -> Finding:
    return Finding(state_now, words, evidence.count, evidence.left_out, evidence.gain)
