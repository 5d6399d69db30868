"""Replies by endpoint and request, so that no call is paid for twice."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from holdgate.errors import UnavailableError
from holdgate.models.reply import Reply

Request = dict[str, Any]
Calls = dict[bytes, Request]


def keyed(endpoint: str, requests: Sequence[Request], samples: Sequence[int]) -> list[tuple[bytes, Request]]:
    """Each numbered sample of each request, with the key of its reply."""
    digests = (hashlib.sha256(json.dumps([endpoint, request]).encode()).digest() for request in requests)
    return [
        (digest + sample.to_bytes(2), request)
        for digest, request in zip(digests, requests, strict=True)
        for sample in samples
    ]


class ReplyCache:
    """Gives back only replies younger than `max_age` seconds. With no `path`, nothing reaches the disk."""

    def __init__(self, path: Path | None, max_age: float) -> None:
        self._path, self._opened = path, time.time()
        self._oldest = self._opened - max_age
        with self._explained():
            self._database = sqlite3.connect(path or ":memory:", timeout=30, isolation_level=None)
            # Each reply is committed as it arrives; with a write-ahead log that needs no wait for the disk.
            self._database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;"
                "CREATE TABLE IF NOT EXISTS replies_2 (key BLOB PRIMARY KEY, at REAL, reply TEXT);"
                "DROP TABLE IF EXISTS replies_1"  # it may hold bursts, and replies to live traffic
            )

    def get(self, key: bytes) -> tuple[Reply, bool] | None:
        """The reply, and whether it is from an earlier run."""
        with self._explained():
            query = "SELECT reply, at FROM replies_2 WHERE key = ? AND at > ?"
            found = self._database.execute(query, (key, self._oldest)).fetchone()
        return (Reply(**json.loads(found[0])), found[1] < self._opened) if found else None

    def put(self, key: bytes, reply: Reply) -> None:
        with self._explained():
            values = (key, time.time(), json.dumps(vars(reply)))
            self._database.execute("INSERT OR REPLACE INTO replies_2 VALUES (?, ?, ?)", values)

    def forget(self, keys: Iterable[bytes]) -> None:
        with self._explained():
            self._database.executemany("DELETE FROM replies_2 WHERE key = ?", [(key,) for key in keys])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise UnavailableError(f"The reply cache {self._path} failed: {error}. It is safe to delete.") from None
