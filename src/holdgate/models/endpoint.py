"""One model at one address, with its key, pace and retries."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from holdgate.artifact.calls import is_openai_compatible
from holdgate.models import catalog
from holdgate.models.budget import Budget, require_bound
from holdgate.models.cutting import Cuts
from holdgate.models.embedded import weights
from holdgate.models.embedded.server import running
from holdgate.models.keys import OPENAI, Destination, secrets
from holdgate.models.media import most_input_tokens
from holdgate.models.pace import Pace
from holdgate.models.reply import BudgetSpentError, ProviderError, Reply, read_completion
from holdgate.models.transports import Embedded, LiteLLM, Native, OpenAICompatible, Transport
from holdgate.models.verbatim import Verbatim
from holdgate.project.policy import ModelPolicy

Answer = TypeVar("Answer")
FIRST_WAIT, MAX_WAIT, MAX_TOTAL_WAIT = 0.25, 30.0, 120.0


class Endpoints:
    """One endpoint for each model of a run, so that all who use it share its limits and its server."""

    def __init__(self, root: Path, announce: Callable[[str], None], listed: Iterable[ModelPolicy] = ()) -> None:
        self.root, self.announce = root, announce
        self.listed = list(listed)  # the models that a function may call
        self.resources = AsyncExitStack()
        self._made: dict[str, Endpoint] = {}

    def get(self, model: ModelPolicy) -> "Endpoint":
        key = model.model_dump_json(exclude={"params", "constrain"}) + catalog.tier_of(model.params)
        if key not in self._made:
            self._made[key] = Endpoint(model, self)
        return self._made[key]


class Endpoint:
    """Making one checks its settings and calls nothing. It connects at its first request."""

    def __init__(self, model: ModelPolicy, run: Endpoints) -> None:
        self.model, self.run = model, run
        self.price = catalog.price_of(model)
        # The embedded server is fastest with one request at a time, in order, on one cached prefix.
        self.concurrency = 1 if model.is_embedded else model.concurrency
        self._has_answered = False
        self._destination = Destination(model)
        self._key = self._destination.key
        self._transport: Transport | None = None
        self.identity = f"{model.model} at {model.api_base}" if model.api_base else model.model
        self.pace = Pace(self.identity, self.concurrency, model.requests_per_minute)
        # The providers' own servers, and the embedded one, refuse a prompt that is too long.
        self._cuts = Cuts() if model.api_base or model.provider.startswith("ollama") else None
        self.cache_key = f"{self.identity} by {model.api}" if model.api else self.identity
        if model.is_embedded:
            path = weights.locate(model.model, run.root)
            if model.model.endswith(".gguf"):
                self.cache_key += f" {path.stat().st_size} {path.stat().st_mtime_ns}"
        elif not model.api and not is_openai_compatible(model.model, model.api_base):
            self._transport = LiteLLM(model, self._destination)

    async def call(self, request: dict[str, Any], budget: Budget) -> Reply:
        """A reply, after any retries. A row that the provider turns down is a reply too."""
        retries = _Retries(self.model.retries)
        while True:
            try:
                async with self.pace.turn():
                    return await self._try(request, budget)
            except BudgetSpentError:
                if retries.last and not self._has_answered:  # an outage that eats the budget is still an outage
                    raise self._explain(retries.last, retries.tries) from None
                raise
            except ProviderError as error:
                if error.ending:
                    return Reply("", error.ending, error=self._explain(error, 1).detail or error.summary)
                if not await retries.wait_after(error):
                    raise self._explain(error, retries.tries) from None

    async def stream(self, request: dict[str, Any], budget: Budget) -> AsyncGenerator[bytes]:
        """A reply's chunks as they come. It is retried only until the first, since that cannot be taken back."""
        retries, has_begun = _Retries(self.model.retries), False
        while True:
            try:
                async with self.pace.turn(), aclosing(self.connect().stream(request)) as chunks:
                    budget.calls += 1
                    while chunk := await self._in_time(anext(chunks, b"")):
                        has_begun = True
                        yield chunk
                    return
            except ProviderError as error:
                if error.is_throttled:
                    budget.give_back_call()
                if has_begun or not await retries.wait_after(error):
                    raise self._explain(error, retries.tries) from None

    async def _try(self, request: dict[str, Any], budget: Budget) -> Reply:
        transport = self.connect()
        held = 0.0 if budget.max_cost is None else require_bound(self.most_cost(request), self.model.model)
        await budget.take(held)
        charge, started = held, time.monotonic()  # a call that is never answered may still be billed in full
        try:
            read = request.read if isinstance(request, Verbatim) else read_completion
            reply = read(await self._in_time(transport.send(request)), time.monotonic() - started)
            reply = reply if reply.tier else replace(reply, tier=catalog.tier_of(request))
            charge = budget.record(reply, self.price) or held
        except ProviderError as error:
            charge = 0.0 if error.status >= 400 else held
            if error.is_throttled:
                budget.give_back_call()
            raise
        finally:
            budget.settle(held, charge)
        self._has_answered = True
        if self._cuts:
            self._cuts.check(request, reply)
        return reply

    async def _in_time(self, answer: Awaitable[Answer]) -> Answer:
        try:
            async with asyncio.timeout(self.model.timeout):
                return await answer
        except TimeoutError:
            raise ProviderError(f"did not answer within {self.model.timeout:g} s") from None

    def most_cost(self, request: dict[str, Any]) -> float | None:
        """A bound. None if the price or the reply's length is open."""
        limit = 0 if self.price and not self.price.output else catalog.reply_limit(self.model, request)
        if limit is None:
            return None
        longest = Reply("", input_tokens=most_input_tokens(request), output_tokens=limit, tier=catalog.tier_of(request))
        return catalog.billed(self.price, longest)

    def connect(self) -> Transport:
        self._transport = self._transport or self._open()
        return self._transport

    def _open(self) -> Transport:
        address = self.model.api_base or OPENAI
        if self.model.is_embedded:
            server = running(self.model.model, self.run.root, self.run.announce)
            address, self._key = self.run.resources.enter_context(server)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self.run.resources.push_async_callback(session.close)
        if self.model.is_embedded:
            return Embedded(session, address, self._key, self.model)
        if self.model.api:
            return Native(session, self.model.api, self.model, self._key)
        return OpenAICompatible(session, address, self._key)

    def _explain(self, error: ProviderError, tries: int) -> ProviderError:
        detail = error.detail
        for key in filter(None, [self._key, *secrets().values()]):
            detail = detail.replace(key, "[key]")
        summary = f"The model {self.identity} {error.summary}" + (f", after {tries} tries" if tries > 1 else "")
        if error.status in (401, 403) and self._destination.is_keyless:
            summary += " (it is sent no key until `api_key_env` names one)"
        return ProviderError(summary, " ".join(detail[:300].split()), error.status)


class _Retries:
    def __init__(self, allowed: int) -> None:
        self._allowed, self._failures, self._waited = allowed, 0, 0.0
        self.tries = 0
        self.last: ProviderError | None = None

    async def wait_after(self, error: ProviderError) -> bool:
        """Wait for the next try, or say that there will be none."""
        self.tries, self.last = self.tries + 1, error
        self._failures += not error.is_throttled  # being told to slow down is bounded by time, not count
        wait = _wait(self.tries, error.retry_after)
        self._waited += wait
        if not error.may_pass or self._failures > self._allowed or self._waited > MAX_TOTAL_WAIT * bool(self._allowed):
            return False
        await asyncio.sleep(wait)
        return True


def _wait(tries: int, retry_after: float | None) -> float:
    """Exponential with jitter, so that callers do not return together; never sooner than asked."""
    if retry_after is not None:
        return min(MAX_WAIT, max(retry_after, 0) + random.uniform(0.2, 1) * FIRST_WAIT * tries**2 / 4)
    return min(MAX_WAIT, FIRST_WAIT * 2.0 ** (tries - 1)) * random.uniform(0.5, 1)
