"""What the steps of one command share: someone to tell, and a cap on their cost."""

from dataclasses import dataclass, field
from datetime import datetime

from holdgate import clock
from holdgate.artifact.version import Version
from holdgate.models.budget import Budget
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.changes import Compiled, Gated, Published
from holdgate.results.evaluation import Evaluated
from holdgate.store.events import Rollback
from holdgate.store.history import History


class Observer:
    """Is told what has happened, and does nothing. Its subclass in `report` keeps the records for people."""

    def compiled(self, result: Compiled, candidate: Version, options: CompilePolicy, started: float) -> None: ...

    def evaluated(self, result: Evaluated) -> None: ...

    def gated(self, task: TaskConfig, result: Gated, control: Version, candidate: Version) -> None: ...

    def published(self, result: Published, version: Version) -> None: ...

    def asked(self, task: str, digest: str) -> None: ...


@dataclass(frozen=True)
class Session:
    progress: Progress = field(default_factory=Progress)
    observer: Observer = field(default_factory=Observer)
    max_cost: float | None = None  # US dollars
    _budgets: list[Budget] = field(default_factory=list)

    def capped(self, max_cost: float | None) -> "Session":
        return Session(self.progress, self.observer, max_cost)

    @property
    def billed(self) -> float:
        return sum(budget.billed for budget in self._budgets)

    @property
    def cost_left(self) -> float | None:
        return None if self.max_cost is None else self.max_cost - self.billed

    def paying_for(self, budget: Budget) -> Budget:
        self._budgets.append(budget)
        return budget


def reuse_seconds(history: History, most: float) -> float:
    """How old a cached reply may be. A loss on live outcomes suggests that the model has changed behind its name."""
    losses = [datetime.fromisoformat(each.at) for each in history.all(Rollback) if each.undoes]
    return min([most, *((clock.now() - at).total_seconds() for at in losses)])
