"""How long work tells a person what it is doing. Users' text is shown as text, never as terminal control codes."""

import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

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


class Terminal(Progress):
    """A bar on a terminal or in a notebook, and a line now and then in a CI log. All go to standard error."""

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        if sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__:
            from tqdm import tqdm

            width, height = shutil.get_terminal_size()  # tqdm by itself shows nothing where a terminal gives no size
            with tqdm(desc=label, total=total, unit=" replies", leave=False, ncols=width - 1, nrows=height) as bar:
                yield bar.update
            return
        steps, started = count(1), time.monotonic()
        due = started + _LINE_EVERY

        def advance() -> None:
            nonlocal due
            done, now = next(steps), time.monotonic()
            if now >= due:
                due = now + _LINE_EVERY
                self.note(f"{label}: {done} of at most {total} replies, after {now - started:.0f} s")

        yield advance
