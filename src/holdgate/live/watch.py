"""`watch`: replays later outcomes on the served version and its frozen control, and on any shadow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from holdgate.execute.evaluator import Bench
from holdgate.heldout.cases import HeldOut
from holdgate.live.evidence import LASTING, Evidence, Scored, is_ready
from holdgate.live.outcomes import Book
from holdgate.live.reading import Reading, keys_of
from holdgate.live.selection import Labels, Observation, new_observations, period_of
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.publish import promote as publishing
from holdgate.store.log import Entry

State = Literal["no control", "holding", "rolled back", "accruing", "ready", "ended"]
_CHUNK = 2000  # observations replayed between two entries, which is the most that a failed run loses


@dataclass(frozen=True)
class Finding:
    state: State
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
    def __init__(self, task: TaskConfig, progress: Progress, book: Book | None = None) -> None:
        self._task, self._progress, self._calls = task, progress, 0
        self._grader_files = HeldOut.locked(task).grader
        self._history, self._book = task.history(), book or Book(task)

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
        alpha = self._task.policy.gate.alpha
        if not evidence.has_lost(alpha):
            words = f"{names[0]} has not lost to {names[1]}."
            if not evidence.count:
                words += " No sampled outcomes have come in since it was served."
            elif evidence.seems_to_lose(alpha):
                words += (
                    " It is behind on the newest outcomes, but their mix of labels may be the cause, as with part of"
                    f" a sorted file. They count in full when the rest comes, or that mix lasts {LASTING} periods."
                )
            return _finding("holding", words, evidence)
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
        has_lost = evidence.has_lost(policy.gate.alpha)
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
        evidence, visible = Evidence.about(history, subject), task.visible_rows()
        reading = Reading([each for each in history.of_kind("watch") if each.body["subject"] == subject.position])
        observations = new_observations(self._book, subject, history.require_served(), reading, visible)
        if not observations:
            return evidence
        signer, labels = history.signer("gate"), Labels(task.outputs, visible)
        evidence = replace(evidence, margin=margin, usual=evidence.usual or dict(Counter(map(labels.of, visible))))
        self._book.claim((each.row for each in observations if each.row), "evidence")
        hours, by_arrival = task.policy.shadow.period_hours, defaultdict(list)
        for each in observations:
            by_arrival[period_of(each.outcome.received, subject, hours)].append(each)
        for arrival, arrived in sorted(by_arrival.items()):
            if coming := [labels.of(each.row) for each in arrived if each.row]:
                evidence = evidence.expecting(coming)
            for start in range(0, len(arrived), _CHUNK):
                chunk = arrived[start : start + _CHUNK]
                replay = partial(self._replay, chunk, subject, against, labels)
                more = evidence.with_replay(replay, arrival, task.policy.gate.alpha)
                wanted = sum(bool(each.row or not each.outcome.row) for each in chunk)  # all but the repeats
                evidence = replace(more, left_out=more.left_out + wanted - (more.count - evidence.count))
                read = keys_of(outcome for each in chunk for outcome in each.members)
                history.append("watch", evidence.body | {"read": read}, signer)
        return evidence

    def _replay(self, chunk: Sequence[Observation], subject: Entry, against: Entry, labels: Labels) -> list[Scored]:
        hours = self._task.policy.shadow.period_hours
        chosen = [(period_of(each.outcome.at, subject, hours), each.row) for each in chunk if each.row]
        bench = Bench(self._task, self._history, self._grader_files, self._progress, secret=True)
        scores = bench.replay([bench.side_of(subject), bench.side_of(against)], [row for _, row in chosen])
        self._calls += bench.budget.usage.calls
        pairs = zip(chosen, scores, strict=True)
        return [Scored(period, labels.of(row), pair[0] - pair[1]) for (period, row), pair in pairs if pair]


def _finding(state_now: State, words: str, evidence: Evidence) -> Finding:
    return Finding(state_now, words, evidence.count, evidence.left_out, evidence.gain)
