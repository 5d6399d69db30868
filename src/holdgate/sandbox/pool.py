"""The same child on each of several hosts, sharing out batches of work. A lost worker's share is done again."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from holdgate.errors import UnavailableError
from holdgate.sandbox.handle import Child, WorkerLostError
from holdgate.sandbox.process import Host, Rules, launch

MAX_LOSSES = 3  # of one worker, with no work finished between them
Item = TypeVar("Item")
Result = TypeVar("Result")
Start = Callable[[], AbstractAsyncContextManager[Child]]


@dataclass(frozen=True)
class _Share:
    items: Sequence[Any]
    work: Callable[[Child, Sequence[Any]], Awaitable[list[Any]]]
    results: "asyncio.Future[list[Any]]" = field(default_factory=asyncio.Future)


class Pool:
    """A worker takes shares only once it is ready, so one that a busy cluster never starts holds nothing up."""

    def __init__(self, name: str, starts: Sequence[Start], opening: Mapping[str, Any], patience: float) -> None:
        self._name, self._patience, self._ready = name, patience, 0
        self._shares: asyncio.Queue[_Share] = asyncio.Queue()
        self._greeting: asyncio.Future[Any] = asyncio.Future()
        self._workers = [asyncio.create_task(self._work(start, opening)) for start in starts]

    async def greeting(self) -> Any:
        """What the first child to be ready answered to the opening job."""
        return await self._outcome(self._greeting)

    async def aclose(self) -> None:
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)

    async def map(
        self, items: Sequence[Item], work: Callable[[Child, Sequence[Item]], Awaitable[list[Result]]]
    ) -> list[Result]:
        """The results of `work` on slices of the items, in order. It may be given a slice twice."""
        count = 2 * len(self._workers) if len(self._workers) > 1 else 1  # spare shares even out unequal workers
        size = math.ceil(len(items) / count) or 1
        shares = [_Share(items[start : start + size], work) for start in range(0, len(items), size)]
        for share in shares:
            self._shares.put_nowait(share)
        return [result for share in shares for result in await self._outcome(share.results)]

    async def _outcome(self, future: "asyncio.Future[Result]") -> Result:
        while not future.done():
            was_idle = not self._ready
            awaited: list[asyncio.Future[Any]] = [future, *self._workers]
            await asyncio.wait(awaited, timeout=self._patience + 1, return_when="FIRST_COMPLETED")
            for worker in self._workers:
                if worker.done():
                    worker.result()  # a worker ends only by failing
            if was_idle and not self._ready and not future.done():
                raise UnavailableError(f"No worker was ready to run the {self._name} within {self._patience:g} s")
        return future.result()

    async def _work(self, start: Start, opening: Mapping[str, Any]) -> None:
        losses = 0
        while True:
            share, is_ready = None, False
            try:
                async with start() as child:
                    greeting = await child.call(opening)
                    if not self._greeting.done():
                        self._greeting.set_result(greeting)
                    self._ready, is_ready = self._ready + 1, True
                    while share := await self._shares.get():
                        share.results.set_result(await share.work(child, share.items))
                        losses = 0
            except WorkerLostError as error:
                self._ready, losses = self._ready - is_ready, losses + 1
                if losses == MAX_LOSSES:
                    raise UnavailableError(f"A worker for the {self._name} was lost {losses} times: {error}") from None
                if share:
                    self._shares.put_nowait(share)


@dataclass(frozen=True)
class Crew:
    """Where runners and graders are started, and under what rules."""

    rules: Rules
    hosts: Sequence[Host]

    @asynccontextmanager
    async def pool(
        self, name: str, job: str, code: Mapping[str, bytes], opening: Mapping[str, Any]
    ) -> AsyncIterator[Pool]:
        """Ready as soon as one child has answered `opening`."""
        starts = [partial(launch, name, job, code, self.rules, host) for host in self.hosts]
        async with aclosing(Pool(name, starts, opening, self.rules.patience)) as pool:
            await pool.greeting()
            yield pool
