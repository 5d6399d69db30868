"""A task's verified log as the owner's commands see it, and the one way to extend it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar, cast

from holdgate import clock, files
from holdgate.artifact.version import Version
from holdgate.errors import ConflictError, InputError, IntegrityError
from holdgate.store.backends import Store
from holdgate.store.envelope import seal
from holdgate.store.events import KINDS, Attempt, Event, Merge, Naming, Promotion, Publication, Serving, event_of
from holdgate.store.folder import Folder
from holdgate.store.log import FORMAT, SERVING, TASK_NAME, Log, OtherHistoryError, entry_file, version_file
from holdgate.store.signer import Signer, trusted_signer
from holdgate.store.state import after, fold
from holdgate.store.trust import Trust

_WRITE_TRIES, _RECENT = 20, 20
Outcome = TypeVar("Outcome")
Kind = TypeVar("Kind", bound=Event)


def bookmark_of(store: Store, trust: Trust, folder: Path) -> Path:
    address = "" if isinstance(store, Folder) else str(store)  # a folder moves with its project
    return folder / f"last-entry-{files.digest_of([trust.project, address])[:12]}"


def _forked(task: str, what_git_did: str) -> IntegrityError:
    return IntegrityError(
        f"Two clones both wrote to the log of {task}, and git has {what_git_did}. "
        f"Run `holdgate merge {task}`, which keeps the attempts of both."
    )


class Recent:
    """The end of a log. `bookmarks` is a folder that remembers the last entry written from here, to notice a cut."""

    def __init__(self, store: Store, task: str, trust_file: Path, bookmarks: Path) -> None:
        self.store, self.task, self._trust_file, self._bookmarks = store, task, trust_file, bookmarks
        self.reload()

    def reload(self) -> None:
        self.store.refresh()
        self.log = Log(self.store, self.task, Trust.read(self._trust_file))
        try:
            self._read()
        except IntegrityError as error:
            raise self._explained(error) from None
        if self._bookmark.exists():
            position, _, digest = files.read_text(self._bookmark).partition(" ")
            if not ((position.isdecimal() and self.log.holds(int(position), digest)) or self.log.has_merged(digest)):
                raise IntegrityError(
                    f"The log of {self.task} no longer holds entry {position}, which was written from here. "
                    f"{self._if_forked}Restore {self.store}/{self.task} or, if that was meant, delete {self._bookmark}."
                )

    def last(self, shape: type[Kind], before: int | None = None) -> Kind | None:
        """The newest event of this kind or, with `before`, the newest before that position."""
        latest = self.entries[-1].latest if self.entries else {}
        if before:
            latest = next(self.log.newest_first(before - 1)).latest if before > 1 else {}
        position = max(latest.get(name, 0) for name, kind in KINDS.items() if issubclass(kind, shape))
        return cast(Kind, event_of(next(self.log.newest_first(position)))) if position else None

    def version(self, event: Naming) -> Version:
        return self.log.version(event.digest)

    def _read(self) -> None:
        self.entries = list(islice(self.log.newest_first(), _RECENT))[::-1]

    @property
    def _bookmark(self) -> Path:
        return bookmark_of(self.store, self.log.trust, self._bookmarks)

    @property
    def _if_forked(self) -> str:
        advice = f"If git has joined two clones that both wrote to it, run `holdgate merge {self.task}`. If not: "
        return advice if isinstance(self.store, Folder) else ""

    def _explained(self, error: IntegrityError) -> IntegrityError:
        """To restore one side of a fork, as a damaged log would be, would forget the other side's attempts."""
        from holdgate.store.branches import has_conflicts

        if isinstance(self.store, Folder) and has_conflicts(self.store.root / self.task):
            return _forked(self.task, "left its conflict markers in it")
        if isinstance(error, OtherHistoryError):
            return IntegrityError(f"{error.where} belongs to another history. {self._if_forked}{error.advice}")
        return error


