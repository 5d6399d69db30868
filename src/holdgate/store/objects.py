"""A store in S3, Google Cloud Storage or Azure, through obstore. Credentials come from each one's usual variables."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from obstore import exceptions, store

from holdgate.errors import UnavailableError

# Never freed: a forked child that closed one would break its parent's connections.
_opened: list[tuple[int, object]] = []


def is_forked() -> bool:
    return bool(_opened) and _opened[0][0] != os.getpid()


class ObjectStore:
    def __init__(self, address: str) -> None:
        self._address = address.rstrip("/")
        retries: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=15)}
        with self._explained():
            self._store = store.from_url(self._address, retry_config=retries)
        _opened.append((os.getpid(), self._store))

    def __str__(self) -> str:
        return self._address

    def refresh(self) -> None:
        pass

    def names(self, folder: str) -> list[str]:
        with self._explained():
            listing = self._store.list_with_delimiter(folder or None)
        paths = [*listing["common_prefixes"], *(each["path"] for each in listing["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def read(self, name: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(self._store.get(name).bytes())
            except FileNotFoundError:
                return None

    def create(self, name: str, data: bytes) -> bool:
        with self._explained():
            try:
                self._store.put(name, data, mode="create")
            except exceptions.AlreadyExistsError:
                return False
        return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            causes = [*re.findall(r"<Code>(\w+)<", str(error))[:1], str(error).partition("\n")[0][:300]]
            raise UnavailableError(f"The store {self} failed: {': '.join(causes)}") from None
