"""Starts all that grading needs: grader, gateway, judge and executors. Eval, gate and watch share it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from holdgate.artifact.version import Version
from holdgate.blocking import wait_for
from holdgate.data.rows import Row
from holdgate.errors import InputError
from holdgate.execute.ahead import mark_in_turns
from holdgate.execute.executors import Means
from holdgate.execute.grader import Grader, start_grader
from holdgate.execute.judge import examine, gate_judge, shown
from holdgate.execute.kinds import executor_for
from holdgate.execute.relatives import Relatives
from holdgate.execute.runner import Runner, Side
from holdgate.execute.sandboxes import crew_of
from holdgate.execute.session import Session, reuse_seconds
from holdgate.models.budget import Budget, require_bound
from holdgate.models.cache import ReplyCache, Request
from holdgate.models.choice import model_for_candidate, model_for_published
from holdgate.models.endpoint import Endpoint, Endpoints
from holdgate.models.gateway import Caching, open_gateway
from holdgate.models.line import Line
from holdgate.models.reply import ProviderError
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import ModelPolicy
from holdgate.sandbox.pool import Crew
from holdgate.store.events import Runnable, Serving
from holdgate.store.history import History

CANDIDATE = "the candidate"


class Evaluator:
    """With `secret`, the rows are ones that the optimizer must learn nothing of."""

    def __init__(
        self, task: TaskConfig, history: History, grader_files: dict[str, bytes], session: Session, *, secret: bool
    ) -> None:
        self._task, self._history, self._grader_files, self.secret = task, history, grader_files, secret
        self._progress = session.progress
        self.endpoints = Endpoints(task.project.root, session.progress.note, task.project.policy.models.values())
        self.budget = session.paying_for(Budget(max_cost=session.cost_left))
        self._judge = gate_judge(task, grader_files, self.endpoints)
        self.judge_report: dict[str, float | None] | None = None
        if self._judge:
            self._check_cap(self._judge.route.endpoint, self._judge.route.settings)

    def candidate(self, version: Version) -> Side:
        return self._side(CANDIDATE, version, model_for_candidate(self._task, version))

    def published(self, event: Runnable) -> Side:
        """The version that an event names, with its own model."""
        task, version = self._task, self._history.version(event)
        if (version.inputs, list(version.outputs)) != (task.policy.inputs, list(task.outputs)):
            raise InputError(f"The fields have changed. Run `holdgate baseline {task.name} --replace --reason ...`.")
        name = f"version {event.version}" if isinstance(event, Serving) else "the shadow"
        return self._side(name, version, model_for_published(task, version, event.endpoint))

    def _side(self, name: str, version: Version, model: ModelPolicy) -> Side:
        version.prepare()  # before an attempt is spent, as an embedding model may be missing
        side = Side(name, version, self.endpoints.get(model))
        self._check_cap(side.endpoint, version.settings)
        return side

    def _check_cap(self, endpoint: Endpoint, settings: Request) -> None:
        if self.budget.max_cost is not None:
            require_bound(endpoint.most_cost(settings), endpoint.model.model)

    @asynccontextmanager
    async def runner(
        self, label: str, sides: Sequence[Side], rows: Sequence[Row], samples: int = 1, *, is_live: bool = False
    ) -> AsyncIterator[Runner]:
        """Replies to rows that are `live` traffic never reach the disk, where they would outlast `keep_days`."""
        task = self._task
        async with AsyncExitStack() as stack:
            crew = await stack.enter_async_context(crew_of(task.project))
            grader = await stack.enter_async_context(_checked_grader(task, self._grader_files, crew))
            # A preview shares the compile's cache, which has paid for many dev rows already.
            cache = task.project.open_workspace() / f"{'gate' if self.secret else 'compile'}-cache.sqlite"
            reuse = reuse_seconds(self._history, task.policy.gate.reuse_hours * 3600)
            if is_live:
                ReplyCache(cache, reuse).close()  # opening it clears out what an earlier release kept there
            caching = Caching(None if is_live else cache, reuse, same_model_only=True)
            most = len(rows) * samples * sum(side.version.calls_a_row + bool(self._judge) for side in sides)
            advance = stack.enter_context(self._progress.bar(f"{label} {task.name}", most))
            gateway = await stack.enter_async_context(open_gateway(self.endpoints, caching, self.budget, advance))
            if self._judge:
                grader = replace(grader, judge=shown(self._judge.on(gateway), rows))
                self.judge_report = await examine(task, self._judge.on(gateway), self._grader_files, rows)
            executors, lines = {}, {side: Line(gateway, side.endpoint, side.name) for side in sides}
            relatives = Relatives(lambda: [*rows, *task.visible_rows()])
            for side in sides:
                has_new_code = side.name == CANDIDATE and side.version.code
                trial = [row.to_send() for row in task.rows_if_any("dev")] if has_new_code else []
                means = Means(side.endpoint, lines[side].complete, crew, self.secret, relatives, trial)
                executors[side] = await stack.enter_async_context(executor_for(side.version, means))
            yield Runner(rows, executors, lines, grader, samples, self.secret)

    def replay(self, sides: Sequence[Side], rows: Sequence[Row]) -> list[list[float] | None]:
        """Each row's score on every side, or None where the provider refused it on all of them."""

        async def mark() -> None:
            async with self.runner("Replaying", sides, rows, is_live=True) as runner:
                # In no order that rows have.
                order = sorted(range(len(rows)), key=lambda index: rows[index].fingerprint[8:])
                await mark_in_turns(runner, sides, order)

        try:
            if rows:
                wait_for(mark())
        except ProviderError as error:
            raise ProviderError(error.summary) from None  # the provider's own words may quote a row
        return [
            None
            if all(side.was_refused(index) for side in sides)
            else [side.marks[index][0].score.value for side in sides]
            for index in range(len(rows))
        ]


@asynccontextmanager
async def _checked_grader(task: TaskConfig, code: Mapping[str, bytes], crew: Crew) -> AsyncIterator[Grader]:
    """A grader that has shown, on dev rows, that it gives every part that policy names."""
    async with start_grader(task, code, crew) as grader:
        if wanted := {floor.part for floor in task.policy.gate.floors if floor.part}:
            answers = [replace(row.answered(row.expected), judged=(1, "")) for row in task.rows_if_any("dev")[:50]]
            given = {part for score in await grader.score(answers, secret=False) for part in score.parts}
            if unknown := sorted(wanted - given):
                raise InputError(
                    f"A floor in holdgate.yaml names the part {unknown[0]!r}, which the scorer {grader.scorer} "
                    f"does not produce. It gives {sorted(given) or 'no parts'}."
                )
        yield grader


def check_grader(task: TaskConfig, code: Mapping[str, bytes]) -> bool:
    """Start the grader only to see that it suits the policy, and say whether its metric is built in."""

    async def check() -> bool:
        async with crew_of(task.project) as crew, _checked_grader(task, code, crew) as grader:
            return grader.is_builtin

    return wait_for(check())
