"""A row's pictures. A row holds only a picture's name, which is its digest, until the moment that it is sent.

So whatever shows, scores, compares or quotes a row never meets the picture itself.
"""

import base64
import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.inputs import BASE64_STARTS, IMAGES, InputType
from holdgate.artifact.outputs import is_blank, json_in
from holdgate.data.table import Record, Table
from holdgate.errors import InputError, IntegrityError

FOLDER = "images"
MAX_BYTES = 10 * 2**20
FILE_NAME = r"[0-9a-f]{64}\.(?:png|jpeg|gif|webp)"
_STORED = "image:"  # before a file's name, in a row
_LEFT_OUT = "(a picture)"
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
_DATA_URL = r"data:image/[\w.+-]{1,20};base64,"
_BASE64 = rf"(?:{'|'.join(BASE64_STARTS)})[\w+/=]{{16,}}"

Read = Callable[[], bytes]
Shelf = Callable[[str], bytes]  # gives a stored picture, by its file's name


@dataclass(frozen=True)
class Image:
    name: str  # what a row holds: a URL, or `image:` and a file's name
    read: Read | None = None  # None for a URL, which only the provider opens
    column: str = ""  # the input that holds it
    is_bare: bool = False  # whether the request has the start of a data URL, and takes only the base64

    def put_in(self, value: object) -> Any:
        """In the place of its name."""
        sent = self.url.partition(",")[2] if self.is_bare else self.url
        return _swapped(value, lambda text: sent if text == self.name else text)

    @property
    def file_name(self) -> str:
        return self.name.removeprefix(_STORED)

    @property
    def url(self) -> str:
        if self.read is None:
            return self.name
        return f"data:image/{self.name.rpartition('.')[2]};base64,{base64.b64encode(self.read()).decode()}"


@dataclass(frozen=True)
class Folder:
    """A shelf of pictures that are not sealed."""

    path: Path

    def __call__(self, file_name: str) -> bytes:
        path = self.path / file_name
        if self.path.is_symlink() or path.is_symlink():  # it could lead to a held-out picture
            raise InputError(f"{path} is behind a symbolic link. Put a copy there in its place.")
        try:
            return checked(_read_file(path), path)
        except ValueError as error:
            raise InputError(f"{path}: {error}. Restore it from git.") from None

    def store(self, images: Iterable[Image]) -> None:
        for name, read in {image.file_name: image.read for image in images}.items():
            if read and not (self.path / name).exists():
                files.write(self.path / name, read())


def is_stored(path: str) -> bool:
    """Whether a task's file is a row's picture, and so no part of its prompt or code."""
    return bool(re.search(f"(?:^|/){FOLDER}/{FILE_NAME}$", path))


def checked(data: bytes, path: Path) -> bytes:
    if hashlib.sha256(data).hexdigest() != path.stem:
        raise IntegrityError(f"{path} has changed since it was stored. Restore it from git.")
    return data


def is_picture(value: object) -> bool:
    """Whether it is a picture itself or the name of a stored one, as against a URL or any other text."""
    if isinstance(value, str) and value.endswith(_LEFT_OUT):
        return True
    return isinstance(value, str) and bool(
        re.fullmatch(rf"(?:{_DATA_URL}|{_BASE64})[\w+/=\r\n]*|{_STORED}{FILE_NAME}", value)
    )


def with_each_image(kind: InputType | None, cell: Any, change: Callable[[object], str]) -> Any:
    """The cell, with `change` made to the image that it is, or to each image among its messages or their parts."""
    if kind in (None, "documents") or is_blank(cell):
        return cell
    if kind in IMAGES:
        named = change(cell)
        if kind == "image-base64" and not named.startswith(_STORED):
            raise ValueError("the request takes the picture itself, in base64, so give a file in place of this URL")
        return named
    if isinstance(cell, str) and "image_url" in cell:  # a spreadsheet holds a list as JSON text
        cell = json_in(cell) or cell
    return _in_parts(cell, change)


def _in_parts(value: Any, change: Callable[[object], str]) -> Any:
    match value:
        case list() | tuple():
            return [_in_parts(each, change) for each in value]
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {**value, "image_url": {**image, "url": change(url)}}
        case {"type": "image_url", "image_url": url}:
            return {**value, "image_url": change(url)}
        case {"content": list(parts)}:
            return {**value, "content": _in_parts(parts, change)}
    return value


