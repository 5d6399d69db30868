"""The grader's process: inside the sandbox, with the project's `grader` package and no network."""

import importlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from holdgate.sandbox.child import Channel
from holdgate.sandbox.scoring import assemble
from holdgate.scorers.calling import blaming
from holdgate.scorers.metric import Answer


def main(channel: Channel, code: Path) -> None:
    job = channel.receive()
    metric = assemble(job["metric"], partial(_find, code, job["task"].replace("-", "_")))
    channel.send({"result": metric.name})
    while True:
        batch = channel.receive()
        scores, last_word = [], time.monotonic()
        for answer in batch["answers"]:
            scores.append(metric(Answer(**answer), secret=batch["secret"]))
            if time.monotonic() - last_word > 0.1:  # the time limit is for a row, however many come at once
                channel.send({"working": True})
                last_word = time.monotonic()
        is_secret = batch["secret"]  # feedback may quote a row
        channel.send({"result": [[each.value, "" if is_secret else each.feedback, each.parts] for each in scores]})


def _find(code: Path, stem: str, function: str) -> tuple[str, Callable[..., Any]] | None:
    """From the task's own module, or else the package."""
    own = f"grader.{stem}"
    for module, file in ((own, f"{stem}.py"), (own, f"{stem}/__init__.py"), ("grader", "__init__.py")):
        if (code / "grader" / file).exists():
            with blaming(f"Importing {module}"):
                if callable(found := getattr(importlib.import_module(module), function, None)):
                    return f"{module}.{function}", found
    return None
