"""Keeps one task's last good version, and decides whether a newer one may take its place."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from holdgate import files
from holdgate.client.prompt import Prompt
from holdgate.client.snapshot import Snapshot
from holdgate.errors import HoldgateError, InputError, IntegrityError, NewerFormatError, UnavailableError
from holdgate.store.backends import Source
from holdgate.store.log import SERVING, Entry, Log, check_task_name, entry_file, require_roles
from holdgate.store.trust import Trust

CanReach = Callable[[Prompt], bool] | None  # whether the app can call a version at another provider or endpoint


@dataclass(frozen=True)
class Status:
    version: int
    age: float  # seconds since the store last confirmed that this is the version to serve
    error: HoldgateError | None  # why it has not since


@dataclass(frozen=True)
class Found:
    prompt: Prompt
    head: Entry  # the newest entry of the log that is believed
    passed_over: IntegrityError | None  # why a later entry was: it is too new, or its key is not listed


def find(source: Source, task: str, trust: Trust, pinned: int | None = None) -> Found:
    """The verified version to serve or, if it cannot be verified or rendered here, the last one served that can."""
    check_task_name(task)
    log, head, passed_over = Log(source, task, trust), None, list[IntegrityError]()
    for entry in log.newest_first(on_unlisted=passed_over.append):
        head = head or entry
        if entry.serves and pinned in (None, entry.body["version"]):
            try:
                return Found(_prompt_of(entry, log), head, next(iter(passed_over), None))
            except NewerFormatError as error:
                passed_over.append(error)
    if passed_over:
        raise passed_over[0]
    if pinned is not None and head:
        raise InputError(f"{task} has no version {pinned} in {source}.")
    raise InputError(f"Nothing is served for {task} in {source}. Check that address, or run `holdgate run {task}`.")


def _prompt_of(entry: Entry, log: Log) -> Prompt:
    if entry.kind not in SERVING:
        require_roles(entry.key, ["publish"], entry.where)
        raise NewerFormatError(entry.where)
    body = entry.body
    (content := log.version(body["digest"])).prepare()
    return Prompt(body["version"], body["digest"], content, body["endpoint"])


def _is_last(entry: Entry, log: Log) -> bool:
    return log.source.read(entry_file(log.task, entry.position + 1)) is None


class Follower:
    """Raises when made only if neither the store nor the last good copy has a version to give."""

    prompt: Prompt

    def __init__(
        self, store: Source, task: str, pinned: int | None, trust: Trust, *, cache: bool, can_reach: CanReach = None
    ) -> None:
        self._task, self._pinned, self._trust, self._can_reach = task, pinned, trust, can_reach
        self._head: Entry | None = None
        self._fields: object = None
        self._confirmed, self._copy = 0.0, None
        self._passed_over: IntegrityError | None = None
        self.error: HoldgateError | None = None
        with suppress(Exception):  # a missing or damaged copy, or no home folder, is simply no copy
            if cache:
                name = files.digest_of([trust.project, str(store), task, pinned])
                self._copy = files.cache_folder() / "served" / f"{name[:32]}.json"
                found = find(Snapshot.load(self._copy.read_bytes()), task, trust, pinned)
                self.prompt, self._head = found.prompt, found.head
                self._confirmed = self._copy.stat().st_mtime
        self.check(store, trust)
        if self.error and not self._head:
            raise self.error
        self._fields = self.prompt.content.interface

    @property
    def status(self) -> Status:
        return Status(self.prompt.version, max(0.0, time.time() - self._confirmed), self.error)

    def check(self, store: Source, trust: Trust) -> None:
        try:
            store.refresh()
            self._advance(store, trust)
            if self._passed_over:
                raise self._passed_over.with_traceback(None)
        except HoldgateError as error:
            is_news = self._head and type(error) is not type(self.error)
            if (error is self._passed_over or isinstance(error, NewerFormatError)) and is_news:
                import logging  # only now, as it would slow every start

                logging.getLogger("holdgate").warning("Still serving version %s. %s", self.prompt.version, error)
            self.error = error
        except Exception as error:  # whatever it is, the app must go on serving
            self.error = UnavailableError(f"The store {store} could not be read: {type(error).__name__}: {error}")
        else:
            self.error, self._confirmed = None, time.time()
            with suppress(OSError):
                if self._copy:
                    os.utime(self._copy)

    def _advance(self, store: Source, trust: Trust) -> None:
        log, was_merged = Log(store, self._task, trust), False
        if (head := self._head) and not log.holds(head.position, head.digest):
            if not (was_merged := log.has_merged(head.digest)):
                raise IntegrityError(f"The log of {self._task} in {store} has gone backwards or is missing.")
        elif head and self._fields and trust == self._trust and _is_last(head, log):
            return  # two small reads settle the usual case, with no listing
        snapshot = Snapshot(store)
        found = find(snapshot, self._task, trust, self._pinned)
        prompt, head = found.prompt, found.head
        if self._head and head.position < self._head.position and not was_merged:
            raise IntegrityError(f"The log of {self._task} in {store} has a gap.")
        if was_merged and self._pinned and prompt.digest != self.prompt.digest:
            raise InputError(
                f"After a merge, version {self._pinned} of {self._task} is another prompt than this app pinned."
            )
        if self._fields and prompt.content.interface != self._fields:
            raise InputError(
                f"Version {prompt.version} of {self._task} has other fields, code or `api` than this app started with. "
                "Deploy an app that is ready for it."
            )
        has_moved = self._fields and prompt.endpoint != self.prompt.endpoint
        if has_moved and not (self._can_reach and self._can_reach(prompt)):
            raise InputError(
                f"Version {prompt.version} of {self._task} runs on {prompt.model}, at another provider or endpoint "
                "than this app started with. Give the app that address and its key, and restart it."
            )
        if self._copy and (self._head is None or head.digest != self._head.digest):
            with suppress(OSError):  # serving goes on with a read-only home
                files.write(self._copy, snapshot.data, mode=0o600)
        self.prompt, self._head, self._trust, self._passed_over = prompt, head, trust, found.passed_over


def read_once(store: Source, trust_file: Path, task: str) -> Prompt:
    """What an app that started now, with no earlier copy, would serve."""
    return Follower(store, task, None, Trust.read(trust_file), cache=False).prompt
