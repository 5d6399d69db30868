"""Sends batches of requests: from the cache where it can, within the budget where it cannot."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path

from holdgate.models.budget import Budget
from holdgate.models.cache import Calls, ReplyCache, Request, keyed
from holdgate.models.endpoint import Endpoint, Endpoints
from holdgate.models.flight import Flight
from holdgate.models.line import Line
from holdgate.models.reply import ProviderError, Reply
from holdgate.models.verbatim import Verbatim

_SPARE_BUDGET = 0.5  # past this share of a cap, only calls that are surely needed are made


@dataclass(frozen=True)
class Caching:
    file: Path | None  # None keeps replies in memory
    max_age: float  # seconds
    same_model_only: bool = False  # whether every reply of an endpoint must come from the model that answers today


class Gateway:
    def __init__(self, cache: ReplyCache, caching: Caching, budget: Budget, on_reply: Callable[[], object]) -> None:
        self.budget = budget
        self._cache, self._caching, self._on_reply = cache, caching, on_reply
        self._models: dict[str, str] = {}  # the one that each endpoint has reported in this run
        self._probing = asyncio.Lock()
        self._lines: dict[Endpoint, Line] = {}
        self.flight = Flight(self._ask_and_keep)

    async def complete(
        self, endpoint: Endpoint, requests: Sequence[Request], samples: Sequence[int] = (0,)
    ) -> list[Reply]:
        """For callers that cannot take a reply back: each burst is settled before its batch is handed over."""
        line = self._lines.setdefault(endpoint, Line(self, endpoint, "the requests"))
        is_early = not line.has_answers and len(requests) <= 2 * endpoint.concurrency
        revisions, replies = line.revisions, await line.complete(requests, samples)
        if not any(reply.is_blank for reply in replies):
            return replies
        if line.has_answers or line.blanks > 1:
            await line.settle()
        if not line.has_answers:
            line.forget_blanks()  # too few to tell whose they are
        if line.revisions == revisions and not (is_early and line.has_answers and line.blanks > 1):
            return replies
        # It was out during a burst, or before there were calls enough to show one, so its blanks may be part of one.
        self.forget([key for key, _ in keyed(endpoint.cache_key, requests, samples) if self._is_blank(key)])
        return await line.complete(requests, samples)

    def _is_blank(self, key: bytes) -> bool:
        reply = self.peek(key)
        return bool(reply and reply.is_blank)

    async def fetch(self, endpoint: Endpoint, calls: Calls, *, reuse: bool) -> tuple[dict[bytes, Reply], int]:
        """Each call's reply, and how many are from earlier runs. A failed call never passes for an answer.

        Calls start in order, so a caller that keeps a prompt's rows together hits prefix caches.
        """
        replies, earlier = {}, {}
        for key in calls:
            if found := self._cache.get(key):
                reply, is_earlier = found
                if not is_earlier:
                    replies[key] = reply
                    self._on_reply()
                elif reuse:
                    earlier[key] = reply
        replies |= await self._send(endpoint, {k: calls[k] for k in calls if k not in replies and k not in earlier})
        if earlier and self._caching.same_model_only:
            earlier = await self._of_todays_model(endpoint, calls, earlier)
            replies |= await self._send(endpoint, {k: calls[k] for k in calls if k not in replies and k not in earlier})
        for reply in earlier.values():
            self.budget.record_cached(reply, endpoint.price)
            self._on_reply()
        return replies | earlier, len(earlier)

    async def ask(self, endpoint: Endpoint, request: Request) -> Reply:
        reply = await endpoint.call(request, self.budget)
        if reply.is_blank or reply.error:  # a proxy or a filter may have answered, and not the model
            return replace(reply, model=self._models.get(_source(endpoint, request), ""))
        first = self._models.setdefault(_source(endpoint, request), reply.model)
        if reply.model != first and self._caching.same_model_only:
            raise ProviderError(
                f"The model behind {endpoint.identity} changed during the run, from {first[:80]!r} to "
                f"{reply.model[:80]!r}. If it keeps changing, name one dated version of it in holdgate.yaml"
            )
        return reply

    def forget(self, keys: Iterable[bytes]) -> None:
        self._cache.forget(keys)

    def peek(self, key: bytes) -> Reply | None:
        found = self._cache.get(key)
        return found[0] if found else None

    def send_ahead(self, endpoint: Endpoint, calls: Calls) -> None:
        if self.budget.used < _SPARE_BUDGET:
            self.flight.start(endpoint, {key: request for key, request in calls.items() if not self.peek(key)})

    async def _of_todays_model(
        self, endpoint: Endpoint, calls: Calls, earlier: dict[bytes, Reply]
    ) -> dict[bytes, Reply]:
        probe = calls[min(earlier, key=lambda key: earlier[key].is_blank)]
        source = _source(endpoint, probe)
        async with self._probing:  # a program's rows all come here at once
            if source not in self._models:  # it takes one live call to learn which model answers today
                await self.ask(endpoint, probe)
        return {key: reply for key, reply in earlier.items() if reply.model == self._models.get(source)}

    async def _send(self, endpoint: Endpoint, calls: Calls) -> dict[bytes, Reply]:
        return await self.flight.replies(endpoint, calls, self._on_reply)

    async def _ask_and_keep(self, endpoint: Endpoint, key: bytes, request: Request) -> Reply:
        reply = await self.ask(endpoint, request)
        self._cache.put(key, replace(reply, error="") if reply.error else reply)  # a provider's words may quote the row
        return reply


def _source(endpoint: Endpoint, request: Request) -> str:
    """Azure and some proxies spell one model's name differently at each route, or in a stream."""
    if isinstance(request, Verbatim):
        return f"{endpoint.cache_key} {request.path} {bool(request.body.get('stream'))}"
    return endpoint.cache_key


@asynccontextmanager
async def open_gateway(
    endpoints: Endpoints, caching: Caching, budget: Budget, on_reply: Callable[[], object]
) -> AsyncIterator[Gateway]:
    async with endpoints.resources:
        with closing(ReplyCache(caching.file, caching.max_age)) as cache:
            gateway = Gateway(cache, caching, budget, on_reply)
            async with gateway.flight.landing():
                yield gateway
