"""Reads a task's log, and makes every decision about what in it to believe.

An entry is believed only if:
- a listed key signed it and, if it sets the served version, has the role for that (`events` checks the other roles);
- it names this task and the position where it was found;
- the entry after it names its digest;
- its key is not revoked, or it belongs to the history recorded at revocation.

A version is believed only if its bytes have the digest that a believed entry names.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from holdgate import files
from holdgate.artifact.codec import load_version
from holdgate.artifact.version import Version
from holdgate.errors import InputError, IntegrityError, NewerFormatError
from holdgate.store.backends import Source
from holdgate.store.envelope import UnlistedKeyError, unseal
from holdgate.store.trust import Trust, TrustedKey

FORMAT = 1
# The kinds that set the served version, and the roles that each needs. It is all that a client knows of kinds.
SERVING = {
    "baseline": ("publish",),
    "promote": ("publish",),
    "override": ("publish", "approve"),
    "rollback": ("publish",),
}
MERGE = "merge"
TASK_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}")
_ENTRY_FILE = re.compile(r"[0-9]+\.json")


class OtherHistoryError(IntegrityError):
    advice = "Restore the log from git."

    def __init__(self, where: str) -> None:
        super().__init__(f"{where} belongs to another history. {self.advice}")
        self.where = where


def check_task_name(task: str) -> None:
    if not TASK_NAME.fullmatch(task):
        raise InputError(f"{task!r} is not a task name.")


def require_roles(key: TrustedKey, roles: Iterable[str], where: str) -> None:
    for role in roles:
        if role not in key.roles:
            raise IntegrityError(f"{where} is signed by {key.name!r}, whose key lacks the {role} role.")


def entry_file(task: str, position: int) -> str:
    return f"{task}/log/{position:06}.json"


def version_file(task: str, digest: str) -> str:
    return f"{task}/versions/{digest}.json"


@dataclass(frozen=True)
class Entry:
    """As it was signed. `events` gives it a type."""

    where: str
    position: int
    kind: str
    at: str
    key: TrustedKey
    digest: str
    body: dict[str, Any]
    latest: dict[str, int]  # the position of the newest entry of each kind, up to this one
    must_understand: bool
    serves: bool  # whether it sets the served version. An entry says so itself, for releases that lack its kind


@dataclass(frozen=True)
class Log:
    source: Source
    task: str
    trust: Trust

    def length(self) -> int:
        names = self.source.names(f"{self.task}/log")
        if names is not None:
            # By length and then by text is by number, and far quicker than parsing each.
            for name in sorted(sorted(names), key=len)[::-1]:
                if _ENTRY_FILE.fullmatch(name):
                    return int(name[:-5])
            return 0
        low, high = 0, 1  # a store that cannot list is probed, in doubling and then halving steps
        while self.source.read(entry_file(self.task, high)) is not None:
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.source.read(entry_file(self.task, middle)) is None else (middle, high)
        return low

    def newest_first(
        self, start: int | None = None, *, on_unlisted: Callable[[IntegrityError], object] | None = None
    ) -> Iterator[Entry]:
        """Verified lazily, so that a reader pays only for the entries that it needs.

        From a `start` in the middle, the links back from the newest entry are unchecked: that is for display only.
        With `on_unlisted`, an entry whose key is not listed is passed over, though it must still link the others.
        """
        later_digests: set[str] = set()
        expected: object = None
        for position in range(self.length() if start is None else start, 0, -1):
            name = entry_file(self.task, position)
            where = f"The log entry {self.source}/{name}"
            data = self.source.read(name)
            if data is None:
                raise IntegrityError(f"{where} is missing. Restore it from git.")
            digest = files.digest(data)
            try:
                payload, key = unseal(data, self.trust, where)
            except UnlistedKeyError as error:
                if on_unlisted is None or expected not in (None, digest) or (position > 1 and not error.previous):
                    raise
                on_unlisted(error)
                later_digests.add(digest)
                expected = error.previous
                continue
            record = json.loads(payload)
            if record["format"] != FORMAT:
                raise NewerFormatError(where)
            is_in_place = (record["task"], record["position"]) == (self.task, position)
            if not is_in_place or expected not in (None, digest):
                raise OtherHistoryError(where)
            require_roles(key, SERVING.get(record["kind"], ()), where)
            later_digests.add(digest)
            if key.revoked is not None and start is None and key.revoked.get(self.task) not in later_digests:
                raise IntegrityError(f"{where} is signed by {key.name!r}, whose key was revoked before it.")
            expected = record["previous"]
            kind = record.get("subkind", record["kind"])
            at, body, latest = record["at"], record["body"], record["latest"]
            serves = kind in SERVING or record.get("serves", False)
            yield Entry(
                where, position, kind, at, key, digest, body, latest, record.get("must_understand", False), serves
            )

    def holds(self, position: int, digest: str) -> bool:
        """Whether an entry seen earlier is still there. A hash chain cannot show a cut-off tail."""
        data = self.source.read(entry_file(self.task, position))
        return data is not None and files.digest(data) == digest

    def has_merged(self, digest: str) -> bool:
        """Whether an entry that is no longer there was on a branch that a publisher has merged into this one."""
        merges = (each for each in self.newest_first(on_unlisted=lambda _: None) if each.kind == MERGE)
        return any("publish" in each.key.roles and digest in each.body["entries"] for each in merges)

    def version(self, digest: str) -> Version:
        name = version_file(self.task, digest)
        where = f"{self.source}/{name}"
        data = self.source.read(name)
        if data is None or files.digest(data) != digest:
            fault = "is missing" if data is None else "was changed after it was published"
            raise IntegrityError(f"The version {where} {fault}. Restore it from git.")
        try:
            version = load_version(data, where)
        except InputError:  # these very bytes were published, so the release that did so could read them
            raise NewerFormatError(f"The version {where}") from None
        if version.task != self.task:
            raise IntegrityError(f"The version {where} belongs to the task {version.task}.")
        return version
