"""Loads a project's DSPy program and reads its texts. This runs project code, so only in the sandbox."""

import json
import logging
from pathlib import Path
from typing import Any

import dspy
from dspy.adapters.utils import serialize_for_json

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Text
from holdgate.errors import ScorerError
from holdgate.execute.inside import imported
from holdgate.scorers.calling import blaming


def load(entry: str, code: Path) -> Any:
    """`entry` is file.py:name, where the name is a module, or a class or function that makes one."""
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    logging.disable(logging.ERROR)
    with blaming(f"Loading the program {entry}"):
        found = imported(entry, code)
        program = found if isinstance(found, dspy.Module) else found()
    if not isinstance(program, dspy.Module) or not program.named_predictors():
        raise ScorerError(f"{entry} is not a dspy.Module with at least one predictor.")
    return program


def plain(value: Any) -> Any:
    """A field's value as JSON data."""
    return str(value) if isinstance(value, dspy.Reasoning) else json.loads(json.dumps(serialize_for_json(value)))


def takes_demos(predictor: Any) -> bool:
    """Tools and histories do not survive as JSON, so an agent's loop is tuned by its instructions alone."""
    types = " ".join(str(each.annotation) for each in predictor.signature.fields.values())
    return "Tool" not in types and "History" not in types


def as_demo(predictor: Any, values: Any) -> Values:
    return {name: plain(values[name]) for name in predictor.signature.fields if name in values}


def texts_of(program: Any) -> dict[str, Text]:
    return {
        name: Text(each.signature.instructions, [as_demo(each, demo) for demo in each.demos if takes_demos(each)])
        for name, each in program.named_predictors()
    }
