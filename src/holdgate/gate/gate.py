"""`gate`: check the lock, reserve an attempt, grade both prompts, and sign the verdict. And its preview on dev rows."""

from dataclasses import replace

from holdgate.artifact.diff import diff_of
from holdgate.artifact.version import Version
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.session import Session
from holdgate.gate.attempts import Ledger
from holdgate.gate.breakdown import changed_rows
from holdgate.gate.checks import RULES_ON_PASTED_TEXT, free_checks, holds_heldout_rows
from holdgate.gate.digests import setting_of
from holdgate.gate.experiment import Experiment
from holdgate.heldout.cases import HeldOut, read_grader
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import TaskConfig
from holdgate.results.changes import Gated, Source, Usage
from holdgate.results.verdict import Verdict
from holdgate.sandbox.reach import confinement
from holdgate.store.events import Attempt, Decision

HOLDS_A_HELDOUT_ROW = Verdict("reject", "The candidate's text holds a held-out row.", rules=["heldout-row"])


class Gate:
    """One candidate against the served version."""

    def __init__(self, task: TaskConfig, candidate: Version, session: Session) -> None:
        self._task, self._candidate, self._session, self._history = task, candidate, session, task.history()
        self._control = self._history.version(self._history.served)
        self._digests = {"candidate": candidate.digest, "control": self._control.digest}

    def check(self) -> Gated:
        """The free checks alone."""
        lacking = "no model key here" if self._task.has_rows else "no labelled row"
        passing = Verdict("hold", f"The free checks pass. With {lacking}, nothing was graded.")
        return self._result(free_checks(self._task, self._candidate, self._control) or passing, "checks")

    def preview(self) -> Gated:
        """The same judgement on dev rows, as a first attempt. It needs no signing key and no held-out row."""
        task = self._task
        if verdict := free_checks(task, self._candidate, self._control):
            return self._told(self._result(verdict, "checks"))
        evaluator = Evaluator(task, self._history, read_grader(task), self._session, secret=False)
        experiment = Experiment(task, self._history, self._candidate, task.rows("dev"), evaluator)
        result = self._result(experiment.run(lambda: 1), "preview", evaluator.budget.usage)
        changed = changed_rows(experiment.candidate, experiment.control, task.rows("dev"))
        return self._told(replace(result, changed_rows=changed))

    def decide(self, written: Version | None = None) -> Gated:
        """On the held-out rows. For `written`, see `breaches_of`."""
        heldout = HeldOut.locked(self._task)
        self._digests |= setting_of(heldout)
        ledger = Ledger(self._history, heldout)
        if stored := ledger.stored(self._digests):
            result = self._result(stored, "stored")
        elif verdict := free_checks(self._task, self._candidate, self._control, written):
            result = self._result(verdict, "checks")
        else:
            result = self._attempt(heldout, ledger)
        return self._told(replace(result, uses_left=ledger.uses_left))

    def _attempt(self, heldout: HeldOut, ledger: Ledger) -> Gated:
        task, history, candidate, control = self._task, self._history, self._candidate, self._control.behaviour
        heldout.refuse_overlap(task.visible_rows())
        heldout.check_images()
        evaluator = Evaluator(task, history, heldout.grader, self._session, secret=True)
        experiment = Experiment(task, history, candidate, heldout.rows, evaluator)
        if not ledger.unfinished(candidate.digest, control):
            ledger.require_a_use()
        history.signer_for(Attempt)
        reserved: list[Attempt] = []

        def begin() -> int | Verdict:
            if stored := ledger.stored(self._digests):
                return stored
            reserved.append(ledger.unfinished(candidate.digest, control) or ledger.reserve(self._digests, control))
            # Only now: asked for free, this would tell anyone whether a row is held out.
            if holds_heldout_rows(candidate, self._control, heldout):
                return HOLDS_A_HELDOUT_ROW
            return reserved[0].attempt

        def sign(verdict: Verdict) -> Verdict:
            if stored := ledger.stored(self._digests):  # two runs of one attempt must not be two chances
                return stored
            verdict = replace(self._stamped(verdict), attempt=reserved[0].attempt)
            history.append(Decision(verdict=verdict.for_the_record(), reservation=reserved[0].position))
            return verdict

        unsigned = experiment.run(lambda: history.retrying(begin))
        return self._result(history.retrying(lambda: sign(unsigned)), "heldout", evaluator.budget.usage)

    def _stamped(self, verdict: Verdict) -> Verdict:
        task = self._task
        goal = "cheaper" if verdict.goal == "cheaper" else task.policy.gate.goal
        return replace(verdict, digests=self._digests, goal=goal, sandbox=confinement(task.project.policy.sandbox))

    def _result(self, verdict: Verdict, source: Source, usage: Usage | None = None) -> Gated:
        diff = "" if RULES_ON_PASTED_TEXT & set(verdict.rules) else diff_of(self._control, self._candidate)
        parts = vars(self._stamped(verdict)) | vars(usage or Usage())
        return Gated(task=self._task.name, source=source, diff=diff, **parts)

    def _told(self, result: Gated) -> Gated:
        save_candidate(self._task, self._candidate)  # so that `promote` takes the one that was judged
        self._session.observer.gated(self._task, result, self._control, self._candidate)
        return result
