"""A program's files: those that `add` takes from an app, and those that a version takes from a task's folder."""

import ast
from collections.abc import Iterator
from pathlib import Path

from holdgate import files
from holdgate.artifact.program import MAX_SOURCE_BYTES
from holdgate.errors import InputError
from holdgate.project.layout import NOT_SOURCE, read_code


def source_in(folder: Path) -> dict[str, str]:
    """All in a task's folder that is not data, prompt or metric."""
    return _as_source({name: data for name, data in read_code(folder).items() if name not in NOT_SOURCE}, folder)


def source_from(file: Path) -> dict[str, str]:
    """A file, the modules under its folder that it imports, and the recordings that they name."""
    folder, found, waiting = file.parent, dict[str, bytes](), [file]
    while waiting:
        path = waiting.pop()
        if (name := path.relative_to(folder).as_posix()) not in found:
            if name in NOT_SOURCE:
                raise InputError(f"{path}: in a task's folder that name has another meaning. Rename the file.")
            found[name] = files.read_bytes(path)
            if path.suffix == ".py":
                waiting += [each for each in _needed_by(path, found[name], folder) if _lies_in(folder, each)]
    return _as_source(found, folder)


def _as_source(code: dict[str, bytes], folder: Path) -> dict[str, str]:
    if sum(map(len, code.values())) > MAX_SOURCE_BYTES:
        raise InputError(f"{folder}: a program's files go into each version, and may total {MAX_SOURCE_BYTES:,} bytes.")
    return {name: files.decode(data, folder / name).replace("\r\n", "\n") for name, data in code.items()}


def _lies_in(folder: Path, path: Path) -> bool:
    return path.is_file() and path.is_relative_to(folder) and path.resolve().is_relative_to(folder.resolve())


def _needed_by(path: Path, data: bytes, folder: Path) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(data)))
    except (SyntaxError, ValueError, RecursionError):  # loading it will say where
        return
    for node in nodes:
        match node:
            case ast.Import(names):
                for each in names:
                    yield from _module_files(folder, each.name)
            case ast.ImportFrom(module, names, level) if level <= len(path.parents):
                for each in names:
                    yield from _module_files(
                        path.parents[level - 1] if level else folder, f"{module or ''}.{each.name}"
                    )
            case ast.Call(ast.Name("recorded") | ast.Attribute(attr="recorded"), [ast.Constant(str(name)), *_]):
                if Path(name).name == name:
                    yield path.parent / name


def _module_files(folder: Path, dotted: str) -> Iterator[Path]:
    for part in filter(None, dotted.split(".")):
        folder /= part
        yield from (folder.with_name(f"{part}.py"), folder / "__init__.py")
