"""A task's inputs beyond plain text: a conversation so far, or retrieved documents."""

from typing import Any, Literal

from holdgate.artifact.outputs import as_text, is_blank, json_in

InputType = Literal["conversation", "documents"]


def read_input(kind: InputType | None, raw: object) -> Any:
    """The value of a cell or an argument. Raises ValueError if it is not of its kind."""
    if kind is None:
        return "" if raw is None else raw
    if is_blank(raw):
        return []
    if isinstance(raw, str):  # a spreadsheet holds a list as JSON text
        raw = json_in(raw)
    if kind == "documents" and isinstance(raw, list | tuple) and all(isinstance(each, str | dict) for each in raw):
        return list(raw)
    if kind == "conversation" and isinstance(raw, list | tuple) and all(map(_is_turn, raw)):
        return [{"role": turn["role"], "content": turn["content"]} for turn in raw]
    # A system turn is refused: it would let a user's history speak as the prompt.
    shape = '{"role": "user" or "assistant", "content": text}' if kind == "conversation" else "texts or objects"
    raise ValueError(f"expected a list of {shape}")


def _is_turn(turn: object) -> bool:
    return isinstance(turn, dict) and turn.get("role") in ("user", "assistant") and isinstance(turn.get("content"), str)


def render_input(kind: InputType | None, value: Any) -> str:
    if kind == "documents":
        return "\n\n".join(f"[{number}] {as_text(document)}" for number, document in enumerate(value, 1))
    return as_text(value)
