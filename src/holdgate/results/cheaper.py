"""What a search for a cheaper prompt has measured."""

from dataclasses import dataclass

from holdgate.results.base import Result


@dataclass(frozen=True)
class Offer(Result):
    """One model with one prompt, on rows that the served version answered too."""

    model: str  # its entry of `models`
    score: float
    cost: float  # dollars a row, at uncached prices
    gain: float  # over the served version, on the same rows
    share: float  # of the served version's cost, on the same rows
    tokens: float  # a row
    rows: int
    chance: float  # that the gate passes it
    is_chosen: bool = False
