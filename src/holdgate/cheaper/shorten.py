"""Finds what a prompt can do without. It only ever leaves things out, so no model writes a word of the result."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from holdgate.cheaper.bench import FIRST_LOOK, Bench
from holdgate.cheaper.pieces import Pieces, with_half_the_demos
from holdgate.cheaper.purse import OutOfCallsError
from holdgate.data.rows import text_of
from holdgate.execute.runner import Side

_ENOUGH = 400  # rows without a loss; a rule that one row in a hundred needs has then shown 49 times in 50
_FEW_ROWS = 100
_NOISE = 1.5  # standard errors


async def shorten(bench: Bench, side: Side, *, is_frozen: bool) -> None:
    """Leaves each shorter prompt on the bench, assessed."""
    pieces = Pieces(side.version, is_frozen=is_frozen)
    for_halving = bench.usual_rows * bench.calls_a_row if side.version.all_demos else 0
    rebuilding = _Rebuilding(bench, side, pieces)
    with suppress(OutOfCallsError), bench.purse.keeping(bench.calls_to_assess + for_halving):
        await rebuilding.run()
    is_a_bonus = side in bench.tried and bench.is_cheaper(side)

    async def is_kept(shorter: Side) -> bool:
        """A prompt that would pass as it is must not be given up for one that only might."""
        await bench.assess(shorter)
        if is_a_bonus and not bench.is_good(shorter) and shorter is not side:
            bench.tried.pop(shorter, None)
        return bench.is_good(shorter)

    if (rebuilding.has_held or not is_a_bonus) and await is_kept(rebuilding.side):
        return
    # Where every demo helps a little, no one row shows which are needed.
    longer = side
    while (halved := bench.variant(longer, with_half_the_demos(longer.version))) is not longer and await is_kept(
        halved
    ):
        longer = halved


class _Rebuilding:
    """Leaves out all that may go, and puts back what the rows show to be needed.

    A row that the full prompt gets right and the short one wrong names its missing piece by bisection, in a few calls
    however many pieces there are (after Junker, "QuickXplain", 2004).
    """

    def __init__(self, bench: Bench, full: Side, pieces: Pieces) -> None:
        self._bench, self._full, self._pieces = bench, full, pieces
        self._missing = list(pieces.optional)
        self._compared, self._wins = 0, 0.0
        self.has_held = False  # whether the prompt, as it stands, has met many rows without a loss

    @property
    def side(self) -> Side:
        return self._with_first(0)

    def _with_first(self, count: int) -> Side:
        return self._bench.variant(self._full, self._pieces.without(self._missing[count:]))

    async def run(self) -> None:
        rows, start = self._rows(), 0
        changes: dict[int, float] = {}  # against the full prompt, by row, since a piece was last put back
        while self._missing and len(changes) < min(len(rows), _ENOUGH):
            batch = list(dict.fromkeys(rows[(start + step) % len(rows)] for step in range(FIRST_LOOK)))
            start += FIRST_LOOK
            changes |= zip(batch, await self._changes(batch), strict=True)
            is_a_loss = self._is_a_loss(list(changes.values()))
            self.has_held = not is_a_loss and len(changes) >= min(len(rows), _FEW_ROWS)
            if is_a_loss:
                for row in [each for each, change in changes.items() if change < 0]:
                    await self._mend(row)
                changes = {}

    def _rows(self) -> list[int]:
        """Not those that are demos. The rows that judge the result take part only where there are few others."""
        bench, version = self._bench, self._full.version
        shown = {text_of({name: demo.get(name) for name in version.inputs}) for demo in version.all_demos}
        rows = [index for index in range(bench.trial_rows, len(bench.rows)) if bench.rows[index].text not in shown]
        return rows if len(rows) >= _FEW_ROWS else [*rows, *range(bench.trial_rows)]

    async def _changes(self, batch: Sequence[int]) -> list[float]:
        short = await self._bench.scores(self.side, batch)
        if short.min() == 1:  # nothing can have been lost, so the full prompt need not be asked
            return [0.0] * len(batch)
        changes = short - await self._bench.scores(self._full, batch)
        self._compared += len(batch)
        self._wins += float(np.square(changes.clip(0)).sum())
        return list(changes)

    def _is_a_loss(self, changes: Sequence[float]) -> bool:
        """Beyond the noise, which shows in the rows that shorter prompts have won. With no noise, one row is enough."""
        noise = math.sqrt(2 * len(changes) * self._wins / max(1, self._compared))
        return -sum(changes) > _NOISE * noise

    async def _mend(self, row: int) -> None:
        """Puts back the shortest piece that the row needs, if it still needs any."""
        [wanted] = await self._bench.scores(self._full, [row])

        async def is_right(count: int) -> bool:
            [score] = await self._bench.scores(self._with_first(count), [row])
            return bool(score >= wanted)

        if not self._missing or await is_right(0):
            return
        wrong, right = 0, len(self._missing)
        while right - wrong > 1:
            middle = (wrong + right) // 2
            wrong, right = (wrong, middle) if await is_right(middle) else (middle, right)
        del self._missing[wrong]
