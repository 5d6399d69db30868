"""Sends batches of requests: from the cache where it can, within the budget where it cannot."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdgate.errors import HoldgateError
from holdgate.models.budget import Budget
from holdgate.models.cache import ReplyCache
from holdgate.models.endpoint import Endpoint, Endpoints
from holdgate.models.reply import BudgetSpentError, Reply

Request = dict[str, Any]


@dataclass(frozen=True)
class Caching:
    file: Path
    max_age: float  # seconds
    same_model_only: bool = False  # reuse a reply only if the provider still reports the model that gave it


class Gateway:
    def __init__(self, cache: ReplyCache, caching: Caching, budget: Budget, on_reply: Callable[[], None]) -> None:
        self.budget = budget
        self._cache, self._caching, self._on_reply = cache, caching, on_reply
        self._reported: dict[str, set[str]] = defaultdict(set)

    async def complete(
        self, endpoint: Endpoint, requests: Sequence[Request], samples: Sequence[int] = (0,)
    ) -> list[Reply]:
        """A reply for each numbered sample of each request, or an error: a failed call never passes for an answer.

        Requests start in order, so a caller that keeps a prompt's rows together hits prefix caches.
        """
        keyed = [(key, request) for request in requests for key in _keys(endpoint, request, samples)]
        wanted = dict(keyed)
        cached = {key: reply for key in wanted if (reply := self._cache.get(key))}
        fresh = await self._send(endpoint, {key: wanted[key] for key in wanted if key not in cached})
        if self._caching.same_model_only:
            fresh |= await self._renew(endpoint, wanted, cached)
        for key in cached.keys() - fresh.keys():
            self.budget.record_cached(cached[key], endpoint.price)
            self._on_reply()
        replies = cached | fresh
        return [replies[key] for key, _ in keyed]

    async def _renew(
        self, endpoint: Endpoint, wanted: dict[bytes, Request], cached: dict[bytes, Reply]
    ) -> dict[bytes, Reply]:
        """Ask again wherever the model behind a name has changed since a reply was cached."""
        reported = self._reported[endpoint.cache_key]
        answered = [key for key, reply in cached.items() if reply.model]
        if answered and not reported:  # it takes one live call to learn which model answers today
            reported.add((await endpoint.call(wanted[answered[0]], self.budget)).model)
        return await self._send(endpoint, {key: wanted[key] for key in answered if cached[key].model not in reported})

    async def _send(self, endpoint: Endpoint, requests: dict[bytes, Request]) -> dict[bytes, Reply]:
        replies: dict[bytes, Reply] = {}
        errors: list[HoldgateError] = []
        waiting = iter(requests.items())

        async def work() -> None:
            for key, request in waiting:
                if errors:
                    return
                try:
                    replies[key] = await endpoint.call(request, self.budget)
                    if not replies[key].error:  # that cost nothing, and its cause may be mended by the next run
                        self._cache.put(key, replies[key])
                    self._on_reply()
                except HoldgateError as error:
                    errors.append(error)  # calls in flight are paid for, so they finish and are kept

        await asyncio.gather(*(work() for _ in range(min(endpoint.concurrency, len(requests)))))
        if errors:
            raise min(errors, key=lambda error: isinstance(error, BudgetSpentError))
        self._reported[endpoint.cache_key].update(reply.model for reply in replies.values() if reply.model)
        return replies


def _keys(endpoint: Endpoint, request: Request, samples: Sequence[int]) -> list[bytes]:
    key = hashlib.sha256(json.dumps([endpoint.cache_key, request]).encode()).digest()
    return [key + sample.to_bytes(2) for sample in samples]


@asynccontextmanager
async def open_gateway(
    endpoints: Endpoints, caching: Caching, budget: Budget, on_reply: Callable[[], None]
) -> AsyncIterator[Gateway]:
    async with endpoints.resources:
        with closing(ReplyCache(caching.file, caching.max_age)) as cache:
            yield Gateway(cache, caching, budget, on_reply)
