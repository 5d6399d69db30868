"""One look at the store for all of a client's tasks, since a git store asks its remote each time."""

import math
import time

from holdgate.store.backends import Source


class SharedLook:
    """A source that is refreshed once after each `expire`, however many ask. All of them get the same failure."""

    def __init__(self, origin: Source) -> None:
        self._origin = origin
        self._looked: float | None = None
        self._failure: Exception | None = None

    def __str__(self) -> str:
        return str(self._origin)

    @property
    def age(self) -> float:
        return math.inf if self._looked is None else time.monotonic() - self._looked

    def expire(self) -> None:
        self._looked = None

    def refresh(self) -> None:
        if self._looked is None:
            try:
                self._origin.refresh()
                self._failure = None
            except Exception as error:
                self._failure = error
            self._looked = time.monotonic()
        if self._failure:
            raise self._failure.with_traceback(None)

    def names(self, folder: str) -> list[str] | None:
        return self._origin.names(folder)

    def read(self, name: str) -> bytes | None:
        return self._origin.read(name)
