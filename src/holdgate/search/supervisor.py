"""The owner's side of a compile: it runs the optimizer's candidates and calls, and believes only a closed schema."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Annotated, Any, Literal

from pydantic import Field

from holdgate.artifact.program import is_broken
from holdgate.artifact.version import Text, Version
from holdgate.data.rows import Row
from holdgate.errors import ScorerError
from holdgate.execute.executors import Answered, Executor, Job, Means
from holdgate.execute.kinds import executor_for
from holdgate.models import catalog
from holdgate.models.cache import Request
from holdgate.models.gateway import Gateway
from holdgate.models.relay import Chosen, Route
from holdgate.models.reply import BudgetSpentError, ProviderError, Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Crew
from holdgate.scorers.judge import Judge
from holdgate.scorers.metric import Answer
from holdgate.search.link import RowRun

_TRIAL_ROWS = 8  # fewer failures than this may be chance


class DraftRecord(Strict):
    number: int
    parent: int | None = None
    move: str
    diff: str
    size: int
    score: float | None = None  # on the `rows` rows that it raced on
    rows: int
    calls: int
    cost: float | None = None
    led_at: int | None = None


class SearchResult(Strict):
    texts: dict[str, Text]
    outcome: Literal["converged", "improved", "plateau"]
    score: float | None = None
    start_score: float | None = None
    scored_rows: int = 0
    reflections: int = 0
    winner: int = 0
    drafts: tuple[DraftRecord, ...] = ()


class _Batch(Strict):
    texts: dict[str, Text]
    rows: tuple[Annotated[int, Field(ge=0)], ...]


class _Ask(Strict):
    role: Literal["task", "reflection"] = "task"
    requests: tuple[Chosen, ...] = ()
    sample: Annotated[int, Field(ge=0, lt=2**16)] = 0
    judge: tuple[Answer, ...] = ()
    best: SearchResult | None = None
    run: tuple[_Batch, ...] = ()
    allowance: int = 0  # the most calls that the run may take


class Supervisor:
    def __init__(self, child: Child, gateway: Gateway, routes: Mapping[str, Route], judge: Judge | None) -> None:
        self._child, self._gateway, self._routes, self._judge = child, gateway, routes, judge
        self._faults: dict[str, str | None] = {}  # by role: what went wrong with every call so far
        self._failures: list[Answered] | None = []  # until some row is answered
        self._running = asyncio.Lock()  # one run at a time, since its calls are counted here

    async def result_of(self, job: Mapping[str, Any], base: Version, rows: Sequence[Row], crew: Crew) -> SearchResult:
        """The optimizer's result or, if time runs out first, the best that it had reported."""
        self._base, self._rows, self._trial_rows = base, rows, min(_TRIAL_ROWS, job["max_calls"] // 8)
        self._best = SearchResult(texts=dict(base.texts), outcome="plateau")
        means = Means(self._routes["task"].endpoint, self._complete_if_allowed, crew, secret=False)
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(self._gateway.budget.seconds_left):
                    self._executor: Executor = await stack.enter_async_context(executor_for(base, means))
                    self._best = self._child.checked(SearchResult, await self._child.call(job, self._answer))
            except TimeoutError:
                if not self._gateway.budget.has_answers:
                    raise ProviderError("No model call was answered within the time cap.") from None
        for role, fault in self._faults.items():
            if fault and self._best.outcome == "plateau":
                raise ProviderError(f"No {role} call to {self._routes[role].endpoint.identity} was answered", fault)
        return self._best

    async def _answer(self, message: Any) -> dict[str, Any]:
        ask = self._child.checked(_Ask, message)
        if ask.best:
            self._best = ask.best
            return {}
        if ask.run:
            async with self._running:
                return await self._run(ask)
        try:
            answer = (
                {"judged": await self._judge.score(ask.judge)} if self._judge and ask.judge else await self._relay(ask)
            )
        except BudgetSpentError:
            return {}
        return {**answer, "used": self._gateway.budget.used}

    async def _relay(self, ask: _Ask) -> dict[str, Any]:
        route = self._routes[ask.role]
        replies = await self._complete(ask.role, [route.request(each) for each in ask.requests], [ask.sample])
        return {"replies": [vars(reply) for reply in replies], "costs": self._costs(ask.role, replies)}

    async def _run(self, ask: _Ask) -> dict[str, Any]:
        try:
            for batch in ask.run:
                self._base.with_texts(batch.texts).validate()
            jobs = [Job(batch.texts, self._rows[row].inputs) for batch in ask.run for row in batch.rows]
        except (ValueError, IndexError) as error:
            raise ScorerError(f"The optimizer sent something it may not: {error}") from None
        self._calls, self._allowance = 0, ask.allowance
        self._stopped_by: Literal["allowance", "cap"] | None = None
        answers = await self._executor.run(jobs)
        if self._stopped_by == "cap":
            return {"calls": self._calls}
        ran = None if self._stopped_by else self._told(answers)
        return {"calls": self._calls, "ran": ran, "used": self._gateway.budget.used}

    async def _complete_if_allowed(self, requests: Sequence[Request], samples: Sequence[int]) -> list[Reply]:
        """Past a limit, calls fail unsent and the run is discarded. An error would end the runner, needed later."""
        wanted = len(requests) * len(samples)
        if self._calls + wanted > self._allowance:
            self._stopped_by = self._stopped_by or "allowance"
        if not self._stopped_by:
            self._calls += wanted
            try:
                return await self._complete("task", requests, samples)
            except BudgetSpentError:
                self._stopped_by = "cap"
        return [Reply("", "refused")] * wanted

    def _told(self, answers: list[Answered]) -> list[dict[str, Any]]:
        """Raises if the version's code has crashed on every row so far."""
        if self._failures is None or any(each.output is not None for each in answers):
            self._failures = None
        else:
            self._failures += answers
            crashes, tried = [each.crash for each in self._failures if each.crash], len(self._failures)
            if tried >= self._trial_rows and is_broken(len(crashes), 0, tried):
                raise ScorerError(f"The program failed on every one of the {tried} rows tried.\n{crashes[0]}")
        return [
            vars(RowRun(each.output, each.text, each.problem, each.steps, self._costs("task", each.calls)))
            for each in answers
        ]

    async def _complete(self, role: str, requests: Sequence[Request], samples: Sequence[int]) -> list[Reply]:
        replies = await self._gateway.complete(self._routes[role].endpoint, requests, samples)
        for each in replies:
            self._faults[role] = self._faults.get(role, each.fault) and each.fault
        return replies

    def _costs(self, role: str, replies: Sequence[Reply]) -> list[float | None]:
        return [catalog.billed(self._routes[role].endpoint.price, each) for each in replies]
