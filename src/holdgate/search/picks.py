"""Proposes to show each input the labelled rows that are most like it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

from holdgate.artifact.bank import MAX_CHARACTERS, MAX_PICKS, MAX_ROWS, Bank
from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.picking import by_kind
from holdgate.artifact.version import PLAIN
from holdgate.search.candidate import Candidate
from holdgate.search.demos import ROWS_TO_REFINE, DemoProposer
from holdgate.search.state import SearchState

MOVE = "picks"
USUAL = 8
_FEWER = -0.02  # expected of half as many, so that luck on a few rows does not choose them


class PickProposer:
    """Has one step: a bank of all that it may hold and, if that takes the lead, other numbers of picks from it."""

    def __init__(
        self, state: SearchState, demos: DemoProposer, pickable: Sequence[int], max_demos: int, embedding: str
    ) -> None:
        self._state, self._demos, self._pickable = state, demos, pickable
        self._most, self._embedding = min(max_demos, MAX_PICKS), embedding

    def step(self) -> None:
        state = self._state
        if state.stats[MOVE].exhausted:
            return
        state.stats[MOVE].exhausted = True
        rows = self._within_limits(self._demos.of_rows(self._pickable))
        if len(rows) < 2:
            return
        state.evaluator.owner.offer_bank(rows)
        bank, fixed = Bank.of(rows, self._embedding), len(state.best.texts[PLAIN].demos)
        picks = min(state.best.texts[PLAIN].picks or USUAL, self._most, len(rows))
        self._race(bank, {(picks, fixed): 0.0, (picks, 0): 0.0})
        text = state.best.texts[PLAIN]
        if text.bank == bank and state.evaluator.affordable >= ROWS_TO_REFINE:
            fewer, more = max(1, text.picks // 2), min(2 * text.picks, self._most, len(rows))
            self._race(bank, {(more, len(text.demos)): 0.0, (fewer, len(text.demos)): _FEWER})

    def _race(self, bank: Bank, priors: dict[tuple[int, int], float]) -> None:
        """Each key is a number of picks, and of fixed demos beside them."""
        made = {self._picking(bank, picks, fixed): prior for (picks, fixed), prior in priors.items()}
        entrants = {candidate: prior for candidate, prior in made.items() if candidate}
        self._state.settle(MOVE, len(entrants), [entrants] if entrants else [])

    def _picking(self, bank: Bank, picks: int, fixed: int) -> Candidate | None:
        state, best = self._state, self._state.best
        text = best.texts[PLAIN]
        text = replace(text, bank=bank, picks=picks, demos=text.demos[: min(fixed, self._most - picks)])
        texts = state.admit({**best.texts, PLAIN: text}, PLAIN)
        # The bank's rows flatter it no more than any others, as none is ever shown to itself.
        return state.add(texts, best, MOVE, best.shown) if texts else None

    def _within_limits(self, rows: list[Values]) -> list[Values]:
        """Taken from each kind of answer in turn, so that the limits cost a rare one nothing."""
        turns = zip_longest(*by_kind(rows, self._state.base.outputs))
        dealt = [rows[position] for turn in turns for position in turn if position is not None][:MAX_ROWS]
        sizes = accumulate(len(as_text(row)) for row in dealt)
        return [row for row, size in zip(dealt, sizes, strict=True) if size <= MAX_CHARACTERS]
