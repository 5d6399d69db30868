"""What has been spent, and the caps that no request gets past."""

import asyncio
import time
from dataclasses import dataclass

from holdgate.models import catalog
from holdgate.models.reply import BudgetSpentError, Reply
from holdgate.project.policy import Price

_TIME_TO_SPARE = 0.9  # a search aims to end by this share of its time, so that it need not be cut off


@dataclass
class Usage:
    calls: int = 0  # every request sent, retries too, but for those told to slow down
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0  # US dollars; None once a model with no known price has answered


class Budget:
    """A request first holds the most that it could cost, so requests in flight cannot overshoot together."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None, max_seconds: float | None = None):
        self.usage = Usage()
        self.has_answers = False
        self.max_cost, self._max_calls, self._max_seconds = max_cost, max_calls, max_seconds
        self._started = time.monotonic()
        self._charged = self._held = self._largest_hold = 0.0
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def take(self, most_cost: float) -> None:
        while self.max_cost and self._charged + self._held + most_cost > self.max_cost:
            if not self._in_flight:
                raise BudgetSpentError(f"The cap of ${self.max_cost:g} is reached.")
            self._settled.clear()
            await self._settled.wait()
        if self._max_calls is not None and self.usage.calls >= self._max_calls:
            raise BudgetSpentError(f"The cap of {self._max_calls} calls is reached.")
        self.usage.calls += 1
        self._in_flight += 1
        self._held += most_cost
        self._largest_hold = max(self._largest_hold, most_cost)

    def give_back_call(self) -> None:
        self.usage.calls -= 1

    def settle(self, held: float, charge: float) -> None:
        self._in_flight -= 1
        self._held -= held
        self._charged += charge
        self._settled.set()

    def record(self, reply: Reply, price: Price | None) -> float | None:
        usage, self.has_answers = self.usage, True
        usage.input_tokens += reply.input_tokens
        usage.output_tokens += reply.output_tokens
        cost = catalog.billed(price, reply)
        usage.cost = None if cost is None or usage.cost is None else usage.cost + cost
        return cost

    def record_cached(self, reply: Reply, price: Price | None) -> None:
        """Free now, but it counts towards the cost cap, so that a resumed run does not get the cap anew."""
        self.usage.cached += 1
        self.has_answers = True
        self._charged += catalog.billed(price, reply) or 0.0

    @property
    def seconds_left(self) -> float | None:
        return None if self._max_seconds is None else self._started + self._max_seconds - time.monotonic()

    @property
    def used(self) -> float:
        """The share of the tightest cap that is spent."""
        shares = [0.0]
        if self._max_calls:
            shares.append(self.usage.calls / self._max_calls)
        if self.max_cost:
            shares.append(self._charged / max(self.max_cost - self._largest_hold, self.max_cost / 2))
        if self._max_seconds:
            shares.append((time.monotonic() - self._started) / (_TIME_TO_SPARE * self._max_seconds))
        return max(shares)
