"""What a text's name says of it. A prompt opens calls of its own; a description stands inside a request."""

from collections.abc import Iterable
from itertools import takewhile

from holdgate.artifact.version import Texts, is_description

TOOL, FIELD = "tool:", "field:"


def is_tool(name: str, texts: Texts) -> bool:
    """A tool itself, and not one of its arguments. Some providers allow dots in a tool's name."""
    return name.startswith(TOOL) and not holder_of(name, texts)


def prompts_in(names: Iterable[str]) -> list[str]:
    return [name for name in names if not is_description(name)]


def holder_of(name: str, texts: Texts) -> str:
    """The nearest tool or field that holds it, if any."""
    holder = name.rpartition(".")[0]
    return holder if holder in texts or not holder else holder_of(holder, texts)


def description_of(fault: str, texts: Texts) -> str:
    """The text that describes a wrong part of an answer, or else what holds that part. Empty if there is none.

    The two paths may start differently: a schema's definition can be used in several places, one output can be the
    whole answer, and the answer can be the arguments of a tool that every reply must call.
    """
    if fault in texts or not fault:
        return fault
    if fault.startswith(FIELD):
        scope = [name for name in texts if name.startswith(FIELD)] or [name for name in texts if holder_of(name, texts)]
    else:
        scope = [name for name in texts if holder_of(name, texts) and tool_of(name, texts) == tool_of(fault, texts)]
    shared = {name: _shared_ending(name, fault) for name in scope}
    if any(shared.values()):
        return max(shared, key=shared.__getitem__)
    return description_of(fault.rpartition(".")[0], texts)


def tool_of(name: str, texts: Texts) -> str:
    """The tool whose argument it is, at any depth, or else the name itself."""
    holder = holder_of(name, texts)
    return tool_of(holder, texts) if holder else name


def _shared_ending(first: str, second: str) -> int:
    backwards = (reversed(name.partition(":")[2].split(".")) for name in (first, second))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*backwards, strict=False))))
