"""A task's inputs beyond plain text: a conversation so far, retrieved documents, an image, or any JSON value."""

from typing import Any, Literal

from holdgate.artifact.outputs import as_text, is_blank, json_in

# A `conversation` is turns of text. `turns` are as an app sends them, with tool calls and parts, and `messages`
# may have a system turn as well. An `image` is a URL or a data URL, and an `image-base64` is what follows the comma in
# one. `parts` are those of one message, among which may be images.
InputType = Literal["conversation", "documents", "turns", "messages", "json", "image", "image-base64", "parts"]

SPLICED = ("conversation", "turns", "messages")  # the types that become turns of their own
IMAGES = ("image", "image-base64")  # the types that are one image, or none
BASE64_STARTS = ("iVBORw0KGg", "/9j/", "R0lGOD", "UklGR")  # of a PNG, JPEG, GIF and WebP
_ROLES = ("system", "developer", "user", "assistant", "tool")


def read_input(kind: InputType | None, raw: object) -> Any:
    """The value of a cell or an argument. Raises ValueError if it is not of its kind."""
    if kind is None:
        return "" if raw is None else raw
    if kind == "json":
        return _json_value(raw)
    if kind in IMAGES:
        return "" if is_blank(raw) else _image(raw, is_base64=kind == "image-base64")
    if kind == "parts":
        return _parts(raw)
    if is_blank(raw):
        return []
    if isinstance(raw, str):  # a spreadsheet holds a list as JSON text
        raw = json_in(raw)
    if kind in ("turns", "messages"):
        return _messages(raw, with_system=kind == "messages")
    if kind == "documents" and isinstance(raw, list | tuple) and all(isinstance(each, str | dict) for each in raw):
        return list(raw)
    if kind == "conversation" and isinstance(raw, list | tuple) and all(map(_is_turn, raw)):
        return [{"role": turn["role"], "content": turn["content"]} for turn in raw]
    # A system turn is refused: it would let a user's history speak as the prompt.
    shape = '{"role": "user" or "assistant", "content": text}' if kind == "conversation" else "texts or objects"
    raise ValueError(f"expected a list of {shape}")


def _image(raw: object, *, is_base64: bool) -> str:
    """A string is never a path here, and some servers would open one."""
    if is_base64 and not (isinstance(raw, str) and raw.startswith(BASE64_STARTS)):
        raise ValueError("expected a PNG, JPEG, GIF or WebP picture in base64, and not a path or a URL")
    if not isinstance(raw, str) or not (is_base64 or raw[:8].lower().startswith(("http://", "https://", "data:"))):
        raise ValueError("expected an image's http(s) URL or data URL, and not a path or a stored picture's name")
    return raw


def _parts(raw: object) -> object:
    """A list of parts, text, or None for nothing."""
    if isinstance(raw, str) and isinstance(spelt := json_in(raw), list) and all(isinstance(x, dict) for x in spelt):
        raw = spelt
    _check_images_in(raw)
    return None if is_blank(raw) else raw


def _check_images_in(content: object) -> None:
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"image_url": {"url": url} | url}:
                _image(url, is_base64=False)


def _json_value(raw: object) -> object:
    """A spreadsheet holds every value as text."""
    if not isinstance(raw, str):
        return raw
    if (text := raw.strip()).lower() in ("", "true", "false"):
        return text.lower() == "true" if text else None
    value = json_in(text)
    return value if isinstance(value, list | dict) or (isinstance(value, int | float) and str(value) == text) else raw


def _messages(raw: object, *, with_system: bool) -> list[dict[str, Any]]:
    if not isinstance(raw, list | tuple):
        raise ValueError("expected a list of chat messages")
    # An app appends the SDK's own reply to its history, and the SDK then sends the fields that were set.
    turns = [each.model_dump(mode="json", exclude_unset=True) if hasattr(each, "model_dump") else each for each in raw]
    for number, turn in enumerate(turns, 1):
        if not is_message(turn):
            raise ValueError(f"turn {number} is no chat message, with a role among {', '.join(_ROLES)} and content")
        if turn["role"] in _ROLES[:2] and not with_system:
            raise ValueError(f"turn {number} is a system turn, and the request has its own")
        _check_images_in(turn.get("content"))
    return turns


def is_message(turn: object) -> bool:
    if not isinstance(turn, dict) or turn.get("role") not in _ROLES:
        return False
    may_say_nothing = turn["role"] == "assistant" and turn.get("content") is None
    return may_say_nothing or isinstance(turn.get("content"), str | list)


def _is_turn(turn: object) -> bool:
    return isinstance(turn, dict) and turn.get("role") in ("user", "assistant") and isinstance(turn.get("content"), str)


def render_input(kind: InputType | None, value: Any) -> str:
    if kind == "documents":
        return "\n\n".join(f"[{number}] {as_text(document)}" for number, document in enumerate(value, 1))
    return "" if value is None else as_text(value)
