"""Files of the held-out set, each of which is either plain or sealed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from holdgate import files
from holdgate.data.images import FILE_NAME, Folder, Image, checked
from holdgate.heldout import sealing


def sealed_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.age")


def read_private(path: Path) -> bytes:
    """A file of held-out rows, or its sealed form."""
    if not path.exists() and sealed_name(path).exists():
        return sealing.unseal(files.read_bytes(sealed_name(path)), sealed_name(path))
    return files.read_bytes(path)


def write_private(path: Path, data: bytes, seal_to: str | None) -> None:
    put(path, sealing.seal(data, seal_to) if seal_to else data, is_sealed=bool(seal_to))


def put(path: Path, data: bytes, *, is_sealed: bool) -> None:
    if is_sealed:
        files.write(sealed_name(path), data)
        path.unlink(missing_ok=True)
    elif not path.exists() or files.read_bytes(path) != data:
        files.write(path, data)


@dataclass(frozen=True)
class PrivateImages:
    """The shelf of a task's held-out pictures, retired ones included. The rows pin them, as each name is a digest."""

    folder: Path

    def __call__(self, file_name: str) -> bytes:
        path = self.folder / file_name
        if path.exists() or not sealed_name(path).exists():
            return Folder(self.folder)(file_name)
        return checked(read_private(path), path)

    def store(self, images: Iterable[Image], seal_to: str | None, *, has_new_key: bool) -> None:
        """Sealing is random, so a picture that is sealed to this key already is left alone, and git keeps one copy."""
        given = {image.file_name: image.read for image in images if image.read}
        present = {path.name.removesuffix(".age") for path in self.folder.glob("*")}
        for name in given.keys() | {each for each in present if has_new_key and re.fullmatch(FILE_NAME, each)}:
            path = self.folder / name
            if not seal_to or has_new_key or path.exists() or name not in present:
                write_private(path, given[name]() if name in given else self(name), seal_to)
