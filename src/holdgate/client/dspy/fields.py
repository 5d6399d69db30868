"""Gives JSON data the types that a program declares, so that a row is sent as an app's own objects would be.

Nothing here opens a path or a URL.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args, get_origin

import dspy
from dspy.adapters.utils import parse_value

from holdgate.artifact.outputs import Values
from holdgate.errors import InputError

# As text, one of these would reach the model as something else altogether.
_NEVER_TEXT = (dspy.Image, dspy.Audio, dspy.File, dspy.History)
_RENDERED = "<<CUSTOM-TYPE-START-IDENTIFIER>>"  # how DSPy writes media into a text, and reads them back


def typed(values: Values, annotations: Mapping[str, Any]) -> Values:
    return {
        name: _typed(name, annotations[name], value) if name in annotations else value for name, value in values.items()
    }


def typed_inputs(signature: Any, inputs: Values) -> Values:
    """Other values read the same with or without their type, so only objects and JSON text are converted."""
    wanted = {
        name: field.annotation
        for name, field in signature.input_fields.items()
        if _has_model(field.annotation)
        or (isinstance(inputs.get(name), str) and _holds(field.annotation, (list, dict)))
    }
    converted = typed(inputs, wanted)
    for name, value in converted.items():
        is_made_here = isinstance(value, dspy.History) and value is not inputs[name]
        if is_made_here and not all(turn.keys() & signature.fields.keys() for turn in value.messages):
            raise InputError(f"Each turn of the input {name} must have fields among {list(signature.fields)}.")
    return converted


def typed_demo(signature: Any, demo: Values) -> Values:
    annotations = {name: field.annotation for name, field in signature.input_fields.items()}
    with suppress(InputError):  # a labelled row may hold what the program itself makes an image of
        return typed(demo, {name: each for name, each in annotations.items() if _holds(each, (dspy.Type,))})
    return demo


def _typed(name: str, annotation: Any, value: Any) -> Any:
    if value is None or annotation is str or not _is_row_data(value):
        return value
    readings = [value]
    if isinstance(value, str):
        with suppress(ValueError):  # a spreadsheet holds a list or an object as JSON text
            readings.append(json.loads(value))
    for reading in readings:
        with suppress(ValueError, TypeError, RuntimeError):
            # In a list, since DSPy would try to repair a bare text as if a model had written it.
            return parse_value([_spelled_out(annotation, reading)], list[annotation])[0]
    if _holds(annotation, _NEVER_TEXT):
        raise InputError(
            f"The input {name} is declared as {annotation}, and {value!r:.60} cannot be read as that. Give an image, "
            "a sound or a file as a `data:` URI, since no path is opened, and a history as a list of turns."
        )
    return value  # DSPy takes a type as a hint, and an app could pass this too


def _is_row_data(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_row_data, value.values() if isinstance(value, dict) else value))
    return _RENDERED not in value if isinstance(value, str) else isinstance(value, int | float | None)


def _spelled_out(annotation: Any, value: Any) -> Any:
    """Pydantic reads an image or a history only as an object, and a row holds just the URI or the turns."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if _is_a(annotation, (dspy.Image,)) and isinstance(value, str):
        return {"url": value}
    if _is_a(annotation, (dspy.History,)) and isinstance(value, list):
        return {"messages": value}
    if (inner := _model_fields(annotation)) and isinstance(value, dict):
        return {name: _spelled_out(inner.get(name), each) for name, each in value.items()}
    if origin in (list, tuple) and arguments:
        return [_spelled_out(arguments[0], each) for each in value] if isinstance(value, list) else value
    if origin is dict and arguments:
        return {k: _spelled_out(arguments[1], each) for k, each in value.items()} if isinstance(value, dict) else value
    if arguments and str not in arguments:  # a union, such as `Image | None`
        return next((found for each in arguments if (found := _spelled_out(each, value)) != value), value)
    return value


def _is_a(annotation: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, kinds)


def _model_fields(annotation: Any) -> dict[str, Any]:
    """Empty for anything but a pydantic model, which all of DSPy's own types are."""
    return {name: field.annotation for name, field in getattr(annotation, "model_fields", {}).items()}


def _has_model(annotation: Any) -> bool:
    return bool(_model_fields(annotation)) or any(map(_has_model, get_args(annotation)))


def _holds(annotation: Any, kinds: tuple[type, ...], within: tuple[Any, ...] = ()) -> bool:
    if _is_a(get_origin(annotation) or annotation, kinds):
        return True
    parts = [] if annotation in within else [*get_args(annotation), *_model_fields(annotation).values()]
    return any(_holds(each, kinds, (*within, annotation)) for each in parts)
