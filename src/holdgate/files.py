"""Reading, whole-or-nothing writing, digests, and the user's own folders."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from holdgate.errors import InputError

MAX_BYTES = 2**30


def digest(data: bytes) -> str:
    """SHA-256 of a text file's bytes, the same after git has converted its line ends."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def digest_of(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True).encode())


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: it holds {size:,} bytes or more, and the limit is {MAX_BYTES:,}. Use a sample of it."
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def decode(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: not UTF-8 text. Save the file as UTF-8: in Excel, "CSV UTF-8".'
        ) from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden neighbour of `path` to fill and then move or link into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, data: bytes, *, mode: int = 0o666, replace: bool = True) -> None:
    """Write all of `data` or nothing. Without `replace`, raise FileExistsError if `path` exists."""
    with staged(path) as draft:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other process or thread that is reading and rewriting the folder's files."""
    import fcntl  # Windows has none, and apps there import this module

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdgate"


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "holdgate"
