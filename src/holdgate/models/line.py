"""One prompt's calls in the order that they were made, and what is done about a burst of blank replies among them.

Scattered blanks are the prompt's: they stand, and are cached, so that asking again cannot hide them. A burst is the
provider's: it is asked again until it ends, and if it lasts, nothing of it is kept.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from holdgate.models import endpoint as endpoints
from holdgate.models.cache import Calls, Request, keyed
from holdgate.models.endpoint import Endpoint
from holdgate.models.flight import Flight
from holdgate.models.reply import ProviderError, Reply
from holdgate.models.verbatim import Verbatim
from holdgate.stats.bursts import LONG_RUN, Flags, bursts, under_way

_LEAST_TRIES = 3
_WITNESSES = 4  # answered calls that are kept, to tell whether the provider still answers what it did


class Caller(Protocol):
    """The gateway, as a line needs it."""

    flight: Flight

    async def fetch(self, endpoint: Endpoint, calls: Calls, *, reuse: bool) -> tuple[dict[bytes, Reply], int]:
        """Each call's reply, and how many are from earlier runs. Without `reuse`, none is."""

    async def ask(self, endpoint: Endpoint, request: Request) -> Reply:
        """One live reply, which is not kept."""

    def forget(self, keys: Iterable[bytes]) -> None: ...

    def peek(self, key: bytes) -> Reply | None:
        """The reply, if it has come."""

    def send_ahead(self, endpoint: Endpoint, calls: Calls) -> None:
        """Start calls that may be wanted soon."""


class Line:
    def __init__(self, caller: Caller, endpoint: Endpoint, name: str) -> None:
        self._caller, self._endpoint, self._name = caller, endpoint, name
        self._is_blank: dict[bytes, bool] = {}  # in order; a blank that is known to be its row's own is taken out
        self._blanks: Calls = {}
        self._witnesses: list[Request] = []
        self._ahead: set[bytes] = set()  # calls that were sent early. They join the line only when they are wanted
        self._fault = ""
        self._settling = asyncio.Lock()
        self.reuse = True  # whether replies from earlier runs will do
        self.reused = 0
        self.revisions = 0  # how often blank replies that had been handed over were replaced
        # A function may call other models too. Each has its own bursts, so its own line, for which this one speaks.
        self._head, self._others = self, dict[Endpoint, Line]()

    @property
    def has_answers(self) -> bool:
        return bool(self._witnesses) or any(each.has_answers for each in self._others.values())

    @property
    def blanks(self) -> int:
        return len(self._blanks) + sum(each.blanks for each in self._others.values())

    @property
    def has_had_blanks(self) -> bool:
        return bool(self._fault) or any(each.has_had_blanks for each in self._others.values())

    async def complete(self, requests: Sequence[Request], samples: Sequence[int] = (0,)) -> list[Reply]:
        """A reply for each numbered sample of each request. Blank ones stand only once `settle` has had its say."""
        if requests and isinstance(first := requests[0], Verbatim) and first.endpoint is not self._endpoint:
            return await self._line_to(first.endpoint).complete(requests, samples)
        wanted = keyed(self._endpoint.cache_key, requests, samples)
        replies = await self._fetch(dict(wanted))
        return [replies[key] for key, _ in wanted]

    async def idle_slot(self) -> None:
        await self._caller.flight.idle_slot(self._endpoint)
        async with self._settling:  # more calls into a burst would be wasted
            pass

    def slot_freed(self) -> asyncio.Event:
        return self._caller.flight.slot_freed()

    def send_ahead(self, request: Request, samples: Sequence[int]) -> None:
        calls = dict(keyed(self._endpoint.cache_key, [request], samples))
        self._ahead.update(calls)
        self._caller.send_ahead(self._endpoint, calls)

    def peek(self, request: Request) -> Reply | None:
        [(key, _)] = keyed(self._endpoint.cache_key, [request], [0])
        return self._caller.peek(key)

    async def settle(self) -> None:
        """Ask again for every burst so far. Raises if one lasts."""
        for other in list(self._others.values()):
            await other.settle()
        async with self._settling:
            in_bursts = partial(bursts, in_flight=self._endpoint.concurrency)
            suspects = self._suspects(under_way) | self._suspects(in_bursts)
            while suspects:
                await self._ask_again(suspects)
                suspects = self._suspects(in_bursts) or self._end_of(suspects)

    def forget_blanks(self) -> None:
        """So that the next run asks for them again, once their cause is mended."""
        for line in (self, *self._others.values()):
            self._caller.forget([*line._blanks, *line._blanks_ahead()])

    def _blanks_ahead(self) -> list[bytes]:
        """They share a burst's fate. Else its last few would join the line after it, and pass for scattered."""
        return [key for key in self._ahead if (reply := self._caller.peek(key)) and reply.is_blank]

    def _line_to(self, endpoint: Endpoint) -> "Line":
        if endpoint not in self._others:
            self._others[endpoint] = Line(self._caller, endpoint, self._name)
            self._others[endpoint]._head = self
        return self._others[endpoint]

    async def _fetch(self, calls: Calls) -> dict[bytes, Reply]:
        replies, reused = await self._caller.fetch(self._endpoint, calls, reuse=self._head.reuse)
        self._head.reused += reused
        self._ahead.difference_update(calls)
        for key, request in calls.items():
            if not replies[key].is_blank:
                self._is_blank[key] = False
                self._blanks.pop(key, None)
                self._witnesses = [request, *self._witnesses[: _WITNESSES - 1]]
            elif key not in self._blanks:
                self._is_blank[key], self._blanks[key] = True, request
                self._fault = replies[key].fault or "the reply was empty"
        return replies

    def _suspects(self, find: Callable[[Flags], Flags]) -> Calls:
        in_burst = find(np.fromiter(self._is_blank.values(), bool))
        return {key: self._blanks[key] for key, is_in in zip(self._is_blank, in_burst, strict=True) if is_in}

    def _end_of(self, burst: Calls) -> Calls:
        """The few that stayed blank while most were answered, if the prompt has drawn no blank anywhere else."""
        left = self._suspects(lambda blank: blank)
        return left if left.keys() <= burst.keys() and 2 * len(left) < len(burst) else {}

    async def _ask_again(self, suspects: Calls) -> None:
        """Until some are answered, or they stay blank between two answers to calls that were answered before."""
        was_well = False
        for tries in range(max(_LEAST_TRIES, self._endpoint.model.retries + 1)):
            await asyncio.sleep(min(endpoints.MAX_WAIT, endpoints.FIRST_WAIT * 2**tries))
            self._caller.forget([*suspects, *self._blanks_ahead()])
            for key in suspects:  # they take their place at the end of the line
                del self._is_blank[key], self._blanks[key]
            if not all(reply.is_blank for reply in (await self._fetch(suspects)).values()):
                self._head.revisions += 1
                return
            is_well = await self._is_well()
            if was_well and is_well:
                break
            was_well = is_well
        else:
            self._give_up(len(suspects))
        for key in suspects:
            del self._is_blank[key]

    async def _is_well(self) -> bool:
        for request in self._witnesses:
            if not (await self._caller.ask(self._endpoint, request)).is_blank:
                return True
        return False

    def _give_up(self, count: int) -> None:
        if self.has_answers or count >= LONG_RUN:  # a few rows alone may all be ones that are always refused
            self.forget_blanks()
            raise ProviderError(
                f"The model {self._endpoint.identity} gave {self._name} {count} empty or refused replies together, "
                "and again each time that it was asked",
                self._fault,
            )