def image_in(cell: object, shelf: Shelf | None) -> Image:
    """Raises ValueError for anything but a URL, a data URL or the name of a picture on the shelf."""
    text = cell.strip() if isinstance(cell, str) else ""
    if re.match(r"(?i)https?://\S", text):
        return Image(text)
    if re.fullmatch(rf"{_BASE64}[\w+/=\s]*", text):
        text = f"data:;base64,{text}"
    if text.startswith("data:"):
        return Image(_name_of(_decoded(text)), partial(_decoded, text))
    if shelf and re.fullmatch(_STORED + FILE_NAME, text):
        return Image(text, partial(shelf, text.removeprefix(_STORED)))
    raise ValueError("expected an image's http(s) URL or data URL; only `add` and `rotate` read a file by its path")


def _swapped(value: Any, change: Callable[[str], str]) -> Any:
    """With `change` made to every text in it, however deep."""
    if isinstance(value, dict):
        return {name: _swapped(each, change) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_swapped(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def without_pictures(value: Any) -> Any:
    """For what was made from a row as it was sent, such as a program's calls."""
    return _swapped(value, partial(re.sub, _BASE64, _LEFT_OUT))


class Brought:
    """A shelf of the pictures that a person's tables name. It is the only place where a cell is taken for a path."""

    def __init__(self) -> None:
        self._sources: dict[str, Read] = {}
        self._by_path: dict[Path, str] = {}

    def __call__(self, file_name: str) -> bytes:
        if file_name not in self._sources:
            raise InputError(f"No picture named {file_name} was given.")
        return checked(self._sources[file_name](), Path(file_name))

    def take_from(self, table: Table, records: Iterable[Record], input_types: Mapping[str, InputType]) -> None:
        """Put each picture's name in its cell."""
        folder = Path(table).absolute().parent.resolve() if isinstance(table, str | os.PathLike) else None
        for record in records:
            for column in input_types.keys() & record.cells.keys():
                try:
                    cell = with_each_image(input_types[column], record.cells[column], partial(self._take, folder))
                except ValueError as error:
                    raise InputError(f"{record.place}: {column}: {error}.") from None
                record.cells[column] = cell

    def _take(self, folder: Path | None, cell: object) -> str:
        if not isinstance(cell, str):
            raise ValueError(f"expected one image's path or URL, found {str(cell)[:80]}")
        if re.match(r"(?i)\s*(https?://|data:)", cell) or re.match(_BASE64, cell):
            image = image_in(cell, None)
        elif (path := _path_under(folder, cell.strip())) in self._by_path:
            return self._by_path[path]
        else:
            try:
                image = Image(_name_of(_read_file(path)), partial(_read_again, path))
            except ValueError as error:
                raise ValueError(f"{cell[:200]}: {error}") from None
            self._by_path[path] = image.name
        if image.read:
            self._sources[image.file_name] = image.read
        return image.name


def _path_under(folder: Path | None, written: str) -> Path:
    if folder is None:
        raise ValueError("rows in memory have no folder to read a path under, so give a URL or a data URL")
    try:
        path = folder / written
        if "\\" in written and not os.path.lexists(path):  # as Windows writes it
            path = folder / written.replace("\\", "/")
        path = path.resolve()
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a character that no name may have
        raise ValueError(f"{written[:80]!r} is no path or URL") from None
    if not path.is_relative_to(folder) or re.match(r"[A-Za-z]:[\\/]|\w+://", written):
        raise ValueError(
            f"{written[:200]} is outside the data file's folder, {folder}. "
            "Copy the picture under that folder, and write its path from there"
        )
    return path


def _read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
            raise ValueError("expected a picture's file, found a folder or device")
        _check_size(status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None


def _read_again(path: Path) -> bytes:
    try:
        return _read_file(path)
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"the picture has {size:,} bytes, and the limit is {MAX_BYTES:,}. Scale it down")


def _decoded(url: str) -> bytes:
    header, _, encoded = url.partition(",")
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        data = b""
    if not data or not header.endswith(";base64"):
        raise ValueError("expected a data URL such as data:image/png;base64,..., and this one is broken")
    _check_size(len(data))
    return data


def _name_of(data: bytes) -> str:
    """The kind of picture is read from its first bytes, as a file's name or a data URL may be wrong about it."""
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return f"{_STORED}{hashlib.sha256(data).hexdigest()}.{kind}"
    raise ValueError("expected a PNG, JPEG, GIF or WebP picture, found something else")
