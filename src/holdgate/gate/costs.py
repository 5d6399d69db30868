"""What two versions cost on the same rows, and whether that lets a candidate pass as cheaper.

Tokens are as the provider reported them. Prices are the uncached ones, since the gate sends one prompt's rows
together, and so hits the provider's cache more often than live traffic would.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from holdgate.execute.runner import Side
from holdgate.models import catalog
from holdgate.project.policy import MOST_OF_THE_COST

_CLEAR = 3  # standard errors
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Costs:
    """Dollars for each row. Infinite where a price or the provider's count of tokens is missing."""

    candidate: list[float]
    control: list[float]
    is_answered: list[bool]  # by the candidate: not blank, refused or cut off
    is_capped: bool = False  # whether no row that is still unread could undo the saving

    @classmethod
    def on(cls, rows: Sequence[int], candidate: Side, control: Side) -> Self:
        def costs(side: Side) -> list[float]:
            return [fmean(catalog.listed(side.endpoint.price, mark.reply) for mark in side.marks[i]) for i in rows]

        replies = ([mark.reply for mark in candidate.marks[index]] for index in rows)
        is_answered = [all(each.ending == "complete" and not each.is_blank for each in row) for row in replies]
        return cls(costs(candidate), costs(control), is_answered, _is_capped(rows, candidate, control))

    @property
    def are_known(self) -> bool:
        return math.isfinite(sum(self.candidate) + sum(self.control))

    @property
    def a_row(self) -> dict[str, float | None]:
        means = {"candidate": fmean(self.candidate), "control": fmean(self.control)}
        return {side: mean if math.isfinite(mean) else None for side, mean in means.items()}

    @property
    def share(self) -> float:
        """The candidate's cost as a share of the control's."""
        return sum(self.candidate) / sum(self.control) if any(self.control) else math.inf

    @property
    def shortfall(self) -> str | None:
        """Why the candidate does not count as cheaper, if it does not. No figure, as a non-pass shows none."""
        if not self.are_known:
            return "its saving is unknown, as a call had no price, or the provider reported no tokens for it"
        if not self._saves_enough([True] * len(self.control)):
            return "it is not a fifth cheaper"
        if not self._saves_enough(self.is_answered):
            return "it is a fifth cheaper only because some of its replies are blank or cut off"
        return None

    @property
    def are_in_doubt(self) -> bool:
        """Whether more rows could well put the saving on the other side of a fifth."""
        if not self.are_known:
            return False
        excess = np.array(self.candidate) - MOST_OF_THE_COST * np.array(self.control)
        return bool(abs(excess.mean()) < _CLEAR * excess.std() / math.sqrt(len(excess)))

    def _saves_enough(self, chosen: Sequence[bool]) -> bool:
        mine, theirs = (float(np.dot(costs, chosen)) for costs in (self.candidate, self.control))
        return theirs > 0 and mine <= MOST_OF_THE_COST * theirs * (1 + _ROUNDING)


def _is_capped(rows: Sequence[int], candidate: Side, control: Side) -> bool:
    """A long input is cheaper too, and the saving would hold if every reply ran to its limit."""
    price, theirs = candidate.endpoint.price, control.endpoint.price
    limit = catalog.reply_limit(candidate.endpoint.model, candidate.version.settings)
    if not (price and theirs and limit) or candidate.version.code or price.input > MOST_OF_THE_COST * theirs.input:
        return False
    most = sum(catalog.listed(price, replace(mark.reply, output_tokens=limit)) for mark in candidate.marks_on(rows))
    return most <= MOST_OF_THE_COST * sum(catalog.listed(theirs, mark.reply) for mark in control.marks_on(rows))


def lacking_price(*sides: Side) -> str | None:
    """Why no saving could be measured, as far as that is known before any call."""
    unpriced = [side.version.model for side in sides if side.endpoint.price is None]
    return f"{unpriced[0]} has no `price` in holdgate.yaml" if unpriced else None
