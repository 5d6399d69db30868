"""One model's turn: an ordinary compile in its sandbox, on that model, from the best texts that it has so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from holdgate.artifact.outputs import as_text
from holdgate.artifact.version import Texts
from holdgate.cheaper.bench import Bench
from holdgate.cheaper.purse import Purse
from holdgate.cheaper.shorten import shorten
from holdgate.data.rows import Row
from holdgate.execute.runner import Side
from holdgate.execute.session import Session
from holdgate.models import catalog
from holdgate.models.budget import Budget
from holdgate.models.reply import BudgetSpentError, ProviderError
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy, ModelPolicy
from holdgate.search.banks import Banks
from holdgate.search.compile import Compilation, for_reflecting

_ONE_IN = 5  # of the training rows is a dev row to the compile
_CHARACTERS_A_TOKEN, _SAMPLE = 4, 200


@dataclass(frozen=True, kw_only=True)
class _TaskOn(TaskConfig):
    """A task as if policy named this entry. It shows none of the rows that will judge what is found."""

    entry: str
    served: TaskConfig
    training: Sequence[Row]

    @cached_property
    def model_entry(self) -> str:
        return self.entry

    @property
    def reflection_model(self) -> ModelPolicy:
        """The served model, unless policy names one: a small model reflects badly."""
        thinker = self.served.reflection_model
        return for_reflecting(thinker) if thinker is self.served.model else thinker

    def rows(self, side: str) -> list[Row]:
        return [row for number, row in enumerate(self.training, 1) if (number % _ONE_IN == 0) == (side == "dev")]


class Turn(Compilation):
    """Making one checks all that can be checked without a call."""

    def __init__(self, task: TaskConfig, entry: str, training: Sequence[Row], options: CompilePolicy) -> None:
        moved = _TaskOn(task.project, task.name, task.policy, entry=entry, served=task, training=training)
        super().__init__(moved, options, Session())
        self.start, self.origin = self._base, self._origin

    def _job(self) -> dict[str, Any]:
        job = super()._job()
        return job | {"settings": job["settings"] | {"is_judged_later": True}}

    async def take(self, texts: Texts, purse: Purse, progress: Progress) -> tuple[Texts, int]:
        """What it found from `texts`, and after how many reflections. It saves no candidate."""
        self._base, self._session, whole = self._base.with_texts(texts), Session(progress), purse.budget
        self._banks = Banks(self._task, self._options, self._base, self._train, self._dev)
        calls = self._options.max_calls
        # Its share of the calls is its share of the money too. Of the time, some must be left to assess what it finds.
        cost = whole.cost_left and whole.cost_left * calls / purse.left
        budget = Budget(calls, cost, whole.seconds_left and whole.seconds_left / 2, charge_for_cached=True)
        try:
            search = await self._search(budget)
        except ProviderError:
            if budget.has_answers or budget.seconds_left is None or budget.seconds_left > 0:
                raise
            raise BudgetSpentError("The cap on time is reached.") from None
        finally:
            whole.add(budget)
            purse.charged += budget.calls + budget.usage.cached
        return self._candidate_of(self._banks.filled(search.texts)).texts, search.reflections


class Turns:
    """The moves of a contest."""

    def __init__(self, task: TaskConfig, options: CompilePolicy, bench: Bench, progress: Progress) -> None:
        self._task, self._options, self._bench, self._progress = task, options, bench, progress
        self._training, self._shortened = bench.rows[bench.trial_rows :], set[Side]()
        self.reflections = 0

    async def compiled(self, side: Side, calls: int, number: int) -> Texts:
        options, texts = self._options, side.version.texts
        changes = {"max_calls": calls, "seed": options.seed + number, "max_demos": self._most_demos(side)}
        turn = Turn(self._task, side.name, self._training, options.model_copy(update=changes))
        found, reflections = await turn.take(texts, self._bench.purse, self._progress)
        self.reflections += reflections
        return found

    async def shorten(self, side: Side) -> None:
        if side not in self._shortened:
            await shorten(self._bench, side, is_frozen=self._task.policy.freedom == "frozen")
            self._shortened.update(each for each in self._bench.tried if each.name == side.name)

    def _most_demos(self, side: Side) -> int:
        """A compile seeks only a score, so it is allowed no more demos than would leave a saving."""
        bench, costs, texts = self._bench, self._bench.costs(side), side.version.texts.values()
        length = fmean(len(as_text(row.demo)) for row in self._training[:_SAMPLE]) * side.version.calls_a_row
        if not (one := catalog.cost(side.endpoint.price, length / _CHARACTERS_A_TOKEN, 0)):
            return self._options.max_demos
        room = (bench.share_to_beat * fmean(costs.control) - fmean(costs.candidate)) / one
        return min(self._options.max_demos, max(1, int(room) + max(len(text.demos) + text.picks for text in texts)))
