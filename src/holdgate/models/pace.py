"""The queue in front of one endpoint: so many calls at once, and so many a minute."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from itertools import count

from holdgate.errors import UnavailableError

# In seconds.
_MOST_BACKLOG, _LEAST_BACKLOG = 1.0, 0.05
_MOST_STALL = 1.5
_IMPATIENT_FOR = 5.0

RANK = ContextVar("rank", default=0)  # of the calls that a task makes. A free slot goes to the lowest that waits
_next_start: dict[str, float] = {}  # for the whole process, so that a pace holds across its steps and tasks


class BusyError(UnavailableError):
    """All of a model's slots are taken, and others have been waiting for one."""

    code = "busy"

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(BusyError):
    """More is asked of a model than its `requests_per_minute`."""

    code = "rate_limited"


class _Slots:
    """A semaphore that serves its waiters by `RANK`, and those of one rank in order."""

    def __init__(self, free: int) -> None:
        self._free, self._order = free, count()
        self._queue: list[tuple[int, int, asyncio.Future[None]]] = []

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        heapq.heappush(self._queue, (RANK.get(), next(self._order), given := asyncio.Future[None]()))
        try:
            await given
        except asyncio.CancelledError:
            if not given.cancelled():
                self._hand_on()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._hand_on()

    def _hand_on(self) -> None:
        while self._queue:
            if not (waiter := heapq.heappop(self._queue)[2]).cancelled():
                waiter.set_result(None)
                return
        self._free += 1


class Pace:
    """A call uses up its share of the rate only as it starts, so one that gives up leaves no debt behind."""

    def __init__(self, name: str, concurrency: int, requests_per_minute: float | None) -> None:
        self._name, self._interval = name, 60 / requests_per_minute if requests_per_minute else 0.0
        self._slots, self._starting = _Slots(concurrency), asyncio.Lock()
        self._waiting: dict[object, float] = {}  # since when, oldest first
        self._patience, self._impatient_until = _MOST_BACKLOG, 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self._waiting[caller := object()] = arrived = time.monotonic()
        started = None
        try:
            async with self._slots:
                if self._interval:
                    await self._start()
                del self._waiting[caller]
                started = time.monotonic()
                yield
        except asyncio.CancelledError:
            self._gave_up_after((started or time.monotonic()) - arrived)
            raise
        finally:
            self._waiting.pop(caller, None)

    def refuse_if_behind(self) -> None:
        """For a caller who is better told at once than kept waiting."""
        now = time.monotonic()
        backlog = max(0.0, _next_start.get(self._name, 0.0) - now) + len(self._waiting) * self._interval
        allowed = self._patience if now < self._impatient_until else _MOST_BACKLOG
        if self._interval and backlog > allowed:
            raise RateLimitError("The model's `requests_per_minute` is used up. Try again.", backlog - allowed)
        if now - next(iter(self._waiting.values()), now) > _MOST_STALL:
            raise BusyError("The model has as many calls as its `concurrency` allows. Try again.", _MOST_STALL)

    def _gave_up_after(self, waited: float) -> None:
        """A queue as long as its callers' patience starts each call just as its caller leaves, and answers nobody."""
        if waited > 2 * _LEAST_BACKLOG:
            self._patience, self._impatient_until = min(waited / 2, _MOST_BACKLOG), time.monotonic() + _IMPATIENT_FOR

    async def _start(self) -> None:
        ready = time.monotonic()
        async with self._starting:
            # Another endpoint for the same model may take the start that this one waited for.
            while (wait := (due := _next_start.get(self._name, 0.0)) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            _next_start[self._name] = max(due, ready) + self._interval
