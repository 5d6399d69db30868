"""Other people's optimizers, each under the same sandbox and caps as the default search."""

from typing import Protocol

from holdgate.artifact.version import Texts

FINALISTS = 3  # how many of the candidates that an optimizer scored on its way go into the race


class Optimizer(Protocol):
    name: str  # as in `compile.optimizer`

    def propose(self, train: list[int], dev: list[int]) -> list[Texts]:
        """Spend the budget in its own way on these rows, and give its best texts, also when the cap stops it.

        They are then raced against the start, so nothing that the optimizer believes of them is taken on trust.
        """
