"""One run of an attempt on traffic: it goes as far as the labels allow, and leaves a round in the queue and the log."""

from dataclasses import replace

from holdgate.artifact.version import Version
from holdgate.errors import ScorerError, UnavailableError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Runner
from holdgate.gate.comparison import broken
from holdgate.gate.experiment import invalid
from holdgate.gate.guards import guards_for
from holdgate.gate.rivals import Rivals
from holdgate.gate.traffic.answers import restore, stored
from holdgate.gate.traffic.comparison import TrafficComparison, shown
from holdgate.gate.traffic.evidence import Evidence, LabelsWanted
from holdgate.gate.traffic.requests import key_of
from holdgate.gate.traffic.sample import Sample
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.queue import Journal, Wait
from holdgate.labels.weights import Weighing
from holdgate.results.labels import SKIP, QueuedRow
from holdgate.results.verdict import Verdict
from holdgate.store.events import Round, TrafficAttempt
from holdgate.store.history import History


def waiting(task: str, wanted: int, used: int) -> Verdict:
    """It has no figure but the counts, so that it helps neither whoever tunes nor whoever labels."""
    reason = (
        f"It needs labels for {wanted:,} {'more ' if used else ''}rows. Give them in `holdgate review {task}`, "
        f"or with `holdgate label {task} --export labels.xlsx`, and then gate again."
    )
    return Verdict("waiting", reason, labels_used=used, labels_wanted=wanted)


def require_no_other_run(history: History, since: int) -> None:
    """Two runs of one attempt would have two sets of answers."""
    if any(isinstance(each, TrafficAttempt | Round) for each in history.events[since:]):
        raise UnavailableError(f"Another gate of {history.task} on traffic ran meanwhile. Run the command again.")


class Run:
    """Making one checks all that can be checked without a call."""

    def __init__(self, heldout: HeldOut, history: History, candidate: Version, evaluator: Evaluator) -> None:
        self._task, self._heldout, self._history, self._evaluator = heldout.task, heldout, history, evaluator
        self.control = evaluator.published(history.numbered(history.served.version))
        self.candidate = evaluator.candidate(candidate)
        self._rivals = Rivals.of(self._task, history, evaluator, self.candidate, self.control)
        self.sides = [self.candidate, self.control, *self._rivals.sides]
        self._guards = guards_for(self._task.policy.gate, heldout.rows, self.candidate.endpoint.price, strict=True)
        self._weighing = Weighing(self._task.policy.weights, self._task.outputs, heldout.rows)

    async def compare(self, runner: Runner, wait: Wait, sample: Sample, max_labels: int | None) -> Verdict:
        since, journal, earlier_limit = len(self._history.events), wait.take(), sample.max_labels
        kept: set[int] = set()
        for each in wait.rounds:
            earlier = wait.drawer.read(each.answers)
            earlier_limit = earlier["max_labels"]
            kept.update(earlier["rows"])
            for side in self.sides:
                restore(side, earlier["rows"], earlier["sides"][side.name])
        limit = min(filter(None, [max_labels or earlier_limit, sample.max_labels]), default=None)
        evidence = Evidence(
            self._task,
            runner,
            self.sides,
            sample,
            wait.attempt.attempt,
            weighing=self._weighing,
            given=journal.final,
            asked=wait.questions.keys(),
            max_labels=limit,
        )
        comparison, new = TrafficComparison(evidence, self.control, self._task.policy.gate), list[QueuedRow]()
        try:
            try:
                verdict = await comparison.verdict(self._rivals)
            except LabelsWanted as wanted:
                new = [row for row in wanted.rows if row.id not in wait.questions]
                count = len(wait.questions) + len(new) - len(journal.final)
                verdict = waiting(self._task.name, count, len(journal.final))
            comparison.check_refusals()
        except (UnavailableError, ScorerError) as error:
            return invalid(error, secret=True)
        rows = sorted(evidence.rows_read - kept)
        answers = {"max_labels": limit, "rows": rows, "sides": {side.name: stored(side, rows) for side in self.sides}}
        entry = Round(
            reservation=wait.attempt.position,
            read=" ".join(key_of(runner.rows[index]) for index in rows),
            answers=wait.drawer.keep(answers),
            questions=wait.drawer.keep([vars(row) for row in new]),
            labels=journal.digest(),
            labels_used=len(journal.final),
            labels_wanted=verdict.labels_wanted or 0,
        )
        last = self._history.events[since - 1]
        is_a_repeat = wait.rounds[-1:] == [last] and wait.rounds[-1].labels == entry.labels and limit == earlier_limit
        if rows or new or not is_a_repeat:
            self._history.retrying(lambda: self._record(entry, since))
        return self._with_counts(shown(verdict, evidence.design.heaviest), journal, len(kept) + len(rows))

    async def guarded(self, verdict: Verdict) -> Verdict:
        """A pass, held to the guards. They run on the held-out rows or, where there are none, on the traffic read."""
        policy, side = self._task.policy.gate, self.candidate
        if not verdict.passed or not self._guards:
            return verdict
        if self._heldout.rows:
            side = self._evaluator.candidate(side.version)
            try:
                async with self._evaluator.runner("Guarding", [side], self._heldout.rows, policy.samples) as runner:
                    for guard in self._guards:
                        await runner.mark(side, guard.rows)
            except (UnavailableError, ScorerError) as error:
                return invalid(error, secret=True)
        for guard in self._guards:
            if not guard.holds(side.marks_on(guard.rows or side.marks)):
                failed = shown(broken(verdict, guard.name, f"breaks the guard `{guard.name}`: {guard.breach}"))
                return replace(failed, labels_used=verdict.labels_used, labels_wanted=0)
        return verdict

    def _record(self, entry: Round, since: int) -> None:
        require_no_other_run(self._history, since)
        self._history.append(entry)

    def _with_counts(self, verdict: Verdict, journal: Journal, rows: int) -> Verdict:
        if verdict.verdict == "waiting":
            return verdict
        verdict = replace(verdict, rows_used=rows, labels_used=len(journal.final), labels_wanted=0)
        if skipped := list(journal.final.values()).count(SKIP):
            return replace(verdict, reason=f"{verdict.reason} {skipped:,} skipped rows counted against it.")
        return verdict
