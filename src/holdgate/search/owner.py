"""The optimizer's line to the owner, and its own account of the budget."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Texts, stored_texts
from holdgate.models.reply import Reply
from holdgate.scorers.metric import Answer

Json = dict[str, Any]
Post = Callable[[Json, Callable[[Json], object]], None]  # takes a question, and where its answer is to go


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
    """A cached reply is charged like a paid one. A rerun then takes the very same path, which is how it resumes.

    Each `send_` method charges its calls at once, and gives a function that waits for their replies.
    """

    def __init__(self, post: Post, max_calls: int, *, has_cost_cap: bool = False) -> None:
        self._post, self.max_calls, self.has_cost_cap = post, max_calls, has_cost_cap
        self.spent = self.reflections = 0
        self.reserve = 0.0
        self._total, self._lock = max_calls, threading.Lock()
        self._unread: set[Future[Json]] = set()
        self._next_reckoning = 0
        self._first: tuple[int, float] | None = None  # calls spent and share used, at the first reply

    @property
    def left(self) -> float:
        """Calls that may still be made, short of the `reserve`."""
        return self._total - self.spent - self.reserve * self._total / self.max_calls

    def complete(self, role: str, requests: Sequence[Json], sample: int = 0) -> list[tuple[Reply, float | None]]:
        return self.send_requests(role, requests, sample)() if requests else []

    def send_requests(
        self, role: str, requests: Sequence[Json], sample: int = 0
    ) -> Callable[[], list[tuple[Reply, float | None]]]:
        """For each request's reply and cost. `role` is "task" or "reflection"."""
        pending = self._spend(len(requests), {"role": role, "requests": requests, "sample": sample})

        def replies() -> list[tuple[Reply, float | None]]:
            answer = self._read(pending)
            if role == "reflection":
                self.reflections += len(requests)
            return [(Reply(**reply), cost) for reply, cost in zip(answer["replies"], answer["costs"], strict=True)]

        return replies

    def send_rows(self, wanted: Sequence[tuple[Texts, Sequence[int]]]) -> Callable[[], list[RowRun]]:
        """Have the owner run each of these texts on its rows. A program stops at the calls that are left."""
        batches = [{"texts": stored_texts(texts), "rows": rows} for texts, rows in wanted]
        count = sum(len(rows) for _, rows in wanted)
        pending = self._spend(count, {"run": batches, "allowance": max(0, int(self.left))})

        def runs() -> list[RowRun]:
            with self._lock:
                self.spent += pending.result().get("calls", count) - count
            if "ran" not in (answer := self._read(pending)):
                raise OutOfBudget
            return [RowRun(**each) for each in answer["ran"]]

        return runs

    def send_to_judge(self, answers: Sequence[Answer]) -> Callable[[], list[Sequence[Any]]]:
        if not answers:
            return list
        pending = self._spend(len(answers), {"judge": [vars(each) for each in answers]})
        return lambda: self._read(pending)["judged"]

    def offer_bank(self, rows: Sequence[Values]) -> None:
        self._send({"bank": rows}).result()

    def report(self, best: Json) -> None:
        self._send({"best": best}).result()

    def _send(self, question: Json) -> Future[Json]:
        pending: Future[Json] = Future()
        self._post(question, pending.set_result)
        return pending

    def _spend(self, calls: int, question: Json) -> Future[Json]:
        with self._lock:
            if self.has_cost_cap and self._unread and self.spent >= self._next_reckoning:
                self._reckon()
            if calls > self.left:
                raise OutOfBudget
            self.spent += calls
            self._unread.add(pending := self._send(question))
        return pending

    def _read(self, pending: Future[Json]) -> Json:
        answer = pending.result()
        with self._lock:
            self._unread.remove(pending)
            if "used" not in answer:
                self._total = 0
                raise OutOfBudget
            if not self.has_cost_cap:
                self._pace(answer["used"])
            elif not self._unread:
                self._reckon()
        return answer

    def _reckon(self) -> None:
        """What has been billed depends on which replies have come, so it is looked at only when all have."""
        wait(self._unread)
        self._pace(self._send({}).result()["used"])
        self._next_reckoning = self.spent + min(self.spent, (self._total - self.spent) // 2)

    def _pace(self, used: float) -> None:
        """Retries, cost or time may be running out faster than calls are. Starting up is left out of their pace."""
        self._first = self._first or (self.spent, used)
        calls, share = self.spent - self._first[0], used - self._first[1]
        if self._total and calls and share > 0:
            is_tighter = used > self.spent / self.max_calls  # or else the count of calls stays exact
            reach = round(self.spent + (1 - used) * calls / share) if is_tighter else self.max_calls
            self._total = min(self.max_calls, reach)
