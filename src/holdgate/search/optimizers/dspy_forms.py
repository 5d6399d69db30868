"""A version in the form that DSPy's optimizers take: a module, and the adapter that renders it as it is served."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy

from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import PLAIN, Text, Texts, Version
from holdgate.client.dspy import apply as applying
from holdgate.errors import ParseError
from holdgate.execute.dspy import load as loading
from holdgate.execute.dspy import run as running


def dspy_form(base: Version, code: Path, send: running.Send) -> "ProgramForm | PlainForm":
    return ProgramForm(base, code) if isinstance(base, Dspy) else PlainForm(base, send)


def renamed(values: Values, alias: Mapping[str, str]) -> Values:
    return {alias[name]: value for name, value in values.items()}


class ProgramForm:
    def __init__(self, base: Dspy, code: Path) -> None:
        self._base, self._program = base, loading.load(base.program.entry, code)
        self.alias = {name: name for name in [*base.inputs, *base.outputs]}
        self.adapter = applying.adapter_named(base.program.adapter)

    def module(self) -> Any:
        return applying.with_texts(self._program, self._base)

    def texts_of(self, module: Any) -> Texts:
        return loading.texts_of(module)


class PlainForm:
    def __init__(self, base: Version, send: running.Send) -> None:
        self._base, self._send = base, send
        # DSPy's field names must be identifiers, and a plain task's need not be.
        self.alias = {
            name: name if name.isidentifier() else f"field_{number}"
            for number, name in enumerate([*base.inputs, *base.outputs])
        }
        self.adapter = _PlainAdapter(self)

    def module(self) -> Any:
        text = self._base.texts[PLAIN]
        sides = (", ".join(self.alias[name] for name in side) for side in (self._base.inputs, self._base.outputs))
        predictor = dspy.Predict(dspy.Signature(" -> ".join(sides), text.instructions))
        predictor.demos = [dspy.Example(**renamed(demo, self.alias)) for demo in text.demos]
        return predictor

    def texts_of(self, module: Any) -> Texts:
        return self._texts(module.signature, module.demos)

    def is_task(self, signature: Any) -> bool:
        return list(signature.fields) == list(self.alias.values())

    def answer(self, signature: Any, demos: list[Any], inputs: Values, temperature: float | None) -> Values:
        """The outputs, by the serving renderer and parser. An unusable reply gives None for each."""
        version = self._base.with_texts(self._texts(signature, demos))
        request: Values = {"messages": version.messages({name: inputs[self.alias[name]] for name in version.inputs})}
        if temperature is not None:
            request["temperature"] = temperature
        try:
            text, _ = self._send(request)
            return renamed(version.parse(text), self.alias)
        except ParseError:
            return renamed(dict.fromkeys(version.outputs), self.alias)

    def _texts(self, signature: Any, demos: list[Any]) -> Texts:
        """Leaves out the demos that a version could not hold, such as those made of unusable replies."""
        kept = []
        for demo in demos:
            with suppress(KeyError, ValueError):
                inputs = {name: demo[self.alias[name]] for name in self._base.inputs}
                outputs = {name: output.read(demo[self.alias[name]]) for name, output in self._base.outputs.items()}
                kept.append(inputs | outputs)
        return {PLAIN: Text(signature.instructions, kept)}


class _PlainAdapter(dspy.ChatAdapter):  # type: ignore[misc]
    """Renders the task as it is served. The optimizer's own prompts keep DSPy's format."""

    def __init__(self, form: PlainForm) -> None:
        super().__init__(use_json_adapter_fallback=False)
        self._form = form

    def __deepcopy__(self, memo: object) -> "_PlainAdapter":
        return self

    def __call__(self, lm: Any, lm_kwargs: Values, signature: Any, demos: list[Any], inputs: Values) -> Any:
        if not self._form.is_task(signature):
            return super().__call__(lm, lm_kwargs, signature, demos, inputs)
        return [self._form.answer(signature, demos, inputs, lm.kwargs.get("temperature"))]
