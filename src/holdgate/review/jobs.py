"""Work that calls a model. It runs beside the server, so that it outlasts a reload and every tab can follow it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from holdgate.errors import HoldgateError
from holdgate.progress import Progress
from holdgate.results.base import Result

UNEXPECTED = "holdgate failed in a way that it did not expect. The terminal that runs it has the details."


@dataclass(frozen=True)
class JobState(Result):
    view: str  # the part of the page that started it
    state: Literal["running", "done", "stopped", "failed"] = "running"
    step: str = "Starting"
    done: int = 0
    total: int = 0
    note: str = ""
    error: str = ""


class Job(Progress):
    def __init__(self, view: str, work: Callable[[Progress], object]) -> None:
        self.state = JobState(view)
        self._is_stopping = False
        self._cancel: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._run, args=(work,), name="holdgate-job", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self.state.state == "running"

    def stop(self) -> None:
        """As an interrupt would. Replies so far stay in the cache."""
        self._is_stopping = True
        with suppress(RuntimeError):  # its loop has just ended
            self._cancel()

    def wait(self) -> None:
        self._thread.join()

    def note(self, text: str) -> None:
        self.state = replace(self.state, note=text)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        self.state = replace(self.state, step=label, done=0, total=total)
        with suppress(RuntimeError):  # a step that has no loop calls no model
            if task := asyncio.current_task():
                self._cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        if self._is_stopping:
            raise asyncio.CancelledError
        yield self._advance

    def _advance(self) -> None:
        self.state = replace(self.state, done=self.state.done + 1)

    def _run(self, work: Callable[[Progress], object]) -> None:
        try:
            work(self)
            self.state = replace(self.state, state="done")
        except asyncio.CancelledError:
            self.state = replace(self.state, state="stopped")
        except (HoldgateError, OSError) as error:
            self.state = replace(self.state, state="failed", error=str(error))
        except Exception:
            logging.getLogger(__name__).exception("A job of the review page failed")
            self.state = replace(self.state, state="failed", error=UNEXPECTED)
