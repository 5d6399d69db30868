"""The branches of a log in a folder store, which forks when two clones write to it and git then joins them.

Git can keep only one file for each position, so the others are found in its conflict markers and its history.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from holdgate import files
from holdgate.errors import IntegrityError, UnavailableError
from holdgate.store.envelope import UnlistedKeyError, unseal
from holdgate.store.git import git
from holdgate.store.trust import Trust

KEPT = "merged"  # the folder, beside a task's log, of the entries that a merge took out of it
_CONFLICT = re.compile(rb"(?ms)^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*\n")
_BEING_JOINED = ("HEAD", "MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD")

Branch = dict[str, bytes]  # entries by digest, oldest first


def has_conflicts(folder: Path) -> bool:
    """`folder`, here and below, is a task's own in the store."""
    return any(_CONFLICT.search(files.read_bytes(path)) for path in folder.glob("log/*.json"))


def overwritten(folder: Path, trust: Trust) -> set[str]:
    """The digests of entries that git has replaced by others, as it does when someone picks a side of a conflict."""
    return {
        files.digest(data)
        for data in _from_git(folder, "--diff-filter=M", *_BEING_JOINED) + _replaced_by_this_merge(folder)
        if _previous_of(data, trust, "") is not None
    }


def branches_in(folder: Path, trust: Trust, written_here: str | None) -> list[Branch]:
    """Each line from the first entry to one that no other follows. `written_here` must be in one, if git has it."""
    on_disk = [files.read_bytes(path) for name in ("log", KEPT) for path in sorted(folder.glob(f"{name}/*.json"))]
    found = [side for data in on_disk + _from_git(folder, *_BEING_JOINED) for side in _sides(data)]
    entries = {files.digest(data): data for data in found}
    ends = set(entries)
    if written_here and written_here not in entries:  # a rebase has dropped its commit
        entries |= {files.digest(data): data for data in _from_git(folder, "--reflog")}
        ends.add(written_here)
    where = f"An entry on one branch of {folder}"
    previous = {digest: _previous_of(data, trust, where) for digest, data in entries.items()}
    ends -= {previous.get(digest) or "" for digest in ends}
    lines = [_line_to(end, previous) for end in sorted(ends)]
    placed = {digest for line in lines for digest in line}
    for path in folder.glob("log/*.json"):
        if not {files.digest(side) for side in _sides(files.read_bytes(path))} <= placed:
            raise IntegrityError(f"{path} is damaged, or an entry before it is lost. Restore the log from git.")
    return [{digest: entries[digest] for digest in line} for line in lines if line]


def _line_to(end: str, previous: dict[str, str | None]) -> list[str]:
    line, digest = [], end
    while digest:
        line.append(digest)
        if (before := previous.get(digest)) is None:
            return []
        digest = before
    return line[::-1]


def _previous_of(data: bytes, trust: Trust, where: str) -> str | None:
    """None for what nobody signed. A key that is not listed is an error, or its attempts would be lost."""
    try:
        return str(json.loads(unseal(data, trust, where or "An entry in git's history")[0])["previous"])
    except UnlistedKeyError:
        raise
    except IntegrityError:
        return None


def _sides(data: bytes) -> set[bytes]:
    return {_CONFLICT.sub(side, data) for side in (rb"\1", rb"\2")}


def _from_git(folder: Path, *selection: str) -> list[bytes]:
    """Entries before and after each commit, since the log was last deleted and begun anew."""
    with suppress(UnavailableError):  # no git, no repository, or no commit
        if _is_in_git(folder):
            deleted = git(folder, "log", "-1", "--format=^%H", "--diff-filter=D", "--", "log/000001.json").decode()
            options = ("--format=", "--full-history", "-m", "--ignore-missing", *selection, *deleted.split())
            return _contents(folder, _changed(folder, "log", *options))
    return []


def _replaced_by_this_merge(folder: Path) -> list[bytes]:
    with suppress(UnavailableError):  # no merge is under way
        if _is_in_git(folder):
            return _contents(folder, _changed(folder, "diff", "--diff-filter=M", "HEAD", "MERGE_HEAD"))
    return []


def _is_in_git(folder: Path) -> bool:
    return folder.is_dir() and any((each / ".git").exists() for each in folder.parents)


def _changed(folder: Path, *command: str) -> set[bytes]:
    listing = git(folder, *command, "--raw", "--no-abbrev", "--no-renames", "--", "log")
    pairs = re.findall(rb"(?m)^:\d+ \d+ (\w+) (\w+) ", listing)
    return {blob for pair in pairs for blob in pair if blob.strip(b"0")}


def _contents(folder: Path, blobs: Iterable[bytes]) -> list[bytes]:
    names = b"".join(blob + b"\n" for blob in blobs)
    return list(_split(git(folder, "cat-file", "--batch=%(objectsize)", data=names))) if names else []


def _split(batch: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(batch):
        start = batch.index(b"\n", at) + 1
        end = start + int(batch[at:start])
        yield batch[start:end]
        at = end + 1
