"""What a command prints. Users' text is shown as text: never as markup or terminal control codes."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from holdgate.errors import HoldgateError
from holdgate.progress import Progress

_LINE_EVERY = 15  # seconds
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"(?m)^\s*::|##(?:vso)?\[")  # a CI runner would obey these in its log


def printable(text: str) -> str:
    text = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _WORKFLOW_COMMAND.sub(lambda found: found[0].replace("::", ": :").replace("##", "# #"), text)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [
        header,
        *([" ".join(str("-" if cell is None else cell).split()) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]
    text: str = ""
    exit_code: int = 0

    @classmethod
    def of(cls, error: HoldgateError) -> "Output":
        return cls({"error": {"code": error.code, "message": str(error)}}, exit_code=error.exit_code)

    def show(self) -> None:
        if self.text:
            encoding = sys.stdout.encoding or "utf-8"  # a locale may not have every character of users' text
            print(printable(self.text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


class Terminal(Progress):
    """Bars on a terminal, and a line now and then in a CI log. Both go to standard error."""

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        if not sys.stderr.isatty():
            steps, started = count(1), time.monotonic()
            due = started + _LINE_EVERY

            def advance() -> None:
                nonlocal due
                done, now = next(steps), time.monotonic()
                if now >= due:
                    due = now + _LINE_EVERY
                    self.note(f"{label}: {done} of at most {total} replies, after {now - started:.0f} s")

            yield advance
            return
        from rich import console, progress

        columns = progress.TextColumn(label), progress.BarColumn(), progress.MofNCompleteColumn()
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=console.Console(stderr=True), transient=True
        ) as bars:
            bar = bars.add_task(label, total=total)
            yield lambda: bars.advance(bar)
