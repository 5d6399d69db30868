"""What the runners of both kinds of program do inside the sandbox."""

import importlib
import socket
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from holdgate.artifact.outputs import Values
from holdgate.artifact.program import NETWORK
from holdgate.errors import ScorerError
from holdgate.scorers.advice import advice_on

# What the code tried and may not do. It may swallow errors, as agents do a tool's, so these are kept apart.
breaches: list[str] = []


@dataclass(frozen=True)
class Ran:
    output: Values | None
    problem: str = ""
    steps: dict[str, Values] = field(default_factory=dict)  # what each text was last given, and gave
    crash: str = ""  # a traceback, if the program is at fault and not the model

    def message(self, *, secret: bool) -> dict[str, Any]:
        return {"output": self.output} if secret else vars(self)


def imported(entry: str, code: Path) -> Any:
    """What file.py:name names."""
    file, _, name = entry.rpartition(":")
    sys.path.insert(1, str((code / file).parent))
    return getattr(importlib.import_module(file.removesuffix(".py").replace("/", ".")), name)


def traceback_of(error: BaseException, code: Path, files: Iterable[str]) -> str:
    """With only the frames in the program's files, under the names that they have in its folder."""
    names = {code / name: name for name in files}
    frames = [
        (names[Path(frame.filename)], frame.lineno or 0, frame.name, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) in names
    ]
    lines = [*traceback.StackSummary.from_list(frames[-8:]).format(), f"{type(error).__name__}: {error!s:.600}"]
    return "".join(["Traceback (most recent call last):\n", *lines, f"\n{advice_on(error)}".rstrip()])


def watch_the_network() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" or (event == "socket.__new__" and arguments[1] == socket.AF_INET):
            breaches.append(NETWORK)

    sys.addaudithook(hook)


def stop_at_a_breach() -> None:
    if breaches:
        raise ScorerError(breaches[0])
