"""`cycle`: one unattended turn of the whole loop. Its state is the log's, so a killed one is simply run again."""

import fcntl
from dataclasses import replace
from typing import Any

from holdgate import clock, files
from holdgate.artifact.diff import diff_of
from holdgate.artifact.version import Version
from holdgate.errors import HoldgateError, InputError, NotPassedError, UnavailableError
from holdgate.execute.session import Session
from holdgate.execute.written import load_candidate
from holdgate.gate.attempts import Ledger
from holdgate.gate.estimate import leaving_room_for_a_gate
from holdgate.gate.gate import Gate
from holdgate.heldout.cases import HeldOut
from holdgate.live import changes
from holdgate.live.learn import learn
from holdgate.live.outcomes import Book
from holdgate.live.watch import Watcher
from holdgate.project.layout import TaskConfig
from holdgate.publish.evidence import Evidence, is_ready
from holdgate.publish.passes import pass_for, still_passes
from holdgate.publish.publisher import Publisher
from holdgate.results.live import Cycled, CycleState
from holdgate.search.compile import Compilation
from holdgate.store.events import Cycle, Question
from holdgate.store.history import History


def cycle(task: TaskConfig, session: Session) -> Cycled:
    turn = _Turn(task, session.capped(task.policy.compile.max_cost))
    if not task.has_rows:
        return replace(turn.result, reason="It has no rows yet.")
    task.project.open_workspace()
    task.workspace.mkdir(parents=True, exist_ok=True)
    with (task.workspace / "cycle.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it when its holder dies
        except BlockingIOError:
            return replace(turn.result, reason="Another cycle of this task is running.")
        try:
            turn.run()
        except HoldgateError as error:
            turn.result = replace(turn.result, state="failed", reason=str(error), exit_code=max(2, error.exit_code))
        files.write(task.last_cycle_file, files.json_bytes(turn.result.to_dict()))
    return turn.result


class _Turn:
    """`result` is kept up to date, so that a turn which fails still says what it did."""

    def __init__(self, task: TaskConfig, session: Session) -> None:
        self._task, self._session, self.result = task, session, Cycled(task.name, clock.stamp())

    def run(self) -> None:
        task, history, book = self._task, self._task.history(), Book(self._task)
        signals, read = learn(task, history, book, self._session)
        self._note(signals.calls, signals=signals)
        # Before anything new is tried, so that a loss is rolled back even if the rest fails.
        watched = Watcher(task, self._session, book).run()
        self._note(watched.calls, watch=watched)
        if watched.shadow and watched.shadow.state == "ended":
            self._end("rejected", watched.shadow.words)

        inputs = before = changes.last_inputs(history)
        if not self._carry_on() and (inputs := changes.inputs_of(task, task.policy.compile)) != before:
            self._try_a_candidate()
        elif self.result.state == "idle" and signals.unusable:
            reason = f"{signals.unusable} corrections do not fit the task's fields, so no prompt can meet them."
            self._end("out of scope", reason)
        if read or inputs != before:
            state, candidate = self.result.state, self.result.candidate
            changes.note(task, Cycle(inputs=inputs, read=read, state=state, candidate=candidate, **vars(signals)))

    def _note(self, calls: int = 0, **facts: Any) -> None:
        self.result = replace(self.result, calls=self.result.calls + calls, **facts)

    def _end(self, state: CycleState, reason: str) -> None:
        self._note(state=state, reason=reason)

    def _carry_on(self) -> bool:
        """Take up a candidate from an earlier cycle, if there is one. There is only ever one at a time."""
        history = self._task.history()
        shadow = history.state.shadow
        if not (waiting := shadow or history.state.question):
            return False
        self._note(candidate=waiting.digest)
        if shadow and not is_ready(self._task, history, shadow):
            self._end("waiting", "The candidate is in shadow, and waits for more outcomes.")
            return True
        try:
            self._release(history, history.version(waiting))
        except (InputError, NotPassedError):
            if shadow or still_passes(self._task, history, history.version(waiting)):
                raise
            return False  # the rules or rows have changed under the question, so it starts afresh
        return True

    def _try_a_candidate(self) -> None:
        task, session, heldout = self._task, self._session, HeldOut.locked(self._task)
        if not Ledger(task.history(), heldout).uses_left:
            return self._end("out of scope", f"The held-out set is used up. Run `holdgate rotate {task.name}`.")
        compiled = Compilation(task, leaving_room_for_a_gate(heldout, task.policy.compile, session), session).run()
        self._note(compiled.calls, candidate=compiled.digest)
        candidate = load_candidate(task, compiled.candidate)
        gated = Gate(task, candidate, session).decide()
        self._note(gated.calls)
        if gated.verdict == "invalid":
            raise UnavailableError(gated.reason)
        if not gated.passed:
            return self._end("rejected", gated.reason)
        if not still_passes(task, history := task.history(), candidate):
            return self._end("rejected", "The search found again a candidate that was declined or withdrawn.")
        if task.policy.rollout == "shadow":
            Publisher(task, session, history).promote(candidate)
            return self._end("waiting", "The candidate passed, and is now in shadow.")
        return self._release(history, candidate)

    def _release(self, history: History, candidate: Version) -> None:
        task, state, evidence = self._task, history.state, self._evidence_for(history, candidate)
        is_allowed = task.policy.approval == "auto" or (state.approval and state.approval.digest == candidate.digest)
        if is_allowed and not task.project.policy.paused:
            published = Publisher(task, self._session, history).promote(candidate)
            return self._end("published", f"Version {published.version} is served.")
        if state.question is None or state.question.digest != candidate.digest:
            history.append(Question(digest=candidate.digest), candidate)
            self._session.observer.asked(task.name, candidate.digest)
        answer = f"holdgate approve {task.name} {candidate.digest[:12]}, or holdgate decline {task.name} --reason ..."
        self._note(question=f"{diff_of(history.version(history.served), candidate)}\n{evidence}\n{answer}")
        reason = "Unattended promotion is paused." if is_allowed else "A person must approve the candidate."
        return self._end("waiting", reason)

    def _evidence_for(self, history: History, candidate: Version) -> str:
        if history.state.shadow is None:
            return f"On held-out rows it gains {pass_for(self._task, history, candidate).verdict.gain_in_words}."
        later = Evidence.about(history, history.state.shadow)
        return f"In shadow it gained {100 * (later.gain or 0):+.1f} points on {later.count} later outcomes."
