"""A plain task's first prompt.yaml."""

from pathlib import Path
from typing import Any

from holdgate.api.add.source import Source, read_words
from holdgate.data import structures
from holdgate.data.rows import Fields, Row
from holdgate.execute.dspy.description import Description


def first_prompt(
    source: Source, fields: Fields, described: Description | None, system: str | None, train: list[Row], has_tools: bool
) -> dict[str, Any]:
    inputs, demos = " and ".join(source.inputs), []
    only = f"only the {source.outputs[0]}: {fields.outputs[source.outputs[0]].description}"
    if described:
        [text] = described.texts.values()
        notes = [
            f"{name}: {each.note}" for name, each in described.last_fields.items() if each.note and name in fields.names
        ]
        if len(fields.outputs) == 1:
            notes.append(f"Reply with {only}.")
        instructions = "\n".join([text.instructions, *notes])
        demos = [{name: demo[name] for name in fields.names} for demo in text.demos if demo.keys() >= set(fields.names)]
    elif isinstance(source.prompt, str | Path) and source.prompt:
        instructions = read_words(source.prompt)
    elif system:
        instructions = system
    elif has_tools and any(output.type == "calls" for output in fields.outputs.values()):
        instructions = "Use a tool when one fits."
    else:
        wanted = f"give the {', '.join(fields.outputs)}" if len(fields.outputs) > 1 else f"reply with {only}"
        forms = structures.forms_in_words(fields.outputs, [row.demo for row in train])
        instructions = "\n".join([f"Read the {inputs}, and {wanted}.", *forms])
    return {"instructions": instructions, "invariants": [], "demos": demos}


def unnamed_labels(instructions: str, fields: Fields) -> list[str]:
    """The outputs of which a model is told no label."""
    words = instructions.casefold()
    labelled = {name: output.values for name, output in fields.outputs.items() if output.values and words}
    return [name for name, values in labelled.items() if not any(value.casefold() in words for value in values)]
