"""Lets several steps of a search wait for replies at once, in an order that no reply's timing can change.

Only one step runs at a time. Replies are read by a timetable that depends on what was asked, and never on what has
come. So a seeded search takes one path, while the calls of its other steps go on behind a slow one.
"""

import heapq
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count


@dataclass(eq=False)
class _Step:
    """A thread that stands in for a coroutine, so that a proposer is plain, blocking code."""

    may_go_on: Callable[[], bool] = lambda: True
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    error: BaseException | None = None
    calls: int = 0


class Schedule:
    def __init__(self) -> None:
        self.unread = 0  # calls that have been sent, and whose replies have not been read
        self._timetable: list[tuple[float, int, int, Callable[[], None]]] = []
        self._now, self._order = 0.0, count()
        self._steps: list[_Step] = []
        self._running: _Step | None = None
        self._paused = threading.Semaphore(0)

    @property
    def is_busy(self) -> bool:
        """Whether some step can go on with the replies that have been read."""
        return any(step.may_go_on() for step in self._steps)

    @property
    def is_in_a_step(self) -> bool:
        return bool(self._running)

    def later(self, calls: int, read: Callable[[], None], patience: float = 1) -> None:
        """Have `read` wait for the replies to these calls, in its turn. More calls get longer, as one will be slow.

        `patience` stretches that, for replies that nothing is held up by.
        It runs outside any step, so a project's metric stays on the main thread.
        """
        self.unread += calls
        if self._running:
            self._running.calls += calls
        heapq.heappush(self._timetable, (self._now + patience * math.sqrt(calls), next(self._order), calls, read))

    def wait(self, calls: int) -> None:
        """Until it is the turn of these calls, whose replies the step then reads itself."""
        is_due = threading.Event()
        self.later(calls, is_due.set)
        self.until(is_due.is_set)

    def take_calls(self) -> int:
        """Those that the running step has sent since it last asked."""
        if not self._running:
            return 0
        calls, self._running.calls = self._running.calls, 0
        return calls

    def begin(self, work: Callable[[], None]) -> None:
        """Add a step. It starts when its caller next waits."""

        def run() -> None:
            step.turn.acquire()
            try:
                work()
            except BaseException as error:
                step.error = error
            self._steps.remove(step)
            self._paused.release()

        self._steps.append(step := _Step())
        threading.Thread(target=run, daemon=True).start()

    def until(self, condition: Callable[[], bool]) -> None:
        """Let replies be read and other steps run, until the condition holds."""
        step = self._running
        while not condition():
            if step:
                step.may_go_on = condition
                self._paused.release()
                step.turn.acquire()
            else:
                self._advance()

    def finish(self) -> None:
        self.until(lambda: not self._steps and not self._timetable)

    def _advance(self) -> None:
        if step := next((each for each in self._steps if each.may_go_on()), None):
            self._running = step
            step.turn.release()
            self._paused.acquire()
            self._running = None
            if step.error:
                raise step.error
        else:
            self._now, _, calls, read = heapq.heappop(self._timetable)
            self.unread -= calls
            read()
