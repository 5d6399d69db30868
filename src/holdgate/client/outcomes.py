"""What happened after serving: inputs, and the right answers to them. Kept apart from the store, and append-only."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from holdgate import clock
from holdgate.artifact.outputs import Values
from holdgate.client.prompt import Prompt
from holdgate.errors import InputError
from holdgate.store.log import check_task_name

FORMAT = 1
KEEP_DAYS, RETENTION_FILE, QUEUE = 90, "retention.json", "queue"
Kind = Literal["sampled", "correction"]
Line = dict[str, Any]


class Outcomes:
    """One file a day for each task. `redact` gets each dict of inputs or answers, and gives what may be stored."""

    def __init__(
        self, folder: str | os.PathLike[str], *, redact: Callable[[Values], Values] = dict, keep_days: int | None = None
    ) -> None:
        self._folder, self._redact, self._keep_days = Path(folder).absolute(), redact, keep_days
        self._purged: set[tuple[str, str]] = set()
        self.dropped = 0  # records that could not be written

    def record(self, prompt: Prompt, /, **inputs: Any) -> str:
        """Note a request, and give the id to attach its answer to. Any fault costs the record, not the request."""
        identifier = os.urandom(12).hex()
        try:
            self.append(prompt.content.task, [{"id": identifier, "version": prompt.version, "inputs": inputs}])
        except Exception as error:  # a full disk, but also `redact`, or an input that JSON cannot hold
            if not self.dropped:
                import logging  # only now, as it would slow every start

                cause = error if isinstance(error, OSError) else type(error).__name__  # others may quote the inputs
                logging.getLogger("holdgate").warning("Outcomes are not being recorded in %s: %s", self._folder, cause)
            self.dropped += 1
            self._purged.clear()  # so that a folder which has gone is made again
        return identifier

    def answer(self, task: str, identifier: str, expected: Values, *, kind: Kind = "correction") -> None:
        """`sampled` is only for a request that was picked for labelling whatever its answer had been."""
        if kind not in ("sampled", "correction"):
            raise InputError(f"An outcome is `sampled` or a `correction`, not {kind!r}.")
        self.append(task, [{"id": identifier, "kind": kind, "expected": expected}])

    def append(self, task: str, lines: Iterable[Line]) -> None:
        now, folder = clock.stamp(), self.folder(task)
        redacted = (
            line | {name: self._redact(line[name]) for name in ("inputs", "expected") if name in line} for line in lines
        )
        # The leading line break cuts off whatever a killed writer left unfinished.
        data = "".join(f"\n{json.dumps({'format': FORMAT, 'received': now, **line}, default=str)}" for line in redacted)
        if (task, now[:10]) not in self._purged:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.purge(task)
            self._purged.add((task, now[:10]))
        append_to(folder / f"{now[:10]}.jsonl", data.encode())

    def read(self, task: str) -> Iterator[Line]:
        self.purge(task)
        for path in self._days(task):
            yield from lines_of(path)

    def purge(self, task: str) -> None:
        days = self.days_by_policy() if self._keep_days is None else self._keep_days
        oldest = (clock.now() - timedelta(days=days)).date().isoformat()
        for path in (*self._days(task), *self.folder(task).glob(f"{QUEUE}/????-??-??.*")):
            if path.name[:10] < oldest:
                path.unlink(missing_ok=True)

    def _days(self, task: str) -> list[Path]:
        """Not by `glob`, which takes a folder that cannot be read for an empty one."""
        folder = self.folder(task)
        try:
            return sorted(path for path in folder.iterdir() if path.match("????-??-??.jsonl"))
        except FileNotFoundError:
            if any(path.is_symlink() and not path.exists() for path in (folder, *folder.parents)):
                raise
            return []

    def days_by_policy(self) -> int:
        """As the project last told this folder. An app has no holdgate.yaml, and must not delete what that keeps."""
        path = self._folder / RETENTION_FILE
        return int(json.loads(path.read_bytes())["keep_days"]) if path.exists() else KEEP_DAYS

    def folder(self, task: str) -> Path:
        check_task_name(task)
        return self._folder / task


def append_to(path: Path, data: bytes) -> None:
    """In one write, so that processes which share the file do not interleave."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0) as file:
        if file.write(data) != len(data):
            raise OSError(f"{path}: the disk is full")


def lines_of(path: Path) -> Iterator[Line]:
    with path.open("rb") as file:
        for text in file:
            try:
                line = json.loads(text)
            except ValueError:
                continue  # blank, or cut off by a kill
            if line["format"] != FORMAT:
                raise InputError(f"{path} was written by a newer holdgate. Upgrade this one.")
            yield line
