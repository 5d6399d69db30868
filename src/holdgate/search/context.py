"""Tells a reflection what the text that it rewrites is, and what stands beside it."""

from collections.abc import Sequence

from holdgate.artifact.version import Texts, is_description
from holdgate.search.examples import shortened
from holdgate.search.names import FIELD, description_of, holder_of, is_tool, prompts_in, tool_of

_MOST_LISTED = 24
_LONGEST_TEXT = 1200


def of_description(name: str, texts: Texts, named: Sequence[str], beside: Sequence[str]) -> list[str]:
    """`named` are the texts that the examples' failures point to, and `beside` those being rewritten as well."""
    holder = holder_of(name, texts)
    siblings = [each for each in _of_its_kind(name, texts) if each != name and holder_of(each, texts) == holder]
    parts = [each for each in _of_its_kind(name, texts) if holder_of(each, texts) == name]
    if is_tool(name, texts):
        purpose = "It should say when to call this tool, and when another tool or none is right."
    else:
        purpose = "It should say what value belongs there, and in what form."
    notes = [
        f"The instructions in the first block are only the description of {_title(name, texts)}. {purpose}",
        *_listed("It is part of:", [holder] if holder else [], texts, named),
        *_listed("Its own parts have descriptions of their own:", parts, texts, named),
        *_listed("The assistant sees it beside these:", siblings, texts, named),
        *_listed("The assistant is also given:", prompts_in(texts), texts, named),
    ]
    if beside:
        rivals = " and ".join(_title(each, texts) for each in beside)
        notes.append(
            f"The assistant confuses it with {rivals}, which will be reworded likewise. "
            "Say what sets this one apart, and claim nothing that belongs to another."
        )
    return notes


def of_prompt(name: str, texts: Texts, named: Sequence[str]) -> list[str]:
    """Nothing, for a version's only text."""
    top = [each for each in texts if is_description(each) and not holder_of(each, texts)]
    notes = _listed("The assistant also sees these descriptions, so do not repeat them:", top, texts, named)
    if others := [each for each in prompts_in(texts) if each != name]:
        notes.append(
            f"These instructions are the prompt `{name}` of a program that also has "
            f"{', '.join(f'`{each}`' for each in others)}. The feedback is on the whole program's answer. "
            "Keep this step's job and the form of its reply. "
            "If it did its job in these examples and the fault lies in another step, give the instructions unchanged."
        )
    return notes


def of_tags(tags: Sequence[str]) -> list[str]:
    if not tags:
        return []
    return [
        f"The text is a template, filled in anew for each input. It holds: {' '.join(tags)}\n"
        "Keep each of these exactly as it is written, as often, and in the same order. "
        "Add no other, and write no example's value in the place of one."
    ]


def _of_its_kind(name: str, texts: Texts) -> list[str]:
    return [each for each in texts if is_description(each) and each.startswith(FIELD) == name.startswith(FIELD)]


def _title(name: str, texts: Texts) -> str:
    if not is_description(name):
        return "the system message"
    path = name.partition(":")[2]
    if name.startswith(FIELD):
        return f"the field `{path}` of the answer"
    tool = tool_of(name, texts)
    if tool == name:
        return f"the tool `{path}`"
    return f"the argument `{name.removeprefix(f'{tool}.')}` of {_title(tool, texts)}"


def _listed(heading: str, names: Sequence[str], texts: Texts, named: Sequence[str]) -> list[str]:
    """Those that the failures name come first, so that no long list leaves them out."""
    blamed = {description_of(each, texts) for each in named}
    ordered = sorted(names, key=lambda name: name not in blamed)
    lines = [
        f"- {_title(name, texts)}: {shortened(texts[name].instructions, _LONGEST_TEXT) or '(no description)'}"
        for name in ordered[:_MOST_LISTED]
    ]
    if len(ordered) > _MOST_LISTED:
        lines.append(f"- and {len(ordered) - _MOST_LISTED} more")
    return ["\n".join([heading, *lines])] if lines else []
