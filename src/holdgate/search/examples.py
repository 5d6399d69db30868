"""Writes out one row's result for a reflection: its inputs, the calls that it made, its answer and the feedback."""

from collections.abc import Sequence
from typing import Any

from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import Texts, Version
from holdgate.search.candidate import Result
from holdgate.search.media import without_media
from holdgate.search.names import TOOL, prompts_in

_EXCERPT, _LINE = 4000, 400
_OTHER_STEPS = 6000  # characters for all the steps of a row but the one in question


def example(base: Version, texts: Texts, name: str, inputs: Values, result: Result) -> str:
    sections = {f"### {field}": _input(base, field, value, result.faults) for field, value in inputs.items()}
    if len(prompts_in(texts)) > 1 or base.code:
        sections |= _steps(name, result.steps)
    sections |= {"## Generated Outputs": result.reply[:_EXCERPT], "## Feedback": result.feedback[:_EXCERPT]}
    return "## Inputs\n" + "".join(f"{title}\n{text.strip()}\n\n" for title, text in sections.items())


def in_a_line(values: Values) -> str:
    text = as_text(next(iter(values.values())) if len(values) == 1 else values)
    return shortened(" ".join(without_media(text).split()), _LINE)


def shortened(text: str, length: int) -> str:
    """Without its middle, since a step's reply and a text's last rules come at the end."""
    return text if len(text) <= length else f"{text[: length // 2]} [...] {text[-(length // 2) :]}"


def _input(base: Version, field: str, value: Any, faults: Sequence[str]) -> str:
    if not base.frame and not base.code:
        return as_text(value)[:_EXCERPT]
    if isinstance(value, list):  # of a row's own tools, those that went wrong must not be cut off
        value = sorted(value, key=lambda item: not _is_at_fault(item, faults))
    return without_media(as_text(value))[:_EXCERPT]


def _is_at_fault(item: Any, faults: Sequence[str]) -> bool:
    match item:
        case {"function": {"name": str(tool)}}:
            return any(f"{fault}.".startswith(f"{TOOL}{tool}.") for fault in faults)
    return False


def _steps(name: str, steps: dict[str, Values]) -> dict[str, str]:
    sections = {}
    for each, step in steps.items():
        if each == name:
            title, length = "## This step of the program", _EXCERPT
        else:
            title, length = f"## Another step of the program: {each}", min(_EXCERPT, _OTHER_STEPS // len(steps))
        sections[title] = shortened(without_media(as_text(step)), length)
    return sections
