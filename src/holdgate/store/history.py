"""A task's whole verified log as the pipeline sees it, and the one way to extend it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from holdgate import clock, files
from holdgate.artifact.version import Version
from holdgate.errors import ConflictError, InputError, IntegrityError
from holdgate.store.backends import Store
from holdgate.store.envelope import seal
from holdgate.store.folder import Folder
from holdgate.store.log import FORMAT, SERVING, TASK_NAME, Entry, Log, entry_file, version_file
from holdgate.store.signer import Signer, trusted_signer
from holdgate.store.trust import Trust

_WRITE_TRIES, _RECENT = 20, 20
Result = TypeVar("Result")


class Recent:
    """The end of a log. `bookmarks` is a folder that remembers the last entry written from here, to notice a cut."""

    def __init__(self, store: Store, task: str, trust_file: Path, bookmarks: Path) -> None:
        self.store, self.task, self._trust_file, self._bookmarks = store, task, trust_file, bookmarks
        self.reload()

    def reload(self) -> None:
        self.store.refresh()
        self.log = Log(self.store, self.task, Trust.read(self._trust_file))
        self._read()
        if self._bookmark.exists():
            position, _, digest = files.read_text(self._bookmark).partition(" ")
            if not (position.isdecimal() and self.log.holds(int(position), digest)):
                raise IntegrityError(
                    f"The log of {self.task} no longer holds entry {position}, which was written from here. "
                    f"Restore {self.store}/{self.task} or, if that was meant, delete {self._bookmark}."
                )

    def _read(self) -> None:
        self.entries = list(islice(self.log.newest_first(), _RECENT))[::-1]

    @property
    def _bookmark(self) -> Path:
        store = "" if isinstance(self.store, Folder) else str(self.store)  # a folder moves with its project
        return self._bookmarks / f"last-entry-{files.digest_of([self.log.trust.project, store])[:12]}"

    def last(self, *kinds: str) -> Entry | None:
        if found := next((entry for entry in reversed(self.entries) if entry.kind in kinds), None):
            return found
        position = max((self.entries[-1].latest.get(kind, 0) for kind in kinds), default=0) if self.entries else 0
        return next(self.log.newest_first(position), None)

    @property
    def served(self) -> Entry | None:
        return self.last(*SERVING)


class History(Recent):
    """The whole log, verified."""

    def _read(self) -> None:
        self.entries = list(self.log.newest_first())[::-1]

    def last(self, *kinds: str) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    def others(self) -> Iterator["History"]:
        """The store's other tasks, also those that policy no longer lists. One that is damaged stops only itself."""
        for task in self.store.names("") or ():
            if task != self.task and TASK_NAME.fullmatch(task):
                with suppress(IntegrityError):
                    yield History(self.store, task, self._trust_file, self._bookmarks.with_name(task))

    def newest(self, kind: str, unless_after: tuple[str, ...]) -> Entry | None:
        """The newest entry of a kind, unless one of those, or a change of what is served, has come since."""
        entry = self.last(kind, *unless_after, *SERVING)
        return entry if entry and entry.kind == kind else None

    @property
    def shadow(self) -> Entry | None:
        return self.newest("shadow", unless_after=("shadow-ended", "decline"))

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def require_served(self) -> Entry:
        if self.served is None:
            raise InputError(f"Nothing is served for {self.task} yet. Run `holdgate baseline {self.task}`.")
        return self.served

    @property
    def published(self) -> list[Entry]:
        """The entries that made versions 1, 2, and so on."""
        return [entry for entry in self.entries if entry.serves and entry.kind != "rollback"]

    def numbered(self, number: int) -> Entry:
        if not 1 <= number <= len(self.published):
            raise InputError(f"{self.task} has no version {number}; it has {len(self.published)} so far.")
        return self.published[number - 1]

    def version(self, entry: Entry) -> Version:
        return self.log.version(entry.body["digest"])

    def signer(self, *roles: str) -> Signer:
        signer = trusted_signer(self._trust_file, *roles)
        self.log = Log(self.store, self.task, Trust.read(self._trust_file))
        return signer

    def put(self, version: Version) -> None:
        self.store.create(version_file(self.task, version.digest), version.data)
        self.log.version(version.digest)  # a file already under that name must be the same bytes

    def retrying(self, step: Callable[[], Result]) -> Result:
        """Others may write meanwhile, so a step that loses the race reads the log and decides again."""
        for _ in range(_WRITE_TRIES):
            try:
                return step()
            except ConflictError:
                self.reload()
        return step()

    def append(self, kind: str, body: dict[str, Any], signer: Signer) -> Entry:
        """Write the next entry. Raises ConflictError if the log has grown since it was read."""
        position = len(self.entries) + 1
        record = {
            "format": FORMAT,
            "task": self.task,
            "position": position,
            "previous": self.entries[-1].digest if self.entries else "",
            "at": clock.stamp(),
            "nonce": os.urandom(8).hex(),
            "kind": kind,
            "latest": (self.entries[-1].latest if self.entries else {}) | {kind: position},
            "body": body,
        }
        sealed = seal(json.dumps(record, allow_nan=False).encode(), signer.key)
        name = entry_file(self.task, position)
        # The same bytes can only be this very write, retried after its answer was lost.
        if not self.store.create(name, sealed) and self.store.read(name) != sealed:
            raise ConflictError(f"Someone else wrote to the log of {self.task} first. Run the command again.")
        entry = next(self.log.newest_first(position))
        self.entries.append(entry)
        files.write(self._bookmark, f"{position} {entry.digest}".encode())
        return entry
