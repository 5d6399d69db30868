"""`watch`: replays later outcomes on the served version and its frozen control, and on any shadow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from holdgate.execute.evaluator import Evaluator
from holdgate.execute.session import Session
from holdgate.heldout.cases import HeldOut
from holdgate.labels.weights import Weighing
from holdgate.live.outcomes import Book
from holdgate.live.reading import Reading, keys_of
from holdgate.live.selection import Labels, Observation, new_observations, period_of
from holdgate.project.layout import TaskConfig
from holdgate.publish.evidence import LASTING, Evidence, Scored, is_ready
from holdgate.publish.publisher import Publisher
from holdgate.results.live import Finding, Watched, WatchState
from holdgate.store.events import Baseline, Promotion, Runnable, Shadow, ShadowEnded, Watch

_CHUNK = 2000  # observations replayed between two entries, which is the most that a failed run loses


class Watcher:
    def __init__(self, task: TaskConfig, session: Session, book: Book | None = None) -> None:
        self._task, self._session, self._calls = task, session, 0
        self._grader_files = HeldOut.if_any(task).grader
        self._history, self._book = task.history(), book or Book(task)
        # A version is watched for the goal that it passed on. Differences are kept in parts of the heaviest weight.
        self._weighing = Weighing(task.policy.weights, task.outputs, task.visible_rows() if task.policy.weights else [])

    def run(self) -> Watched:
        served, state = self._watch_served(), self._history.state
        shadow = self._watch_shadow(state.shadow) if state.shadow else None
        return Watched(self._task.name, served.state, served, shadow, self._calls)

    def _watch_served(self) -> Finding:
        history, served = self._history, self._history.served
        published = history.numbered(served.version)
        # A new baseline is the way out when the old model or fields are gone, so nothing is behind it.
        control = history.numbered(published.over) if published.over and not isinstance(published, Baseline) else None
        if control is None or history.version(control).behaviour == history.version(served).behaviour:
            return Finding("no control", f"Version {served.version} has no other version behind it to compare with.")
        evidence = self._gather(served, control, published.margin if isinstance(published, Promotion) else None)
        names = f"Version {served.version}", f"version {control.version}"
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
            return self._finding("holding", words, evidence)
        reason = f"{names[0]} lost to {names[1]} on {evidence.count} later outcomes."
        # This history was read before the evidence, so a promotion made since then wins the race.
        Publisher(self._task, self._session, history).rollback(control.version, reason, undoes=served.position)
        return self._finding("rolled back", reason, evidence)

    def _watch_shadow(self, shadow: Shadow) -> Finding:
        history, policy = self._history, self._task.policy
        evidence = self._gather(shadow, history.served, shadow.margin)
        if is_ready(self._task, history, shadow):
            return self._finding("ready", "The shadow has beaten the served version on later outcomes.", evidence)
        has_lost = evidence.has_lost(policy.gate.alpha)
        if has_lost or len(evidence.periods) >= policy.shadow.max_periods:
            reason = f"The shadow {'lost to' if has_lost else 'did not beat'} the served version on later outcomes."
            history.append(ShadowEnded(digest=shadow.digest, reason=reason))
            return self._finding("ended", reason, evidence)
        return self._finding(
            "accruing",
            f"The shadow has been scored in {len(evidence.periods)} periods, and is not proven yet.",
            evidence,
        )

    def _gather(self, subject: Runnable, against: Runnable, margin: float | None) -> Evidence:
        task, history = self._task, self._history
        evidence, visible = Evidence.about(history, subject), task.visible_rows()
        reading = Reading([each for each in history.all(Watch) if each.subject == subject.position])
        observations = new_observations(self._book, subject, history.served, reading, visible)
        if not observations:
            return evidence
        history.signer_for(Watch)
        labels = Labels(task.outputs, visible)
        evidence = replace(
            evidence,
            margin=(margin or 0) / self._weighing.heaviest,
            usual=evidence.usual or dict(Counter(map(labels.of, visible))),
        )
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
                history.append(evidence.as_event(read))
        return evidence

    def _replay(
        self, chunk: Sequence[Observation], subject: Runnable, against: Runnable, labels: Labels
    ) -> list[Scored]:
        hours = self._task.policy.shadow.period_hours
        chosen = [(period_of(each.outcome.at, subject, hours), each.row) for each in chunk if each.row]
        evaluator = Evaluator(self._task, self._history, self._grader_files, self._session, secret=True)
        scores = evaluator.replay(
            [evaluator.published(subject), evaluator.published(against)], [row for _, row in chosen]
        )
        self._calls += evaluator.budget.calls
        pairs, weighing = zip(chosen, scores, strict=True), self._weighing
        return [
            Scored(period, labels.of(row), (pair[0] - pair[1]) * weighing.of(row) / weighing.heaviest)
            for (period, row), pair in pairs
            if pair
        ]

    def _finding(self, state: WatchState, words: str, evidence: Evidence) -> Finding:
        gain = evidence.gain and evidence.gain * self._weighing.heaviest
        return Finding(state, words, evidence.count, evidence.left_out, gain)
