"""How long work tells a person what it is doing. Users' text is shown as text, never as terminal control codes."""

import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LINE_EVERY = 15  # seconds
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"(?m)^\s*::|##(?:vso)?\[")  # a CI runner would obey these in its log


def printable(text: str) -> str:
    text = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _WORKFLOW_COMMAND.sub(lambda found: found[0].replace("::", ": :").replace("##", "# #"), text)


class Progress:
    """Says nothing."""

    def note(self, text: str) -> None:
        pass

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        """Gives a function to call after each of at most `total` steps."""
        yield lambda: None

    @contextmanager
    def as_one(self, label: str, total: int) -> Iterator["Progress"]:
        """For work whose parts have bars of their own, which would each promise another end."""
        with self.bar(label, total) as advance:
            yield _Part(self, advance)


class _Part(Progress):
    def __init__(self, whole: Progress, advance: Callable[[], object]) -> None:
        self._whole, self._advance = whole, advance

    def note(self, text: str) -> None:
        self._whole.note(text)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        yield self._advance


class Terminal(Progress):
    """A bar on a terminal or in a notebook, and a line now and then in a CI log. All go to standard error."""

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        if sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__:
            from tqdm import tqdm

            width, height = shutil.get_terminal_size()  # tqdm by itself shows nothing where a terminal gives no size
            with (
                tqdm(desc=label, total=total, unit=" replies", leave=False, ncols=width - 1, nrows=height) as bar,
                _every(1, bar.refresh),
            ):
                yield bar.update
            return
        done, started = 0, time.monotonic()

        def advance() -> None:
            nonlocal done
            done += 1

        with _every(_LINE_EVERY, lambda: self.note(_line(label, done, total, time.monotonic() - started))):
            yield advance


def _line(label: str, done: int, total: int, seconds: float) -> str:
    so_far = f"{label}: {done} of at most {total} replies, after {seconds:.0f} s"
    if not done:
        return f"{so_far}; waiting for the model"
    return f"{so_far}; up to {seconds * max(0, total - done) / done:.0f} s left at this pace"


@contextmanager
def _every(seconds: float, show: Callable[[], object]) -> Iterator[None]:
    """By the clock and not by replies, since a slow model is just when a person wants to hear."""
    has_ended = threading.Event()

    def tick() -> None:
        while not has_ended.wait(seconds):
            show()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        has_ended.set()
        ticker.join()
