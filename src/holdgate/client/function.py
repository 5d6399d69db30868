"""Gives an app's function the prompts of a version."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.function import Function
from holdgate.errors import InputError


def bind(version: Function, function: Any, *, strict: bool, **connection: Any) -> Callable[..., Any]:
    if connection:
        raise InputError(f"A function makes its own client, so `apply` takes no `{min(connection)}` for it.")
    if not callable(function):
        raise InputError(f"Expected the function {version.entry}, found a {type(function).__name__}.")
    if strict:
        _check_origin(version, function)

    # Each call gets its own dict, as each row did at the gate.
    def call(*args: Any, **inputs: Any) -> Any:
        return function(dict(version.prompts), *args, **inputs)

    async def call_async(*args: Any, **inputs: Any) -> Any:
        return await call(*args, **inputs)

    return call_async if inspect.iscoroutinefunction(function) else call


def _check_origin(version: Function, function: Any) -> None:
    file, _, name = version.entry.rpartition(":")
    path = _file_defining(name, function)
    if path is None:
        raise InputError(f"This version was graded with {version.entry}, and this is another function. {_ADVICE}")
    folder = path.parents[file.count("/")]
    for each, graded in version.files.items():
        here = path if each == file else _module_file(each, folder)
        if here and _changed(here, graded):
            raise InputError(
                f"{here} is not the code that this version was graded with ({version.source[:12]}). {_ADVICE}"
            )


_ADVICE = "Copy the new code over the task's own copy under compile/, and publish that, or pass `strict=False`."


def _file_defining(name: str, function: Any) -> Path | None:
    inner = inspect.unwrap(function)
    scope = getattr(inner, "__globals__", {})
    if scope.get(name) is function:
        return Path(inner.__code__.co_filename).absolute()
    # A decorator may have hidden it, or a factory made it.
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return next((Path(each["__file__"]) for each in scopes if each.get(name) is function and "__file__" in each), None)


def _module_file(name: str, folder: Path) -> Path | None:
    """The app's copy of a graded module, if it has one. Recordings and notes play no part in an app."""
    if not name.endswith(".py"):
        return None
    if (folder / name).is_file():
        return folder / name
    loaded = sys.modules.get(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    return Path(file) if (file := getattr(loaded, "__file__", None)) else None


def _changed(path: Path, graded: str) -> bool:
    return files.digest(files.read_text(path).encode()) != files.digest(graded.encode())
