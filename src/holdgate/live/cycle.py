"""`cycle`: one unattended turn of the whole loop. Its state is the log's, so a killed one is simply run again."""

import fcntl
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from holdgate import clock, files
from holdgate.api.versions import diff_of
from holdgate.artifact.version import Version
from holdgate.errors import HoldgateError, InputError, NotPassedError, UnavailableError
from holdgate.execute.session import recording
from holdgate.gate.attempts import Ledger
from holdgate.gate.gate import gate
from holdgate.heldout.cases import HeldOut
from holdgate.live import turns
from holdgate.live.approval import is_approved, open_question
from holdgate.live.evidence import Evidence, is_ready
from holdgate.live.learn import learn
from holdgate.live.outcomes import Book
from holdgate.live.watch import Watch
from holdgate.progress import Progress
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.publish import promote as publishing
from holdgate.report import webhook
from holdgate.report.summary import gain_in_words
from holdgate.results.verdict import Verdict
from holdgate.search.compile import Compilation
from holdgate.store.history import History

State = Literal["idle", "published", "waiting", "rejected", "out of scope", "failed"]


@dataclass
class Cycled:
    task: str
    state: State = "idle"
    reason: str = "Nothing has changed since the last cycle."
    at: str = field(default_factory=clock.stamp)
    signals: dict[str, Any] = field(default_factory=dict)
    candidate: str | None = None
    question: str | None = None
    watch: dict[str, Any] | None = None
    calls: int = 0
    exit_code: int = 0


def cycle_all(project: ProjectConfig, tasks: list[TaskConfig], progress: Progress) -> list[Cycled]:
    """One after another, so that together they keep to each model's limits. An unchanged one costs nothing."""
    with recording(project, progress):
        return [_cycle(task, progress) for task in tasks]


def _cycle(task: TaskConfig, progress: Progress) -> Cycled:
    result = Cycled(task.name)
    task.project.open_workspace()
    task.workspace.mkdir(parents=True, exist_ok=True)
    with (task.workspace / "cycle.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it when its holder dies
        except BlockingIOError:
            result.reason = "Another cycle of this task is running."
            return result
        try:
            _Cycle(task, progress, result).run()
        except HoldgateError as error:
            result.state, result.reason, result.exit_code = "failed", str(error), max(2, error.exit_code)
        files.write(task.last_cycle_file, files.json_bytes({"format": 1, **asdict(result)}))
    return result


class _Cycle:
    def __init__(self, task: TaskConfig, progress: Progress, result: Cycled) -> None:
        self._task, self._progress, self._result = task, progress, result

    def run(self) -> None:
        task, result, history = self._task, self._result, self._history()
        history.require_served()
        done, book = turns.last(history), Book(task)
        signals = learn(task, history, book, self._progress)
        result.signals = {name: value for name, value in asdict(signals).items() if name != "read"}
        result.calls = signals.calls
        # Before anything new is tried, so that a loss is rolled back even if the rest fails.
        watched = Watch(task, self._progress, book).run()
        result.watch, result.calls = asdict(watched), result.calls + watched.calls
        if watched.shadow and watched.shadow.state == "ended":
            self._end("rejected", watched.shadow.words)

        inputs = done["inputs"]
        if not self._carry_on() and (inputs := turns.inputs_of(task, task.policy.compile)) != done["inputs"]:
            self._try_a_candidate()
        elif result.state == "idle" and signals.unusable:
            self._end(
                "out of scope",
                f"{signals.unusable} corrections do not fit the task's fields, so no prompt can meet them.",
            )
        if signals.read or inputs != done["inputs"]:
            turns.note(self._history(), signals, inputs, result.state, result.candidate)

    def _history(self) -> History:
        return self._task.history()

    def _end(self, state_now: State, reason: str) -> None:
        self._result.state, self._result.reason = state_now, reason

    def _carry_on(self) -> bool:
        """Take up a candidate from an earlier cycle, if there is one. There is only ever one at a time."""
        history = self._history()
        if not (entry := history.shadow or open_question(history)):
            return False
        self._result.candidate = entry.body["digest"]
        if entry.kind == "shadow" and not is_ready(self._task, history, entry):
            self._end("waiting", "The candidate is in shadow, and waits for more outcomes.")
            return True
        try:
            self._release(history.version(entry))
        except (InputError, NotPassedError):
            if entry.kind == "shadow" or publishing.still_passes(self._task, history, history.version(entry)):
                raise
            return False  # the rules or rows have changed under the question, so it starts afresh
        return True

    def _try_a_candidate(self) -> None:
        task, result = self._task, self._result
        if not Ledger(self._history(), HeldOut.locked(task)).uses_left:
            return self._end("out of scope", f"The held-out set is used up. Run `holdgate rotate {task.name}`.")
        compiled = Compilation(task, task.policy.compile, self._progress).run()
        result.candidate, result.calls = compiled.digest, result.calls + compiled.usage.calls
        gated = gate(task, compiled.candidate, self._progress)
        result.calls += gated.usage.calls
        if gated.verdict.verdict == "invalid":
            raise UnavailableError(gated.verdict.reason)
        candidate = gated.versions["candidate"]
        if gated.verdict.verdict != "pass":
            return self._end("rejected", gated.verdict.reason)
        if not publishing.still_passes(task, self._history(), candidate):
            return self._end("rejected", "The search found again a candidate that was declined or withdrawn.")
        if task.policy.rollout == "shadow":
            publishing.promote(task, compiled.candidate, self._progress)
            return self._end("waiting", "The candidate passed, and is now in shadow.")
        return self._release(candidate)

    def _release(self, candidate: Version) -> None:
        task, history = self._task, self._history()
        evidence = publishing.pass_for(task, history, candidate) if not history.shadow else None
        is_allowed = task.policy.approval == "auto" or is_approved(history, candidate.digest)
        if is_allowed and not task.project.policy.paused:
            published = publishing.promote(task, save_candidate(task, candidate), self._progress)
            return self._end("published", f"Version {published.version} is served.")
        question = open_question(history)
        if question is None or question.body["digest"] != candidate.digest:
            history.put(candidate)
            history.append("question", {"digest": candidate.digest}, history.signer("gate"))
            text = f"A new prompt for {task.name} ({candidate.digest[:12]}) waits for a person."
            webhook.notify(task.project.policy.webhook_env, self._progress.note, "waiting", task.name, text)
        if evidence:
            shown = f"On held-out rows it gains {gain_in_words(Verdict.load(evidence.body))}."
        else:
            assert history.shadow
            later = Evidence.about(history, history.shadow)
            shown = f"In shadow it gained {100 * (later.gain or 0):+.1f} points on {later.count} later outcomes."
        answer = f"holdgate approve {task.name} {candidate.digest[:12]}, or holdgate decline {task.name} --reason ..."
        self._result.question = f"{diff_of(history.version(history.require_served()), candidate)}\n{shown}\n{answer}"
        return self._end(
            "waiting", "Unattended promotion is paused." if is_allowed else "A person must approve the candidate."
        )
