"""The calls in flight. None is sent twice, and slots that a slow reply would leave idle can be lent to later ones."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager

from holdgate.errors import HoldgateError
from holdgate.models.cache import Calls, Request
from holdgate.models.endpoint import Endpoint
from holdgate.models.reply import BudgetSpentError, Reply

Ask = Callable[[Endpoint, bytes, Request], Awaitable[Reply]]
Coming = asyncio.Future[Reply | Exception]


class Flight:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._coming: dict[bytes, Coming] = {}
        self._senders: set[asyncio.Task[None]] = set()
        self._busy: Counter[Endpoint] = Counter()
        self._freed = asyncio.Event()
        self._has_failed = False

    async def replies(self, endpoint: Endpoint, calls: Calls, on_reply: Callable[[], object]) -> dict[bytes, Reply]:
        """Calls start in order. After a failure no more start, but those in flight are paid for, so they finish."""
        shared = [self._coming[key] for key in calls if key in self._coming]
        senders = self._send(endpoint, calls, on_reply)
        coming = {key: self._coming[key] for key in calls}
        await asyncio.gather(*senders)
        for each in shared:
            await asyncio.shield(each)
            on_reply()
        outcomes = {key: each.result() for key, each in coming.items()}
        if errors := [each for each in outcomes.values() if isinstance(each, Exception)]:
            raise min(errors, key=lambda error: isinstance(error, BudgetSpentError))
        return {key: each for key, each in outcomes.items() if isinstance(each, Reply)}

    def start(self, endpoint: Endpoint, calls: Calls) -> None:
        """Send calls that nobody waits for yet. A failure is told only to one who comes to wait."""
        if not self._has_failed:
            self._send(endpoint, calls, lambda: None)

    async def idle_slot(self, endpoint: Endpoint) -> None:
        while self._busy[endpoint] >= endpoint.concurrency:
            await self._freed.wait()

    def slot_freed(self) -> asyncio.Event:
        """It is set the next time that one is."""
        return self._freed

    @asynccontextmanager
    async def landing(self) -> AsyncIterator[None]:
        """Waits for calls that turned out not to be needed. To drop the slow ones would hide their cost, and would
        leave later runs a cache that favours short replies."""
        try:
            yield
            await asyncio.gather(*self._senders)
        finally:
            for sender in self._senders:
                sender.cancel()
            await asyncio.gather(*self._senders, return_exceptions=True)

    def _send(self, endpoint: Endpoint, calls: Calls, on_reply: Callable[[], object]) -> list[asyncio.Task[None]]:
        new = {key: request for key, request in calls.items() if key not in self._coming}
        self._coming |= {key: Coming() for key in new}
        waiting, errors = iter(new.items()), list[Exception]()

        def end(sender: asyncio.Task[None]) -> None:
            self._senders.discard(sender)
            self._busy[endpoint] -= 1
            self._freed.set()
            self._freed = asyncio.Event()
            for key, _ in waiting:  # some are left only if it was cancelled
                self._coming.pop(key).cancel()

        count = min(endpoint.concurrency, len(new))
        senders = [asyncio.create_task(self._work(endpoint, waiting, errors, on_reply)) for _ in range(count)]
        self._busy[endpoint] += count
        self._senders.update(senders)
        for sender in senders:
            sender.add_done_callback(end)
        return senders

    async def _work(
        self,
        endpoint: Endpoint,
        waiting: Iterator[tuple[bytes, Request]],
        errors: list[Exception],
        on_reply: Callable[[], object],
    ) -> None:
        for key, request in waiting:
            coming = self._coming[key]
            try:
                if errors:
                    coming.set_result(errors[0])
                else:
                    coming.set_result(await self._ask(endpoint, key, request))
                    on_reply()
            except HoldgateError as error:
                errors.append(error)
                coming.set_result(error)
                self._has_failed = True
            finally:
                self._coming.pop(key).cancel()  # which does nothing to one that has its result
