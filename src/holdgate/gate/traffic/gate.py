"""`gate --traffic`: find the attempt that waits or reserve a new one, run it, and sign its verdict."""

from contextlib import suppress
from dataclasses import replace

from holdgate import clock, files
from holdgate.artifact.chat import Chat
from holdgate.artifact.version import Version
from holdgate.blocking import wait_for
from holdgate.errors import InputError, IntegrityError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Runner
from holdgate.execute.session import Session
from holdgate.gate.attempts import Ledger
from holdgate.gate.checks import free_checks, holds_heldout_rows
from holdgate.gate.digests import setting_of
from holdgate.gate.gate import HOLDS_A_HELDOUT_ROW, Gate
from holdgate.gate.traffic.answers import Unlabelled
from holdgate.gate.traffic.comparison import OUT_OF_LABELS
from holdgate.gate.traffic.requests import Drawn, Requests, Source, file_digest
from holdgate.gate.traffic.run import Run, require_no_other_run, waiting
from holdgate.gate.traffic.sample import Sample, is_free_text, size_for
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.queue import Drawer, Wait, waits_of
from holdgate.project.layout import TaskConfig
from holdgate.results.changes import Gated
from holdgate.results.verdict import Verdict
from holdgate.store.events import Decision, TrafficAttempt

_LEAST_ROWS, _PILOT = 10, 20


