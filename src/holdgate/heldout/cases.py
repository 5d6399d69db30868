"""A task's held-out rows and grader, and the lock that pins both."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from holdgate import files
from holdgate.data.images import FOLDER, Shelf
from holdgate.data.rows import Row
from holdgate.data.table import parse_json_lines
from holdgate.errors import HoldgateError, InputError, IntegrityError
from holdgate.heldout import sealing
from holdgate.heldout.private import PrivateImages, put, read_private, sealed_name
from holdgate.project.layout import JUDGE_FILE, JUDGE_LABELS, TaskConfig, read_code, refuse_link

FORMAT = 1
NO_ROWS = files.digest(b"")


class HeldOut:
    """Read once, so that the bytes that were checked are the bytes that get used."""

    def __init__(self, task: TaskConfig, cases: bytes | None, digest: str, brought: Shelf | None = None) -> None:
        self.task, self._cases, self.grader = task, cases, read_grader(task)
        self._images, self._brought = PrivateImages(task.cases_file.with_name(FOLDER)), brought
        self._pins: dict[str, Any] = {}
        self.replacing: str | None = None  # the digest of the set before, if saving this one was interrupted
        grader = {name: files.digest(data) for name, data in self.grader.items()}
        self.digests = {"heldout": digest, "grader": files.digest_of(grader)}

    @classmethod
    def of(cls, task: TaskConfig, cases: bytes, brought: Shelf | None = None) -> "HeldOut":
        """`brought` has the rows' pictures, if they are not stored yet."""
        return cls(task, cases, files.digest(cases), brought)

    @classmethod
    def locked(cls, task: TaskConfig) -> "HeldOut":
        """Raises unless rows and grader are as they were frozen. Sealed rows are opened only when they are needed."""
        if not task.lock_file.exists():
            task.require_rows()
            if not cls.exists(task):
                raise InputError(
                    f"{task.name} has no held-out rows. Run `holdgate add {task.name} --data FILE`, or gate it with "
                    "--traffic."
                )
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
    def if_any(cls, task: TaskConfig) -> "HeldOut":
        """As `locked`, or an empty set for a task that has none, and so can be gated only on traffic."""
        return cls.locked(task) if cls.exists(task) else cls.of(task, b"")

    @staticmethod
    def exists(task: TaskConfig) -> bool:
        return any(path.exists() for path in (task.lock_file, task.cases_file, sealed_name(task.cases_file)))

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
        if self.digests["heldout"] == NO_ROWS and not self.task.cases_file.exists():
            return []
        fields = replace(self.task.fields, shelf=self._brought or self._images)
        return fields.rows(parse_json_lines(self.cases, self.task.cases_file, fields.names), secret=True)

    @property
    def size(self) -> int:
        """How many rows it has, which the lock tells without opening them."""
        return int(self._pins.get("rows", 0))

    def check_images(self) -> None:
        """Each is checked again as it is sent, but by then a gate has spent its attempt."""
        if "images" in self._pins or not self._pins:
            for read in {image.name: image.read for row in self.rows for image in row.images}.values():
                if read:
                    read()

    @property
    def is_sealed(self) -> bool:
        return "sealed" in self._pins

    def refuse_overlap(self, visible: list[Row]) -> None:
        """A row that the optimizer can see is no longer held out."""
        heldout, images = {row.text for row in self.rows}, {name for row in self.rows for name in row.image_names}
        if shared := [row for row in visible if row.text in heldout or not images.isdisjoint(row.image_names)]:
            what = "this row" if shared[0].text in heldout else "this row's picture"
            raise InputError(
                f"{shared[0].place}: {what} is also in the held-out set ({len(shared)} such rows in all). "
                "Keep each on one side only."
            )

    def save(self, seal_to: str | None) -> None:
        """Write rows and lock. Meanwhile the lock names the old and the `next`, so a kill leaves one sound."""
        task, path = self.task, self.task.cases_file
        pins: dict[str, Any] = {"format": FORMAT, "rows": len(self.rows), **self.digests}
        data = sealing.seal(self.cases, seal_to) if seal_to else self.cases
        if seal_to:
            pins["sealed"] = files.digest(data)
        images = [image for row in self.rows for image in row.images if image.read]
        if images or self._images.folder.exists():
            pins["images"] = {"sealed_to": seal_to}
            self._images.store(images, seal_to, has_new_key=_last_images(task) != pins["images"])
        with suppress(HoldgateError):
            files.write(task.lock_file, files.json_bytes(HeldOut.locked(task)._pins | {"next": pins}))
        put(path, data, is_sealed=bool(seal_to))
        files.write(task.lock_file, files.json_bytes(pins))


def _last_images(task: TaskConfig) -> object:
    with suppress(HoldgateError):
        return _read_lock(task).get("images")
    return None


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
