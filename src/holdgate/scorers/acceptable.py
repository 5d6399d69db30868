"""How a label offers several right values: {"any-of": [...]}, at any depth. A null among them means "or left out"."""

from typing import Any

ANY_OF = "any-of"


def acceptable(value: object) -> list[Any] | None:
    """None for a value that offers no choice."""
    offered = value.get(ANY_OF) if isinstance(value, dict) and len(value) == 1 else None
    return offered if isinstance(offered, list) and offered else None


def one_answer(label: Any) -> Any:
    """The answer that a demo shows: at each choice, the first value that is not null."""
    if offered := acceptable(label):
        return one_answer(next((each for each in offered if each is not None), None))
    if isinstance(label, dict):
        return {key: one_answer(each) for key, each in label.items()}
    return [one_answer(each) for each in label] if isinstance(label, list) else label
