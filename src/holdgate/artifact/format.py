"""The keys of stored format 1, and the rule by which it grows.

Its own keys are always written. A field added later needs a default, and is written only when it differs from that,
so every version that does not use it keeps its bytes, and earlier clients can still read it.
"""

from collections.abc import Collection
from dataclasses import MISSING, Field, fields
from typing import Any

Document = dict[str, Any]

FORMAT = 1
VERSION_KEYS = (
    *("task", "model", "inputs", "outputs", "template", "instructions", "demos", "invariants", "params"),
    *("constraint", "input_types", "written", "predictors", "program"),
)
UNUSED: Document = {"instructions": "", "demos": [], "predictors": {}, "program": None}  # in a kind that has none
OUTPUT_KEYS = ("type", "values", "optional")
TEXT_KEYS = ("instructions", "demos")
PROGRAM_KEYS = ("entry", "source", "adapter", "dspy", "fields", "files")


def stored(record: Any, keys: Collection[str]) -> Document:
    """A dataclass's fields: those among `keys`, and any other that is not at its default."""
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if each.name in keys or value != _default(each)}


def _default(field: Field[Any]) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()
