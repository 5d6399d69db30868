"""The optimizer's line to the owner, and its own account of the budget."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Texts, stored_texts
from holdgate.models.reply import Reply
from holdgate.scorers.metric import Answer

Json = dict[str, Any]


class OutOfBudget(BaseException):
    """Not an Exception, because gepa and DSPy swallow those."""


@dataclass(frozen=True)
class RowRun:
    """What the optimizer is told of one row that the owner ran."""

    output: Values | None
    text: str
    problem: str
    steps: dict[str, Values]
    costs: list[float | None]  # one for each call


class OwnerProxy:
    """A cached reply is charged like a paid one. A rerun then takes the very same path, which is how it resumes."""

    def __init__(self, ask: Callable[[Json], Json], max_calls: int) -> None:
        self._ask, self.max_calls = ask, max_calls
        self.spent = self.reflections = 0
        self.reserve = 0.0
        self._total, self._lock = max_calls, threading.Lock()

    @property
    def left(self) -> float:
        """Calls that may still be made, short of the `reserve`."""
        return self._total - self.spent - self.reserve * self._total / self.max_calls

    def complete(self, role: str, requests: Sequence[Json], sample: int = 0) -> list[tuple[Reply, float | None]]:
        """Each request's reply and cost. `role` is "task" or "reflection"."""
        if not requests:
            return []
        answer = self._spend(len(requests), {"role": role, "requests": requests, "sample": sample})
        if role == "reflection":
            self.reflections += len(requests)
        return [(Reply(**reply), cost) for reply, cost in zip(answer["replies"], answer["costs"], strict=True)]

    def run(self, wanted: Sequence[tuple[Texts, Sequence[int]]]) -> list[RowRun]:
        """Have the owner run each of these texts on its rows. It stops at the calls that are left."""
        batches = [{"texts": stored_texts(texts), "rows": rows} for texts, rows in wanted]
        answer = self._ask({"run": batches, "allowance": max(0, int(self.left))})
        with self._lock:
            self.spent += answer.get("calls", 0)
        if "ran" not in self._paced(answer):
            raise OutOfBudget
        return [RowRun(**each) for each in answer["ran"]]

    def judge(self, answers: Sequence[Answer]) -> list[Sequence[Any]]:
        return self._spend(len(answers), {"judge": [vars(each) for each in answers]})["judged"] if answers else []

    def offer_bank(self, rows: Sequence[Values]) -> None:
        self._ask({"bank": rows})

    def report(self, best: Json) -> None:
        self._ask({"best": best})

    def _spend(self, calls: int, question: Json) -> Json:
        with self._lock:
            if calls > self.left:
                raise OutOfBudget
            self.spent += calls
        return self._paced(self._ask(question))

    def _paced(self, answer: Json) -> Json:
        if "used" not in answer:
            self._total = 0
            raise OutOfBudget
        # Retries, cost or time may be running out faster than calls are.
        self._total = min(self.max_calls, round(self.spent / answer["used"])) if answer["used"] else self.max_calls
        return answer
