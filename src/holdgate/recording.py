"""Tools that call the outside world in an app, and replay recorded answers in the sandbox."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar, cast

Tool = TypeVar("Tool", bound=Callable[..., Any])


def recorded(file: str, *, ignore: Collection[str] = ()) -> Callable[[Tool], Tool]:
    """`file` lies beside the tool's source. Running with HOLDGATE_RECORD=1 adds each real call to it.

    `ignore` names the parameters that do not decide the answer, such as an agent's context.
    """

    def decorate(tool: Tool) -> Tool:
        recording = _Recording(tool, file, [ignore] if isinstance(ignore, str) else ignore)

        def call(*args: Any, **kwargs: Any) -> Any:
            if os.environ.get("HOLDGATE_SANDBOX"):
                return recording.replay(args, kwargs)
            return recording.keep(args, kwargs, tool(*args, **kwargs))

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            if os.environ.get("HOLDGATE_SANDBOX"):
                return recording.replay(args, kwargs)
            return recording.keep(args, kwargs, await tool(*args, **kwargs))

        return cast(Tool, functools.wraps(tool)(call_async if inspect.iscoroutinefunction(tool) else call))

    return decorate


class _Recording:
    def __init__(self, tool: Callable[..., Any], file: str, ignore: Collection[str]) -> None:
        self._name, self._signature, self._ignore = tool.__name__, inspect.signature(tool), ignore
        self._path = Path(inspect.getfile(tool)).with_name(file)

    def replay(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key = _key(self._name, self._arguments(args, kwargs))
        if key not in self._results:
            raise LookupError(f"{self._path.name} has no recorded answer for these arguments")
        return json.loads(self._results[key])  # a copy, so that no row can change another's

    def keep(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
        if os.environ.get("HOLDGATE_RECORD"):
            line = json.dumps({"tool": self._name, "arguments": self._arguments(args, kwargs), "result": result})
            with self._path.open("a", encoding="utf-8") as recording:
                recording.write(line + "\n")
        return result

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return {name: value for name, value in bound.arguments.items() if name not in self._ignore}

    @functools.cached_property
    def _results(self) -> dict[str, str]:
        calls = map(json.loads, filter(str.strip, self._path.read_text("utf-8-sig").split("\n")))
        return {_key(call["tool"], call["arguments"]): json.dumps(call["result"]) for call in calls}


def _key(tool: str, arguments: dict[str, Any]) -> str:
    return json.dumps([tool, arguments], sort_keys=True)
