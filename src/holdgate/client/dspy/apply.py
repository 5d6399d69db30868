"""Puts a version's texts into a DSPy program by name, whole or not at all. Apps, gate and compile all use this."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version as installed
from itertools import count
from pathlib import Path
from typing import Any, get_type_hints

import dspy
from dspy.clients.backend_selection import CLIENT_KEYS

from holdgate import files
from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values
from holdgate.artifact.program import MAX_CALLS_A_ROW, Program
from holdgate.artifact.version import Version
from holdgate.client.dspy.engines import engines_for
from holdgate.client.dspy.fields import typed, typed_demo, typed_inputs
from holdgate.errors import InputError


def fields_of(program: Any) -> dict[str, dict[str, list[str]]]:
    return {
        name: {"inputs": [*each.signature.input_fields], "outputs": [*each.signature.output_fields]}
        for name, each in program.named_predictors()
    }


class Typing:
    """Makes an adapter give each input its field's type first."""

    def __call__(self, lm: Any, lm_kwargs: Values, signature: Any, demos: list[Any], inputs: Values) -> Any:
        return super().__call__(lm, lm_kwargs, *_with_types(signature, demos, inputs))  # type: ignore[misc]

    async def acall(self, lm: Any, lm_kwargs: Values, signature: Any, demos: list[Any], inputs: Values) -> Any:
        return await super().acall(lm, lm_kwargs, *_with_types(signature, demos, inputs))  # type: ignore[misc]


def _with_types(signature: Any, demos: list[Any], inputs: Values) -> tuple[Any, list[Values], Values]:
    """Demos too, since DSPy's optimizers put in rows as they are."""
    return signature, [typed_demo(signature, dict(demo)) for demo in demos], typed_inputs(signature, inputs)


# Under DSPy's own names, by which its streaming tells them apart.
_ADAPTERS = {
    name: type(base.__name__, (Typing, base), {})
    for name, base in {"xml": dspy.XMLAdapter, "chat": dspy.ChatAdapter, "json": dspy.JSONAdapter}.items()
}


def adapter_named(name: str) -> Any:
    """With no fallback: by default DSPy answers a parse failure with a second, different request."""
    return _ADAPTERS[name]() if name == "json" else _ADAPTERS[name](use_json_adapter_fallback=False)


class _PlainChat(dspy.LM):  # type: ignore[misc]
    """DSPy shapes a request by what it believes a model can do, which gate and app must agree on."""

    supports_function_calling = supports_reasoning = supports_response_schema = False
    supported_params = supported_tool_result_media = frozenset[str]()

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        _admit(prompt)
        return super().__call__(prompt, **options)

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        _admit(prompt)
        return await super().acall(prompt, **options)


def _admit(request: Any) -> None:
    calls = dspy.settings.get("holdgate_calls")
    if calls and next(calls) > MAX_CALLS_A_ROW:
        raise InputError(f"The program made more than {MAX_CALLS_A_ROW} model calls for one row.")
    # DSPy finds media by a mark in the text, so a user's words could name a file for it to read.
    if any(getattr(part, "path", None) for message in getattr(request, "messages", ()) for part in message.parts):
        raise InputError("An input names a file by its path, which is never opened. Give it as a `data:` URI.")


def language_model(model: str, **options: Any) -> Any:
    """Chat completions with no cache. The version's parameters are added by the engine, past DSPy's respelling."""
    return _PlainChat(f"openai/{model}" if model.startswith("local/") else model, "chat", cache=False, **options)


def with_texts(program: Any, version: Dspy) -> Any:
    """A copy of the program with the version's instructions and demos."""
    found, wanted = fields_of(program), version.program.fields
    for name in sorted(found.keys() | wanted.keys()):
        here, there = ({side: sorted(names) for side, names in each.get(name, {}).items()} for each in (found, wanted))
        if here != there:
            raise InputError(
                f"The version does not fit this program, so none of it was applied: the predictor {name} has "
                f"{here or 'gone'} here, and {there or 'no text'} in the version."
            )
    tuned = program.deepcopy()
    for name, predictor in tuned.named_predictors():
        text = version.predictors[name]
        predictor.signature = predictor.signature.with_instructions(text.instructions)
        predictor.demos = [dspy.Example(**typed_demo(predictor.signature, demo)) for demo in text.demos]
        predictor.lm = None
    return tuned


def _arguments(method: Callable[..., Any], inputs: Values) -> Values:
    with suppress(NameError):  # a hint whose name is imported only for type checkers
        return typed(inputs, get_type_hints(method))
    return inputs


def call(program: Any, inputs: Values) -> Any:
    """Run a program on one row, also if it is async."""
    forward = inspect.getattr_static(program, "forward", None)  # DSPy warns of any other look at it
    with dspy.context(holdgate_calls=count(1)):
        if forward is None:
            return asyncio.run(_acall(program, inputs))
        result = program(**_arguments(forward, inputs))
        return asyncio.run(result) if inspect.iscoroutine(result) else result


async def _acall(program: Any, inputs: Values) -> Any:
    forward = inspect.getattr_static(program, "forward", None)
    with dspy.context(holdgate_calls=count(1)):
        if inspect.iscoroutinefunction(forward):
            return await program(**_arguments(forward, inputs))
        return await program.acall(**_arguments(program.aforward, inputs))


class Served(dspy.Module):  # type: ignore[misc]
    """A program that runs with one model and adapter, whatever the process has configured."""

    def __init__(self, program: Any, lm: Any, adapter: str) -> None:
        super().__init__()
        self.program, self._settings = program, {"lm": lm, "adapter": adapter_named(adapter)}

    def forward(self, **inputs: Any) -> Any:
        with dspy.context(**self._settings):
            return call(self.program, inputs)

    async def aforward(self, **inputs: Any) -> Any:
        with dspy.context(**self._settings):
            return await _acall(self.program, inputs)


def apply(version: Version, program: Any, *, strict: bool, **connection: Any) -> Served:
    if not isinstance(version, Dspy):
        raise InputError(f"The task {version.task} is a {version.noun}. Use `prompt.request(...)`.")
    tuned = with_texts(program, version)
    if strict:
        _check_origin(version.program, program)
    client = {name: value for name, value in connection.items() if name in CLIENT_KEYS and value is not None}
    options = {name: value for name, value in connection.items() if name not in CLIENT_KEYS}
    if isinstance(options.get("engine", "auto"), str):  # none of DSPy's own sends just what was graded
        options |= engines_for(version, client)
    else:
        options = version.params | connection
    return Served(tuned, language_model(version.model, **options), version.program.adapter)


def _check_origin(graded: Program, program: Any) -> None:
    if installed("dspy") != graded.dspy:
        raise InputError(
            f"This version was graded with dspy {graded.dspy}, and {installed('dspy')} may send other requests."
        )
    if not type(program).__module__.startswith("dspy."):
        path = Path(inspect.getfile(type(program)))
        if files.digest(files.read_text(path).encode()) not in {
            files.digest(text.encode()) for text in graded.files.values()
        }:
            raise InputError(f"{path} is not the code that this version was graded with ({graded.source[:12]}).")
