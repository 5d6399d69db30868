"""The one budget of a search for a cheaper prompt, which its compiles and its measurements share."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from holdgate.models.budget import Budget
from holdgate.models.reply import BudgetSpentError


class OutOfCallsError(Exception):
    """Raised before any of them is made."""


class Purse:
    """A cached reply is charged like a paid one. A rerun then takes the same path, which is how it resumes."""

    def __init__(self, budget: Budget, max_calls: int) -> None:
        self.budget, self.max_calls = budget, max_calls
        self.charged = self._kept = 0

    @property
    def left(self) -> int:
        return self.max_calls - max(self.charged, self.budget.calls) - self._kept

    def charge(self, calls: int) -> None:
        if calls > self.left:
            raise OutOfCallsError
        self.charged += calls

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.budget.seconds_left):
                yield
        except TimeoutError:
            raise BudgetSpentError("The cap on time is reached. Raise `max_seconds` to go further.") from None

    @contextmanager
    def keeping(self, calls: int) -> Iterator[None]:
        """Puts so many calls out of reach meanwhile."""
        self._kept += calls
        try:
            yield
        finally:
            self._kept -= calls