class TrafficGate(Gate):
    def __init__(self, task: TaskConfig, candidate: Version, session: Session) -> None:
        super().__init__(task, candidate, session)
        self._heldout = HeldOut.if_any(task)
        self._digests |= setting_of(self._heldout)
        self._ledger, self._waits = Ledger(self._history, self._heldout), waits_of(task, self._history)
        mine = self._digests.items()
        self._open = next((w for w in self._waits if not w.decision and mine <= w.attempt.digests.items()), None)
        verdicts = (each.verdict for each in reversed(self._history.all(Decision)) if each.verdict.verdict != "invalid")
        self._verdicts = [each for each in verdicts if "traffic" in each.digests and mine <= each.digests.items()]

    @property
    def has_begun(self) -> bool:
        """Whether this candidate has been gated on traffic, against today's served version, grader and policy."""
        return bool(self._open or self._verdicts)

    def on(self, source: Source, max_labels: int | None = None, written: Version | None = None) -> Gated:
        """Go on with the attempt that waits, unless `source` is other traffic than it was drawn from."""
        if max_labels is not None and max_labels < 1:
            raise InputError(f"--max-labels must be at least 1, not {max_labels}.")
        if passed := next((each for each in self._verdicts if each.passed), None):
            return self._stored(passed)
        if verdict := free_checks(self._task, self._candidate, self._control, written):
            return self._told(self._result(verdict, "checks"))
        wait, file = self._open, file_digest(source)
        sample = Sample.of(wait) if wait and wait.is_here else None
        if wait and (source is True or (sample and file and file == sample.file)):
            return self._go_on(wait, max_labels)
        requests = Requests(self._task, source)
        if wait and (
            requests.digest == wait.attempt.digests["traffic"] or (sample and requests.holds_most_of(sample.sketch))
        ):
            return self._go_on(wait, max_labels)
        if earlier := next((each for each in self._verdicts if _answers(each, requests, max_labels)), None):
            return self._stored(earlier)
        if not len(requests):
            raise InputError(
                f"{self._task.name} has no requests to gate on. Give a file of them with `--traffic FILE`, or record "
                "them with `Outcomes.record` or `outcomes.record: true`."
            )
        return self._begin(requests, file, max_labels)

    def so_far(self) -> Gated:
        """For an attempt that `has_begun`. Where its queue is not here, the log still tells how it stands."""
        wait = self._open
        if wait is None or any(each.passed for each in self._verdicts):
            return self._stored(max(self._verdicts, key=lambda each: each.passed))
        if wait.is_here or not wait.rounds:
            return self._go_on(wait, None)
        verdict = waiting(self._task.name, wait.rounds[-1].labels_wanted, wait.rounds[-1].labels_used)
        self._digests = wait.attempt.digests
        return self._told(self._result(replace(verdict, attempt=wait.attempt.attempt), "traffic"))

    def _stored(self, verdict: Verdict) -> Gated:
        self._digests = verdict.digests
        return self._told(self._result(verdict, "stored"))

    def _told(self, result: Gated) -> Gated:
        return super()._told(replace(result, uses_left=self._ledger.uses_left if self._heldout.rows else None))

    def _go_on(self, wait: Wait, max_labels: int | None) -> Gated:
        sample, (evaluator, run) = Sample.of(wait), self._set_up()
        if max_labels and sample.max_labels and max_labels > sample.max_labels:
            self._session.progress.note(f"This attempt began with --max-labels {sample.max_labels}, which stands.")

        async def go_on() -> tuple[Wait, Verdict]:
            async with evaluator.runner("Gating", run.sides, sample.rows(self._task), is_live=True) as runner:
                return wait, await self._compare(run, runner, wait, sample, max_labels)

        return self._finish(evaluator, run, *wait_for(go_on()))

    def _begin(self, requests: Requests, file: str | None, max_labels: int | None) -> Gated:
        task, (evaluator, run) = self._task, self._set_up()
        number, seed = 1 + self._ledger.attempts(self._control.behaviour), self._seed_for(requests)
        most, block = size_for(task, number, by_votes=task.policy.uses_judge)
        drawn = self._draw(requests, most * block, seed, run)
        if drawn.fresh < _LEAST_ROWS:
            reason = (
                f"Too little of the traffic is fresh: it takes {_LEAST_ROWS} rows that are unlike each other, the "
                "task's own rows, the demos, and the rows that earlier attempts read. Rows of one `group` count as "
                "one. No attempt was spent."
            )
            return self._told(self._result(Verdict("hold", reason, labels_used=0, labels_wanted=0), "checks"))

        async def begin() -> tuple[Wait, Verdict]:
            async with evaluator.runner("Gating", run.sides, drawn.rows, is_live=True) as runner:
                by_votes = await self._is_by_votes(run, runner)
                most, block = size_for(task, number, drawn.fresh, by_votes=by_votes)
                sample = Sample(
                    seed=seed,
                    candidate=self._candidate.data.decode(),
                    cells=[row.cells for row in drawn.rows],
                    total=min(most, drawn.fresh // block),
                    common=drawn.common,
                    by_votes=by_votes,
                    block=block,
                    max_labels=max_labels,
                    file=file,
                    sketch=requests.sketch,
                )
                wait = self._reserve(sample, requests.digest)
                return wait, await self._compare(run, runner, wait, sample, max_labels)

        return self._finish(evaluator, run, *wait_for(begin()))

    def _set_up(self) -> tuple[Evaluator, Run]:
        policy = self._task.policy
        if policy.weights == "balanced":
            raise InputError(
                "`weights: balanced` needs each label's share of the traffic, which only labelling all of it would "
                "tell. Give the labels weights by name, such as {fraud: 5}, or gate on the held-out rows."
            )
        if policy.weights and (policy.uses_judge or not policy.needs_references):
            raise InputError("`weights` go by label, and on traffic this metric gets none. Gate on the held-out rows.")
        self._history.signer_for(TrafficAttempt)
        self._heldout.refuse_overlap(self._task.visible_rows())
        evaluator = Evaluator(self._task, self._history, self._heldout.grader, self._session, secret=True)
        return evaluator, Run(self._heldout, self._history, self._candidate, evaluator)

    def _seed_for(self, requests: Requests) -> str:
        """A signature, so that nobody can foresee the order without the gate's key, or pad a file to suit it."""
        about = files.digest_of([self._digests, requests.digest, len(self._history.all(TrafficAttempt))])
        return files.digest(self._history.signer_for(TrafficAttempt).key.sign(f"holdgate order {about}".encode()))

    def _draw(self, requests: Requests, count: int, seed: str, run: Run) -> Drawn:
        """All that earlier attempts ran is left out. Without only the rows that differed, the rest would be biased."""
        task, used = self._task, self._ledger.traffic_read(self._control.behaviour)
        known = [*task.visible_rows(), *self._heldout.rows]
        for wait in self._waits:
            with suppress(InputError, IntegrityError):  # where its queue is lost or changed, the log's hashes must do
                if (sample := Sample.of(wait)).version.inputs == self._candidate.inputs:
                    known += sample.rows(task, wait.rows_read)
        drawn = requests.draw(count, seed, used, known, [side.version for side in run.sides])
        for row in drawn.rows if isinstance(self._control, Chat) and self._control.body else ():
            try:  # now, or the attempt could never get past this row
                self._control.request(row.to_send())
            except InputError as error:
                raise InputError(f"{row.place}: {error}") from None
        return drawn

    async def _is_by_votes(self, run: Run, runner: Runner) -> bool:
        """Free text is told by the task's own answers or, if it has none, by the served version's."""
        task, pilot = self._task, range(min(_PILOT, len(runner.rows)))
        has_text = not task.policy.weights and any(output.type == "text" for output in task.outputs.values())
        if task.policy.uses_judge or not (has_text and runner.grader.is_builtin and task.policy.needs_references):
            return task.policy.uses_judge
        if rows := task.visible_rows():
            return is_free_text(task, [row.expected for row in rows])
        await replace(runner, grader=Unlabelled(**vars(runner.grader))).mark(run.control, pilot)
        return is_free_text(task, [mark.output for mark in run.control.marks_on(pilot) if mark.output])

    def _reserve(self, sample: Sample, traffic: str) -> Wait:
        drawer, since = Drawer(self._task, clock.stamp()[:10]), len(self._history.events)
        digests, kept = self._digests | {"traffic": traffic}, drawer.keep(vars(sample))

        def reserve() -> TrafficAttempt:
            require_no_other_run(self._history, since)
            return self._ledger.reserve_on_traffic(digests, self._control.behaviour, drawer.day, kept)

        return Wait(self._task, self._history.retrying(reserve), [], None)

    async def _compare(self, run: Run, runner: Runner, wait: Wait, sample: Sample, max_labels: int | None) -> Verdict:
        if holds_heldout_rows(self._candidate, self._control, self._heldout):  # only once the attempt is paid for
            return HOLDS_A_HELDOUT_ROW
        return replace(await run.compare(runner, wait, sample, max_labels), scorer=runner.grader.scorer)

    def _finish(self, evaluator: Evaluator, run: Run, wait: Wait, verdict: Verdict) -> Gated:
        history, last_proved, self._digests = self._history, self._history.state.last_proved, wait.attempt.digests
        verdict = replace(wait_for(run.guarded(verdict)), attempt=wait.attempt.attempt, judge=evaluator.judge_report)
        is_a_gain = verdict.passed and verdict.margin is None
        if is_a_gain and last_proved and history.version(last_proved).behaviour == self._control.behaviour:
            verdict = replace(verdict, proved_over=last_proved.digest)

        def sign() -> Verdict:
            for each in history.all(Decision):  # two runs of one attempt must not be two chances
                if each.reservation == wait.attempt.position and each.verdict.verdict != "invalid":
                    return each.verdict
            history.append(Decision(verdict=self._stamped(verdict).for_the_record(), reservation=wait.attempt.position))
            return verdict

        signed = verdict if verdict.verdict == "waiting" else history.retrying(sign)
        return self._told(self._result(signed, "traffic", evaluator.budget.usage))


def _answers(earlier: Verdict, requests: Requests, max_labels: int | None) -> bool:
    """Whether a verdict answers this gate too. A hold for want of labels does not, once more are allowed."""
    allows_more = OUT_OF_LABELS in earlier.rules and (max_labels or 0) > (earlier.labels_used or 0)
    return not len(requests) or (earlier.digests["traffic"] == requests.digest and not allows_more)
