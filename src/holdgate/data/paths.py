"""Values within nested cells, named by a path such as `request.messages[-1].content`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from holdgate.artifact.outputs import json_in
from holdgate.data.arrays import python_value

ABSENT: Any = object()
_INDEX = re.compile(r"-?\d{1,9}", re.ASCII)


def structure_in(cell: Any) -> Any:
    """A spreadsheet or a log may hold an object as text: JSON, or what pandas saves. Any other cell is as it was."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("{", "[")):
        return cell
    found = json_in(cell)
    found = python_value(cell.strip()) if found is None else found
    return cell if found is None else found


def steps_of(path: str) -> list[str]:
    return re.sub(r"\[(-?\d+)\]", r".\1", path).split(".")


def starts_at(path: str, column: str) -> bool:
    path, column = path.casefold(), column.casefold()
    return path == column or path.startswith((f"{column}.", f"{column}["))


def value_at(value: Any, steps: Sequence[str]) -> Any:
    """ABSENT if it has none. A key may itself hold dots, as those of a flattened table or of OpenTelemetry do."""
    if not steps:
        return value
    value = structure_in(value)
    if isinstance(value, list) and _INDEX.fullmatch(steps[0]) and -len(value) <= int(steps[0]) < len(value):
        return value_at(value[int(steps[0])], steps[1:])
    for count in range(1, len(steps) + 1) if isinstance(value, dict) else ():
        if (key := ".".join(steps[:count])) in value and (found := value_at(value[key], steps[count:])) is not ABSENT:
            return found
    return ABSENT


def where_it_ends(row: Mapping[str, Any], path: str) -> str:
    """For an error: how far the path leads, and what is there."""
    steps = steps_of(path)
    count = max(count for count in range(len(steps)) if value_at(row, steps[:count]) is not ABSENT)
    found, name = structure_in(value_at(row, steps[:count])), ".".join(steps[:count]) or "The row"
    if isinstance(found, dict):
        return f"{name} has {list(found)[:20]}"
    return f"{name} is a list of {len(found)}" if isinstance(found, list) else f"{name} is one value, with no parts"
