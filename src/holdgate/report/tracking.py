"""Hands records to MLflow, which is for people to read: nothing is decided or served from it.

MLflow takes seconds to import, so a helper process loads it while the real work goes on. That also
keeps a broken or slow tracking server from costing anything more than a warning.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE
from time import time

from holdgate.report.summary import Page

PATIENCE = 60
# A fifth of MLflow's loading time would go on searching its modules for garbage.
_HELPER = """
import gc, runpy
gc.set_threshold(50_000)
runpy.run_module("holdgate.report.mlflow_helper", run_name="__main__")
"""
_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


@dataclass(frozen=True)
class Run:
    task: str
    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float | None]
    series: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)  # files, since MLflow cuts long params
    children: Sequence["Run"] = ()
    page: Page | None = None  # what report.html is made from
    started: float = field(default_factory=time)


@dataclass(frozen=True)
class Served:
    """For the prompt registry, whose `production` alias follows the served version."""

    task: str
    version: int
    digest: str
    template: list[dict[str, str]]
    request: str = ""  # an app's own, as JSON, since a template has no place for tools or parts


class Tracker:
    """Records are sent when it is closed, so that a command loads MLflow once."""

    def __init__(self, root: Path, is_on: bool, warn: Callable[[str], None], names: tuple[str, str]) -> None:
        """`names` are the folder for experiments and the schema for prompts, or empty."""
        self._root, self.is_on, self._warn, self._names = root, is_on, warn, names
        self._records: list[Run | Served] = []
        self._helper: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self.is_on and self._helper is None:
            command = [sys.executable, "-I", "-c", _HELPER, str(self._root), *self._names]
            self._helper = subprocess.Popen(command, env=helper_environment(), stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    def add(self, record: Run | Served) -> None:
        self.start()
        self._records.append(record)

    def close(self) -> None:
        if self._helper:
            with self._helper:
                try:
                    if self._records and (cause := _send(self._helper, self._records)):
                        self._warn(f"MLflow did not record this run: {cause}")
                finally:
                    self._helper.kill()


def helper_environment() -> dict[str, str]:
    return _QUIET | {name: each for name, each in os.environ.items() if not name.startswith("HOLDGATE_")}


def _send(helper: "subprocess.Popen[bytes]", records: list[Run | Served]) -> str | None:
    try:
        cause = helper.communicate(json.dumps([asdict(record) for record in records]).encode(), PATIENCE)[0]
    except subprocess.TimeoutExpired:
        return f"no answer within {PATIENCE} s"
    return None if helper.returncode == 0 else cause.decode().strip() or "it could not be loaded"
