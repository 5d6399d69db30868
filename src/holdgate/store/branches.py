"""The branches of a log in a folder store, which forks when two clones write to it and git then joins them.

Git can keep only one file for each position, so the others are found in its conflict markers and its history.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from holdgate import files
from holdgate.errors import IntegrityError, UnavailableError
from holdgate.store.envelope import unseal
from holdgate.store.git import git
from holdgate.store.trust import Trust

KEPT = "merged"  # the folder, beside a task's log, of the entries that a merge took out of it
_CONFLICT = re.compile(rb"(?ms)^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*\n")
_BEING_JOINED = ("HEAD", "MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD")
_EVERY_COMMIT = ("log", "--format=", "--full-history", "-m", "--ignore-missing")

Branch = dict[str, bytes]  # entries by digest, oldest first


def has_conflicts(folder: Path) -> bool:
    """`folder`, here and below, is a task's own in the store."""
    return any(_CONFLICT.search(files.read_bytes(path)) for path in folder.glob("log/*.json"))


def overwritten(folder: Path, trust: Trust, since: str) -> set[str]:
    """The digests of entries that git has replaced by others, as it does when someone picks a side of a conflict.

    `since` is when the log began, which spares a walk through all of a large repository's history.
    """
    selection = (f"--since={since[:10]}T00:00:00+14:00", "--diff-filter=M", *_BEING_JOINED)
    found = _from_git(folder, *selection) + _from_git(
        folder, "--diff-filter=M", "HEAD", "MERGE_HEAD", command=("diff",)
    )
    return {files.digest(data) for data in found if _previous_of(data, trust) is not None}


def last_overwritten_at(folder: Path) -> datetime | None:
    stamp = _git(folder, "log", "-1", "-m", "-s", "--full-history", "--format=%cI", "--diff-filter=M", "--", "log")
    return datetime.fromisoformat(stamp.split()[0].decode()) if stamp else None


def branches_in(folder: Path, trust: Trust, written_here: str | None) -> list[Branch]:
    """Each line from the first entry to one that no other follows. `written_here` must be in one, if git has it."""
    on_disk = [files.read_bytes(path) for name in ("log", KEPT) for path in sorted(folder.glob(f"{name}/*.json"))]
    begun_anew = _git(folder, "log", "-1", "--format=^%H", "--diff-filter=D", "--", "log/000001.json").decode().split()
    found = [side for data in on_disk + _from_git(folder, *_BEING_JOINED, *begun_anew) for side in _sides(data)]
    entries = {files.digest(data): data for data in found}
    ends = set(entries)
    if written_here and written_here not in entries:  # a rebase has dropped its commit
        entries |= {files.digest(data): data for data in _from_git(folder, "--reflog")}
        ends.add(written_here)
    previous = {digest: _previous_of(data, trust) for digest, data in entries.items()}
    ends -= {previous.get(digest) or "" for digest in ends}
    lines = [_line_to(end, previous) for end in sorted(ends)]
    placed = {digest for line in lines for digest in line}
    for path in folder.glob("log/*.json"):
        for side in _sides(files.read_bytes(path)):
            unseal(side, trust, f"The log entry {path}")
            if files.digest(side) not in placed:
                raise IntegrityError(f"An entry before {path} is lost. Restore the log from git.")
    return [{digest: entries[digest] for digest in line} for line in lines if line]


def _line_to(end: str, previous: dict[str, str | None]) -> list[str]:
    line, digest = [], end
    while digest:
        line.append(digest)
        if (before := previous.get(digest)) is None:
            return []
        digest = before
    return line[::-1]


def _previous_of(data: bytes, trust: Trust) -> str | None:
    """None for what no listed key signed."""
    try:
        return str(json.loads(unseal(data, trust, "An entry")[0])["previous"])
    except IntegrityError:
        return None


def _sides(data: bytes) -> set[bytes]:
    return {_CONFLICT.sub(side, data) for side in (rb"\1", rb"\2")}


def _from_git(folder: Path, *selection: str, command: tuple[str, ...] = _EVERY_COMMIT) -> list[bytes]:
    """Each changed entry, as it was before and after."""
    listing = _git(folder, *command, *selection, "--raw", "--no-abbrev", "--no-renames", "--", "log")
    blobs = {blob for pair in re.findall(rb"(?m)^:\d+ \d+ (\w+) (\w+) ", listing) for blob in pair if blob.strip(b"0")}
    names = b"".join(blob + b"\n" for blob in blobs)
    return list(_split(git(folder, "cat-file", "--batch=%(objectsize)", data=names))) if names else []


def _git(folder: Path, *words: str) -> bytes:
    with suppress(UnavailableError):  # no git, no commit yet, or no merge under way
        if folder.is_dir() and any((each / ".git").exists() for each in folder.parents):
            return git(folder, *words)
    return b""


def _split(batch: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(batch):
        start = batch.index(b"\n", at) + 1
        end = start + int(batch[at:start])
        yield batch[start:end]
        at = end + 1
