"""Gives an app the served version of a task. It never writes to the store."""

import os
import threading
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path

from holdgate.client.follower import CanReach, Follower, Status
from holdgate.client.prompt import Prompt
from holdgate.client.shared import SharedLook
from holdgate.errors import HoldgateError
from holdgate.store.backends import open_store
from holdgate.store.trust import Trust

_AT_THE_SAME_TIME = 1.0  # seconds

_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Client:
    """Verifies what it reads against `public_key`, and keeps the last good version through any fault.

    Only a task's first `get` reads the store. After that a background thread looks for promotions and rollbacks
    every `refresh_seconds`. With `cache`, the last good version is also kept in the user's cache folder, for a
    restart while the store is broken.
    """

    _can_reach: CanReach = None  # for `holdgate serve`, which takes each version's address and key from policy

    def __init__(
        self,
        store: str | os.PathLike[str],
        public_key: str | os.PathLike[str],
        *,
        refresh_seconds: float = 2.0,
        cache: bool = True,
    ) -> None:
        self._address, self._base, self._trust_file = store, Path.cwd(), Path(public_key).absolute()
        self._trust = Trust.read(self._trust_file)
        self._refresh_seconds, self._cache = refresh_seconds, cache
        self._followers: dict[str | tuple[str, int], Follower] = {}
        self._start_afresh()
        _clients.add(self)

    def get(self, task: str, version: int | None = None) -> Prompt:
        """The served version or, with `version`, always that one."""
        follower = self._followers.get(task if version is None else (task, version))
        if follower is None or not self._is_watching:
            follower = self._follow(task, version)
        return follower.prompt

    def status(self, task: str, version: int | None = None) -> Status:
        self.get(task, version)
        return self._followers[task if version is None else (task, version)].status

    def refresh(self) -> None:
        """Look at the store now, without waiting for the background thread."""
        with self._reading:
            try:
                self._trust = Trust.read(self._trust_file)
            except HoldgateError as error:
                for follower in self._followers.values():
                    follower.error = error
                return
            self._store.expire()
            for follower in self._followers.values():
                follower.check(self._store, self._trust)

    def close(self) -> None:
        """Stop following. Dropping the client does the same."""
        self._stop.set()

    def _start_afresh(self) -> None:
        """Also after a fork, which copies locks in any state and no thread."""
        self._store = SharedLook(open_store(self._address, self._base))
        self._reading, self._starting, self._stop = threading.Lock(), threading.Lock(), threading.Event()
        self._is_watching = False

    def _follow(self, task: str, version: int | None) -> Follower:
        key = task if version is None else (task, version)
        is_inherited = key in self._followers
        if not is_inherited:
            with self._reading:
                if key not in self._followers:
                    with suppress(HoldgateError):  # the task may be signed by a key listed since
                        self._trust = Trust.read(self._trust_file)
                    self._followers[key] = self._new_follower(task, version)
        with self._starting:
            if not self._is_watching:
                self._is_watching = True
                arguments = weakref.ref(self), self._stop, self._refresh_seconds, is_inherited
                threading.Thread(target=_watch, args=arguments, name="holdgate-client", daemon=True).start()
        return self._followers[key]

    def _new_follower(self, task: str, version: int | None) -> Follower:
        """An app that starts with many tasks looks at the store once, unless a task is not to be found that way."""
        follow = partial(
            Follower, self._store, task, version, self._trust, cache=self._cache, can_reach=self._can_reach
        )
        if self._store.age < _AT_THE_SAME_TIME:
            with suppress(HoldgateError):
                return follow()
        self._store.expire()
        return follow()


def _watch(reference: "weakref.ref[Client]", stop: threading.Event, every: float, at_once: bool) -> None:
    while (at_once or not stop.wait(every)) and (client := reference()):
        client.refresh()
        client, at_once = None, False


def _after_fork() -> None:
    for client in _clients:
        client._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
