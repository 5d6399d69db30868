"""Shares one budget among models.

Each turn goes to the model that is nearest to the margin. What it finds is then tried on the others, since what one
model had to be told, the next usually must be too. That takes a few rows, and shows the hopeless ones for what they
are. Once a model is good enough, only cheaper ones go on.
"""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Protocol

from holdgate.artifact.version import Texts
from holdgate.cheaper.bench import FIRST_LOOK, Bench
from holdgate.execute.runner import Side
from holdgate.models.reply import ProviderError
from holdgate.project.policy import MOST_OF_THE_COST

_SHORTEST_TURN, _LONGEST_TURN = 48, 800  # rows
_MOST_SHARES = 4  # into which the calls that are left are divided, since a search wastes much of a short turn
_FAR = 0.1  # outside the margin, even if the rows were unlucky
_ROOM = 1.25  # how much a prompt must be able to grow, for a search to be worth it beside a model that will do
_PATIENCE = 2  # stalls
_PROGRESS = 0.2  # of the way to the margin, which a turn must go or have stalled


class Moves(Protocol):
    async def compiled(self, side: Side, calls: int, number: int) -> Texts:
        """The best that a compile finds from this prompt, on its model's turn of that number."""

    async def shorten(self, side: Side) -> None:
        """Leaves shorter forms of it on the bench."""


@dataclass(eq=False)
class Entrant:
    start: Side
    best: Side
    turns: int = 0
    stalls: int = 0
    is_done: bool = False


class Contest:
    def __init__(self, bench: Bench, starts: Sequence[Side], moves: Moves | None) -> None:
        """Without `moves`, each model is only measured on the prompt that it starts with."""
        self._bench, self._moves = bench, moves
        self._entrants = [Entrant(side, side) for side in starts]
        self.left_out: dict[str, str] = {}  # the models that could not be measured, and why

    async def run(self) -> None:
        """Leaves every prompt that it found on the bench, assessed."""
        bench = self._bench
        await bench.scores(bench.served, range(min(FIRST_LOOK, bench.trial_rows)))
        for entrant in list(self._entrants):
            await self._unless_it_fails(entrant, bench.assess(entrant.start, FIRST_LOOK))
        while waiting := list(filter(self._deserves_a_turn, self._entrants)):
            # One that seems to be within the margin needs only more rows, and the cheapest such may end the contest.
            entrant = min(
                waiting, key=lambda each: (each.stalls, max(0, bench.shortfall(each.best)), self._share(each))
            )
            before = entrant.best
            await self._unless_it_fails(entrant, self._turn_of(entrant))
            if entrant.best is not before and entrant in self._entrants:
                await self._pass_on(entrant)

    async def _pass_on(self, finder: Entrant) -> None:
        for each in sorted(filter(self._is_in_the_running, self._entrants), key=self._share):
            if each is not finder and self._is_in_the_running(each):
                rows = None if self._share(each) < self._share(finder) else 2 * FIRST_LOOK
                await self._unless_it_fails(each, self._try(each, finder.best.version.texts, rows))

    async def _unless_it_fails(self, entrant: Entrant, step: Awaitable[None]) -> None:
        """One model's trouble is no score, and does not end the search while others answer."""
        try:
            await step
            if all(self._bench.costs(side).are_known for side in self._bench.tried if side.name == entrant.start.name):
                return
            cause = "Its provider reported no tokens for some calls, so its cost is unknown"
        except ProviderError as error:
            if len(self._entrants) == 1:
                raise
            cause = str(error).rstrip(".")
        self.left_out[entrant.start.name] = cause
        self._entrants.remove(entrant)
        for side in [each for each in self._bench.tried if each.name == entrant.start.name]:
            del self._bench.tried[side]

    def _share(self, entrant: Entrant) -> float:
        return self._bench.costs(entrant.start).share

    def _is_in_the_running(self, entrant: Entrant) -> bool:
        if entrant.start not in self._bench.tried or entrant.is_done:
            return False
        return self._bench.share_to_beat >= min(MOST_OF_THE_COST, self._share(entrant))

    def _deserves_a_turn(self, entrant: Entrant) -> bool:
        if not self._is_in_the_running(entrant) or entrant.stalls >= _PATIENCE:
            return False
        is_far = entrant.stalls > 0 and self._bench.shortfall(entrant.best, errors=1) > _FAR
        return not (is_far and self._bench.choice())

    async def _turn_of(self, entrant: Entrant) -> None:
        bench = self._bench
        await bench.assess(entrant.best)
        before, shortest = bench.shortfall(entrant.best), _SHORTEST_TURN * bench.calls_a_row
        left, waiting = bench.purse.left - bench.calls_to_assess, sum(map(self._deserves_a_turn, self._entrants))
        share = min(left // max(1, min(waiting, _MOST_SHARES)), _LONGEST_TURN * bench.calls_a_row)
        calls = min(left, max(share, 2 * shortest))
        # A search adds tokens, so it cannot help a model that is too dear already.
        room = _ROOM if bench.share_to_beat < MOST_OF_THE_COST else 1
        can_search = calls >= shortest and room * self._share(entrant) < bench.share_to_beat
        if self._moves and can_search and not bench.is_good(entrant.best):
            await self._try(entrant, await self._moves.compiled(entrant.best, calls, entrant.turns))
            entrant.turns += 1
            entrant.stalls += before - bench.shortfall(entrant.best) <= _PROGRESS * max(0, before)
        else:
            entrant.is_done = True
        if bench.is_good(entrant.best):
            entrant.is_done = True
            if self._moves and not bench.is_cheaper(entrant.best):
                others_wait = any(map(self._deserves_a_turn, self._entrants))
                with bench.purse.keeping(bench.purse.left // 2 if others_wait else 0):
                    await self._moves.shorten(entrant.best)

    async def _try(self, entrant: Entrant, texts: Texts, rows: int | None = None) -> None:
        bench = self._bench
        await bench.assess(side := bench.variant(entrant.best, texts), rows)
        if side in bench.tried and (bench.is_good(side) or bench.lead(side, entrant.best) >= 0):
            entrant.best = side
