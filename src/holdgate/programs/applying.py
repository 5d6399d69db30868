"""Puts a version's texts into a DSPy program by name, whole or not at all. Apps, gate and compile all use this."""

import inspect
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import dspy

from holdgate import files
from holdgate.artifact.program import Program
from holdgate.artifact.version import Version
from holdgate.errors import InputError


def fields_of(program: Any) -> dict[str, dict[str, list[str]]]:
    return {
        name: {"inputs": [*each.signature.input_fields], "outputs": [*each.signature.output_fields]}
        for name, each in program.named_predictors()
    }


def adapter_named(name: str) -> Any:
    """With no fallback: by default DSPy answers a parse failure with a second, different request."""
    if name == "json":
        return dspy.JSONAdapter()
    return {"xml": dspy.XMLAdapter, "chat": dspy.ChatAdapter}[name](use_json_adapter_fallback=False)


class _PlainChat(dspy.LM):  # type: ignore[misc]
    """DSPy shapes a request by what it believes a model can do, which gate and app must agree on."""

    supports_function_calling = supports_reasoning = supports_response_schema = False
    supported_params = supported_tool_result_media = frozenset[str]()


def language_model(model: str, params: dict[str, Any], **connection: Any) -> Any:
    """Chat completions with no cache. The embedded model is an OpenAI-compatible endpoint like any other."""
    name = f"openai/{model}" if model.startswith("local/") else model
    lm = _PlainChat(name, model_type="chat", cache=False, **connection)
    # Not through the constructor, which turns down limits that reasoning models accept and the gate has used.
    lm.kwargs = params | {name: value for name, value in lm.kwargs.items() if value is not None}
    return lm


def with_texts(program: Any, version: Version) -> Any:
    """A copy of the program with the version's instructions and demos."""
    assert version.program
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
        predictor.demos = [dspy.Example(**demo) for demo in text.demos]
        predictor.lm = None
    return tuned


class Served(dspy.Module):  # type: ignore[misc]
    """A program that runs with one model and adapter, whatever the process has configured."""

    def __init__(self, program: Any, lm: Any, adapter: str) -> None:
        super().__init__()
        self.program, self._settings = program, {"lm": lm, "adapter": adapter_named(adapter)}

    def forward(self, **inputs: Any) -> Any:
        with dspy.context(**self._settings):
            return self.program(**inputs)

    async def aforward(self, **inputs: Any) -> Any:
        with dspy.context(**self._settings):
            return await self.program.acall(**inputs)


def apply(version: Version, program: Any, *, strict: bool, **connection: Any) -> Served:
    if version.program is None:
        raise InputError(f"The task {version.task} is a plain prompt. Use `prompt.request(...)`.")
    tuned = with_texts(program, version)
    if strict:
        _check_origin(version.program, program)
    return Served(tuned, language_model(version.model, version.params, **connection), version.program.adapter)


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
