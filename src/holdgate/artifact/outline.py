"""A request as people read it, in a diff or a registry."""

import json
from typing import Any

from holdgate import files
from holdgate.artifact import body as bodies
from holdgate.artifact.outputs import as_text
from holdgate.artifact.version import Message

_LONGEST_DATA_URL = 200  # that a diff shows whole


def as_text_turn(turn: Any) -> Message:
    if isinstance(turn, str):
        return {"role": "user", "content": turn}
    return {"role": turn["role"], "content": as_text(turn.get("content") or turn.get("tool_calls") or "")}


def request_lines(value: object, path: bodies.Path) -> list[str]:
    if isinstance(value, dict) and value:
        return [line for key, each in value.items() for line in request_lines(each, (*path, key))]
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        # With no numbers, so that one more tool or turn does not show as a change to all that follow it.
        return [line for each in value for line in request_lines(each, (*path[:-1], f"{path[-1]}[]"))]
    if isinstance(value, str) and value.startswith("data:") and len(value) > _LONGEST_DATA_URL:
        value = f"{value.partition(',')[0][:40]},... ({len(value):,} characters, {files.digest(value.encode())[:12]})"
    is_prose = isinstance(value, str) and "\n" in value
    lines = str(value).split("\n") if is_prose else [json.dumps(value, ensure_ascii=False)]
    return [f"{bodies.spelt(path)}: {line}" for line in lines]
