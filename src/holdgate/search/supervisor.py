"""The owner's side of a compile: it runs the optimizer's candidates and calls, and believes only a closed schema."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from holdgate.artifact.version import Text, Version
from holdgate.data.rows import Row
from holdgate.execute.executors import Executor
from holdgate.models import catalog
from holdgate.models.cache import Request
from holdgate.models.gateway import Gateway
from holdgate.models.pace import RANK
from holdgate.models.relay import Chosen, Route
from holdgate.models.reply import BudgetSpentError, ProviderError, Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Crew
from holdgate.scorers.judge import Judge
from holdgate.scorers.metric import Answer
from holdgate.search.banks import Banks
from holdgate.search.runs import Batch, Runs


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


class _Ask(Strict):
    role: Literal["task", "reflection"] = "task"
    requests: tuple[Chosen, ...] = ()
    sample: Annotated[int, Field(ge=0, lt=2**16)] = 0
    judge: tuple[Answer, ...] = ()
    best: SearchResult | None = None
    bank: tuple[dict[str, Any], ...] = ()
    run: tuple[Batch, ...] = ()
    allowance: int = 0  # the most calls that the run may take


class Supervisor:
    def __init__(
        self, child: Child, gateway: Gateway, routes: Mapping[str, Route], judge: Judge | None, banks: Banks
    ) -> None:
        self._banks = banks
        self._child, self._gateway, self._routes, self._judge = child, gateway, routes, judge
        self._faults: dict[str, str | None] = {}  # by role: what went wrong with every call so far

    async def result_of(self, job: Mapping[str, Any], base: Version, rows: Sequence[Row], crew: Crew) -> SearchResult:
        """The optimizer's result or, if time runs out first, the best that it had reported."""
        self._best = SearchResult(texts=dict(base.texts), outcome="plateau")
        runs = Runs(base, rows, self._routes["task"].endpoint, partial(self._complete, "task"), job["max_calls"])
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(self._gateway.budget.seconds_left):
                    executor = await stack.enter_async_context(runs.executor(crew))
                    result = await self._child.call(job, partial(self._answer, runs, executor))
                    self._best = self._child.checked(SearchResult, result)
            except TimeoutError:
                if not self._gateway.budget.has_answers:
                    raise ProviderError("No model call was answered within the time cap.") from None
        for role, fault in self._faults.items():
            if fault and self._best.outcome == "plateau":
                raise ProviderError(f"No {role} call to {self._routes[role].endpoint.identity} was answered", fault)
        return self._best

    async def _answer(self, runs: Runs, executor: Executor, message: Any) -> dict[str, Any]:
        ask = self._child.checked(_Ask, message)
        if ask.best:
            self._best = ask.best
            return {}
        if ask.bank:
            self._banks.accept(ask.bank)
            return {}
        try:
            if ask.run:
                batches = [Batch(texts=self._banks.filled(each.texts), rows=each.rows) for each in ask.run]
                answer = await runs.run(executor, batches, ask.allowance)
            elif self._judge and ask.judge:
                answer = {"judged": await self._judge.score(ask.judge)}
            else:
                answer = await self._relay(ask) if ask.requests else {}
        except BudgetSpentError:
            return {}
        return {**answer, "used": self._gateway.budget.used}

    async def _relay(self, ask: _Ask) -> dict[str, Any]:
        route = self._routes[ask.role]
        replies = await self._complete(ask.role, [route.request(each) for each in ask.requests], [ask.sample])
        costs = [catalog.billed(route.endpoint.price, each) for each in replies]
        return {"replies": [vars(reply) for reply in replies], "costs": costs}

    async def _complete(self, role: str, requests: Sequence[Request], samples: Sequence[int]) -> list[Reply]:
        # The search's next move hangs on its small batches. Its large ones are races, which it reads later.
        RANK.set(len(requests))
        replies = await self._gateway.complete(self._routes[role].endpoint, requests, samples)
        for each in replies:
            self._faults[role] = self._faults.get(role, each.fault) and each.fault
        return replies