class History(Recent):
    """The whole log, verified, and the state that follows from it."""

    def _read(self) -> None:
        self.entries = list(self.log.newest_first())[::-1]
        self.events = [event_of(entry) for entry in self.entries]
        self.state = fold(self.events)

    def all(self, shape: type[Kind]) -> list[Kind]:
        return [event for event in self.events if isinstance(event, shape)]

    @property
    def served(self) -> Serving:
        """Raises if nothing is. To ask, see `state.served`."""
        if self.state.served is None:
            raise InputError(f"Nothing is served for {self.task} yet. Run `holdgate baseline {self.task}`.")
        return self.state.served

    @property
    def merged(self) -> set[str]:
        """The digests of other branches' entries that this log has taken in."""
        return {digest for each in self.all(Merge) for digest in each.entries}

    def refuse_lost_branch(self) -> None:
        """Picking one side of git's conflict can leave a sound log, which lacks the other side's attempts."""
        from holdgate.store.branches import overwritten

        if isinstance(self.store, Folder) and self.entries:
            known = {entry.digest for entry in self.entries} | self.merged
            if overwritten(self.store.root / self.task, self.log.trust, self.entries[0].at) - known:
                raise _forked(self.task, "kept the entries of only one")

    def numbered(self, number: int) -> Publication:
        if not 1 <= number <= len(self.state.versions):
            raise InputError(f"{self.task} has no version {number}; it has {len(self.state.versions)} so far.")
        return self.state.versions[number - 1]

    def others(self) -> Iterator["History"]:
        """The store's other tasks, also those that policy no longer lists. One that is damaged stops only itself."""
        for task in self.store.names("") or ():
            if task != self.task and TASK_NAME.fullmatch(task):
                with suppress(IntegrityError):
                    yield History(self.store, task, self._trust_file, self._bookmarks.with_name(task))

    def signer_for(self, *kinds: type[Event]) -> Signer:
        """The user's key, if it may write such events. Asking first saves work that could not be recorded."""
        signer = trusted_signer(self._trust_file, *(role for kind in kinds for role in kind.roles))
        self.log = Log(self.store, self.task, Trust.read(self._trust_file))
        return signer

    def retrying(self, step: Callable[[], Outcome]) -> Outcome:
        """Others may write meanwhile, so a step that loses the race reads the log and decides again."""
        for _ in range(_WRITE_TRIES):
            try:
                return step()
            except ConflictError:
                self.reload()
        return step()

    def append(self, event: Kind, version: Version | None = None) -> Kind:
        """Write the next entry, after the version that it names. Raises ConflictError if the log has grown."""
        signer, position = self.signer_for(type(event)), len(self.entries) + 1
        if isinstance(event, Attempt | Promotion):
            self.refuse_lost_branch()
        if version:
            self.store.create(version_file(self.task, version.digest), version.data)
            self.log.version(version.digest)  # a file already under that name must be the same bytes
        record = {
            "format": FORMAT,
            "task": self.task,
            "position": position,
            "previous": self.entries[-1].digest if self.entries else "",
            "at": clock.stamp(),
            "nonce": os.urandom(8).hex(),
            **event.kind_as_stored(),
            "must_understand": event.must_understand,
            "serves": event.kind in SERVING,
            "latest": (self.entries[-1].latest if self.entries else {}) | {event.kind: position},
            "body": event.body,
        }
        sealed = seal(json.dumps(record, allow_nan=False).encode(), signer.key)
        name = entry_file(self.task, position)
        # The same bytes can only be this very write, retried after its answer was lost.
        if not self.store.create(name, sealed) and self.store.read(name) != sealed:
            raise ConflictError(f"Someone else wrote to the log of {self.task} first. Run the command again.")
        self.entries.append(next(self.log.newest_first(position)))
        self.events.append(written := event_of(self.entries[-1]))
        self.state = after(self.state, written)
        files.write(self._bookmark, f"{position} {self.entries[-1].digest}".encode())
        return cast(Kind, written)
