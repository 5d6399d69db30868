"""`gate`: check the lock, reserve an attempt, grade both prompts, and sign the verdict."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from holdgate.api.versions import diff_of
from holdgate.artifact.version import Texts, Version
from holdgate.data.rows import text_of
from holdgate.execute.evaluator import Bench
from holdgate.execute.session import recording
from holdgate.execute.written import load_candidate, mention_a_later_edit
from holdgate.gate.attempts import Ledger
from holdgate.gate.breakdown import changed_rows
from holdgate.gate.digests import _policy_digest
from holdgate.gate.experiment import Contest, free_checks
from holdgate.heldout.cases import HeldOut, read_grader
from holdgate.models.budget import Usage
from holdgate.progress import Progress
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import TaskConfig
from holdgate.project.rules import TextRules, new_demos, prose_of
from holdgate.report import records as reporting
from holdgate.report.summary import Source, Summary
from holdgate.results.verdict import Verdict
from holdgate.store.log import Entry


@dataclass(frozen=True)
class Gated:
    summary: Summary
    usage: Usage
    versions: dict[str, Version]  # control and candidate

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict


def gate(
    task: TaskConfig,
    candidate_file: Path | None,
    progress: Progress,
    *,
    preview: bool = False,
    written: Texts | None = None,
) -> Gated:
    """`written` stands in for prompt.yaml's text, for a candidate whose prompt.yaml is in a pull request."""
    if not candidate_file:
        mention_a_later_edit(task, progress)
    with recording(task.project, progress) as record:
        gated = (
            _preview(task, candidate_file, progress)
            if preview
            else _Gate(task, candidate_file, progress, written).run()
        )
        reporting.keep(task, gated.summary)
        if gated.summary.source != "stored" and task.project.policy.mlflow == "on":
            record(reporting.as_run(task, gated.summary, gated.versions))
    return gated


def check_only(task: TaskConfig, candidate_file: Path) -> Gated:
    return _preview(task, candidate_file, None)


def _preview(task: TaskConfig, candidate_file: Path | None, progress: Progress | None) -> Gated:
    """The same judgement on dev rows, as a first attempt. It needs no signing key and no held-out row."""
    history = task.history()
    control, candidate = history.version(history.require_served()), load_candidate(task, candidate_file)
    digests = {"candidate": candidate.digest, "control": control.digest}
    save_candidate(task, candidate)  # so that an override takes the one that was shown
    verdict = free_checks(task, candidate, control, task.visible_rows())
    if verdict or progress is None:
        verdict = verdict or Verdict("hold", "The free checks pass. With no model key here, nothing was graded.")
        return _gated(task, control, candidate, _stamped(task, verdict, digests), "checks")
    dev = task.rows("dev")
    bench = Bench(task, history, read_grader(task), progress, secret=False)
    contest = Contest(task, history, candidate, dev, bench)
    verdict = _stamped(task, contest.judge(lambda: 1), digests)
    changed = changed_rows(contest.sides[0], contest.sides[1], dev)
    return _gated(task, control, candidate, verdict, "preview", bench.budget.usage, changed_rows=changed)


def _gated(
    task: TaskConfig,
    control: Version,
    candidate: Version,
    verdict: Verdict,
    source: Source,
    usage: Usage | None = None,
    **more: Any,
) -> Gated:
    usage, diff = usage or Usage(), diff_of(control, candidate)
    spent: dict[str, Any] = {
        "calls": usage.calls,
        "cached": usage.cached,
        "tokens": usage.input_tokens + usage.output_tokens,
        "cost": usage.cost,
    }
    # A candidate that broke a rule on pasted text must not have that text repeated in a comment or a record.
    shown = "" if {"secret", "e-mail", "pasted-row", "heldout-row"} & set(verdict.rules) else diff
    summary = Summary(task=task.name, verdict=verdict, source=source, diff=shown, **spent, **more)
    return Gated(summary, usage, {"control": control, "candidate": candidate})


def _stamped(task: TaskConfig, verdict: Verdict, digests: dict[str, str]) -> Verdict:
    return replace(verdict, digests=digests, goal=task.policy.gate.goal, sandbox=task.project.policy.sandbox)


class _Gate:
    def __init__(
        self, task: TaskConfig, candidate_file: Path | None, progress: Progress, written: Texts | None
    ) -> None:
        self._task, self._progress, self._written = task, progress, written
        self._heldout = HeldOut.locked(task)
        self._history = task.history()
        self._ledger = Ledger(self._history, self._heldout)
        self._control = self._history.version(self._history.require_served())
        self._candidate = load_candidate(task, candidate_file)
        self._digests = {
            "candidate": self._candidate.digest,
            "control": self._control.digest,
            **self._heldout.digests,
            "policy": _policy_digest(task),
        }
        self._reservation: Entry | None = None

    def run(self) -> Gated:
        verdict, source, usage = self._decide()
        save_candidate(self._task, self._candidate)  # so that `promote` takes the one that was judged
        return _gated(
            self._task, self._control, self._candidate, verdict, source, usage, uses_left=self._ledger.uses_left
        )

    def _decide(self) -> tuple[Verdict, Source, Usage | None]:
        task = self._task
        if verdict := self._ledger.stored(self._digests):
            return verdict, "stored", None
        visible = task.visible_rows()
        if verdict := free_checks(task, self._candidate, self._control, visible, self._written):
            return _stamped(task, verdict, self._digests), "checks", None
        self._heldout.refuse_overlap(visible)
        bench = Bench(task, self._history, self._heldout.grader, self._progress, secret=True)
        contest = Contest(task, self._history, self._candidate, self._heldout.rows, bench)
        if not self._ledger.unfinished(self._digests, self._control):
            self._ledger.require_a_use()
        self._signer = self._history.signer("gate")
        verdict = contest.judge(lambda: self._history.retrying(self._begin))
        return self._history.retrying(lambda: self._sign(verdict)), "heldout", bench.budget.usage

    def _begin(self) -> int | Verdict:
        if stored := self._ledger.stored(self._digests):
            return stored
        self._reservation = self._ledger.unfinished(self._digests, self._control)
        if self._reservation is None:
            self._ledger.require_a_use()
            self._reservation = self._ledger.reserve(self._digests, self._control, self._signer)
        # Only now: asked for free, this would tell anyone whether a row is held out.
        if _holds_heldout_rows(self._candidate, self._control, self._heldout):
            return Verdict("reject", "The candidate's text holds a held-out row.", rules=["heldout-row"])
        return int(self._reservation.body["attempt"])

    def _sign(self, verdict: Verdict) -> Verdict:
        if stored := self._ledger.stored(self._digests):  # two runs of one attempt must not be two chances
            return stored
        assert self._reservation
        verdict = replace(_stamped(self._task, verdict, self._digests), attempt=self._reservation.body["attempt"])
        body = {**asdict(verdict.for_the_record()), "reservation": self._reservation.position}
        self._history.append("verdict", body, self._signer)
        return verdict


def _holds_heldout_rows(candidate: Version, control: Version, heldout: HeldOut) -> bool:
    texts = {row.text for row in heldout.rows}
    if any(
        text_of({name: demo.get(name) for name in candidate.inputs}) in texts for demo in new_demos(candidate, control)
    ):
        return True
    return TextRules(control, control, "free", heldout.rows).pastes_a_row(prose_of(candidate))
