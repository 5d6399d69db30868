"""What has been spent, and the caps that no request gets past."""

import asyncio
import time

from holdgate.errors import InputError
from holdgate.models import catalog
from holdgate.models.reply import BudgetSpentError, Reply
from holdgate.project.policy import Price
from holdgate.results.changes import Usage

_TIME_TO_SPARE = 0.9  # a search aims to end by this share of its time, so that it need not be cut off


class Budget:
    """A request first holds the most that it could cost, so requests in flight cannot overshoot together.

    With `charge_for_cached`, cached replies count towards `max_cost`, so that a resumed search takes the same path.
    """

    def __init__(
        self,
        max_calls: int | None = None,
        max_cost: float | None = None,
        max_seconds: float | None = None,
        *,
        charge_for_cached: bool = False,
    ) -> None:
        self.max_cost, self._max_calls, self._max_seconds = max_cost, max_calls, max_seconds
        self._charge_for_cached, self._started = charge_for_cached, time.monotonic()
        self.has_answers = False
        self.calls = self._cached = self._input_tokens = self._output_tokens = self._in_flight = 0
        self._cost: float | None = 0.0
        self.billed = 0.0  # at most: a call that was never answered counts in full
        self._charged = self._held = self._largest_hold = 0.0
        self._settled = asyncio.Event()

    @property
    def usage(self) -> Usage:
        tokens = {"input_tokens": self._input_tokens, "output_tokens": self._output_tokens}
        return Usage(calls=self.calls, cached=self._cached, cost=self._cost, **tokens)

    async def take(self, most_cost: float) -> None:
        while self.max_cost is not None and self._charged + self._held + most_cost > self.max_cost:
            if not self._in_flight:
                raise BudgetSpentError("The cap on cost is reached. Raise `max_cost` to go further.")
            self._settled.clear()
            await self._settled.wait()
        if self._max_calls is not None and self.calls >= self._max_calls:
            raise BudgetSpentError(f"The cap of {self._max_calls} calls is reached.")
        self.calls += 1
        self._in_flight += 1
        self._held += most_cost
        self._largest_hold = max(self._largest_hold, most_cost)

    def give_back_call(self) -> None:
        self.calls -= 1

    def settle(self, held: float, charge: float) -> None:
        self._in_flight -= 1
        self._held -= held
        self._charged += charge
        self.billed += charge
        self._settled.set()

    def record(self, reply: Reply, price: Price | None) -> float | None:
        self.has_answers = True
        self._input_tokens += reply.input_tokens
        self._output_tokens += reply.output_tokens
        cost = catalog.billed(price, reply)
        self._cost = None if cost is None or self._cost is None else self._cost + cost
        return cost

    def record_cached(self, reply: Reply, price: Price | None) -> None:
        self._cached += 1
        self.has_answers = True
        if self._charge_for_cached:
            self._charged += catalog.billed(price, reply) or 0.0

    def add(self, part: "Budget") -> None:
        """Count what was spent under the caps of one step."""
        self.calls += part.calls
        self._cached += part._cached
        self._input_tokens += part._input_tokens
        self._output_tokens += part._output_tokens
        self._cost = None if self._cost is None or part._cost is None else self._cost + part._cost
        self._charged += part._charged
        self.billed += part.billed

    @property
    def cost_left(self) -> float | None:
        return None if self.max_cost is None else self.max_cost - self._charged

    @property
    def seconds_left(self) -> float | None:
        return None if self._max_seconds is None else self._started + self._max_seconds - time.monotonic()

    @property
    def used(self) -> float:
        """The share of the tightest cap that is spent."""
        shares = [0.0]
        if self._max_calls:
            shares.append(self.calls / self._max_calls)
        if self.max_cost:
            shares.append(self._charged / max(self.max_cost - self._largest_hold, self.max_cost / 2))
        if self._max_seconds:
            shares.append((time.monotonic() - self._started) / (_TIME_TO_SPARE * self._max_seconds))
        return max(shares)


def require_bound(most_cost: float | None, model: str) -> float:
    """A cap on cost cannot be kept for a model whose calls could cost anything."""
    if most_cost is None:
        raise InputError(
            f"To keep to max_cost, holdgate must know the most that a call to {model} can cost. "
            "Set `price` and `params: {max_tokens: N}` on that model. A function must also send a limit of its own."
        )
    return most_cost
