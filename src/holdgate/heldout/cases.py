"""A task's held-out rows and grader, and the lock that pins both."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.data.rows import Row
from holdgate.data.table import parse_json_lines
from holdgate.errors import HoldgateError, InputError, IntegrityError
from holdgate.heldout import sealing
from holdgate.project.layout import JUDGE_FILE, JUDGE_LABELS, TaskConfig, read_code, refuse_link

FORMAT = 1


def sealed_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.age")


def read_private(path: Path) -> bytes:
    """A file of held-out rows, or its sealed form."""
    if not path.exists() and sealed_name(path).exists():
        return sealing.unseal(files.read_bytes(sealed_name(path)), sealed_name(path))
    return files.read_bytes(path)


def write_private(path: Path, data: bytes, seal_to: str | None) -> None:
    _put(path, sealing.seal(data, seal_to) if seal_to else data, is_sealed=bool(seal_to))


def _put(path: Path, data: bytes, *, is_sealed: bool) -> None:
    if is_sealed:
        files.write(sealed_name(path), data)
        path.unlink(missing_ok=True)
    elif not path.exists() or files.read_bytes(path) != data:
        files.write(path, data)


class HeldOut:
    """Read once, so that the bytes that were checked are the bytes that get used."""

    def __init__(self, task: TaskConfig, cases: bytes | None, digest: str) -> None:
        self.task, self._cases, self.grader = task, cases, read_grader(task)
        self._pins: dict[str, Any] = {}
        self.replacing: str | None = None  # the digest of the set before, if saving this one was interrupted
        grader = {name: files.digest(data) for name, data in self.grader.items()}
        self.digests = {"heldout": digest, "grader": files.digest_of(grader)}

    @classmethod
    def of(cls, task: TaskConfig, cases: bytes) -> "HeldOut":
        return cls(task, cases, files.digest(cases))

    @classmethod
    def locked(cls, task: TaskConfig) -> "HeldOut":
        """Raises unless rows and grader are as they were frozen. Sealed rows are opened only when they are needed."""
        if not task.lock_file.exists():
            raise InputError(f"The held-out set of {task.name} is not frozen. Run `holdgate freeze {task.name}`.")
        lock = _read_lock(task)
        try:
            return cls._pinned_by(task, lock)
        except HoldgateError:
            if "next" not in lock:
                raise
            found = cls._pinned_by(task, lock["next"])
            found.replacing = lock["heldout"]
            return found

    @classmethod
    def _pinned_by(cls, task: TaskConfig, pins: dict[str, Any]) -> "HeldOut":
        if pins.get("sealed"):
            if files.digest(files.read_bytes(sealed_name(task.cases_file))) != pins["sealed"]:
                raise _changed(sealed_name(task.cases_file), task)
            found = cls(task, None, pins["heldout"])
        else:
            found = cls.of(task, files.read_bytes(task.cases_file))
        for name, what in (("heldout", task.cases_file), ("grader", f"{task.project.grader} or the task's judge")):
            if pins[name] != found.digests[name]:
                raise _changed(what, task)
        found._pins = pins
        return found

    @cached_property
    def cases(self) -> bytes:
        cases = read_private(self.task.cases_file) if self._cases is None else self._cases
        # Anyone can seal other rows to the public key, so the lock pins what is inside.
        if files.digest(cases) != self.digests["heldout"]:
            raise _changed(self.task.cases_file, self.task)
        return cases

    @cached_property
    def rows(self) -> list[Row]:
        fields = self.task.fields
        return fields.rows(parse_json_lines(self.cases, self.task.cases_file, fields.names), secret=True)

    def refuse_overlap(self, visible: list[Row]) -> None:
        """A row that the optimizer can see is no longer held out."""
        heldout = {row.text for row in self.rows}
        if shared := [row for row in visible if row.text in heldout]:
            raise InputError(
                f"{shared[0].place}: this row is also in the held-out set ({len(shared)} such rows in all). "
                "Keep each on one side only."
            )

    def save(self, seal_to: str | None) -> None:
        """Write rows and lock. Meanwhile the lock names the old and the `next`, so a kill leaves one sound."""
        task, path = self.task, self.task.cases_file
        pins: dict[str, Any] = {"format": FORMAT, "rows": len(self.rows), **self.digests}
        data = sealing.seal(self.cases, seal_to) if seal_to else self.cases
        if seal_to:
            pins["sealed"] = files.digest(data)
        with suppress(HoldgateError):
            files.write(task.lock_file, files.json_bytes(HeldOut.locked(task)._pins | {"next": pins}))
        _put(path, data, is_sealed=bool(seal_to))
        files.write(task.lock_file, files.json_bytes(pins))


def _read_lock(task: TaskConfig) -> dict[str, Any]:
    try:
        lock: dict[str, Any] = json.loads(files.read_text(task.lock_file))
        is_whole = all(each.keys() >= {"format", "heldout", "grader"} for each in (lock, lock.get("next", lock)))
    except (ValueError, AttributeError, RecursionError):
        is_whole = False
    if not is_whole:
        raise IntegrityError(f"{task.lock_file} is damaged. Restore it from git.")
    if lock["format"] != FORMAT:
        raise IntegrityError(f"{task.lock_file} was written by a newer holdgate. Upgrade this one.")
    return lock


def _changed(what: object, task: TaskConfig) -> IntegrityError:
    return IntegrityError(
        f"{what} has changed since it was frozen. "
        f"Restore it or, if the change is meant, run `holdgate freeze {task.name}`."
    )


def read_grader(task: TaskConfig) -> dict[str, bytes]:
    """The grader package, and the task's judge if it has one."""
    folder, judge = task.project.grader, [task.cases_file.with_name(name) for name in (JUDGE_FILE, JUDGE_LABELS)]
    for path in (folder, *judge):
        if not path.exists():  # a link that leads nowhere would pass for no grader at all
            refuse_link(path)
    if folder.resolve().is_relative_to(task.folder.parent):  # where the optimizer could read it
        refuse_link(folder)
    if folder.is_file():  # as git checks a link out where it cannot make one
        raise InputError(f"{folder} is a file. Expected a folder, with the grader in its __init__.py.")
    package = {f"grader/{name}": data for name, data in read_code(folder, refuse_links=True).items()}
    return package | {path.name: files.read_bytes(path) for path in judge if path.exists()}
