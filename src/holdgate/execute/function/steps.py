"""Finds which prompts each of a row's calls held, from the words in its request.

The code may fill in, join, indent or re-wrap a prompt, so a prompt is known by its pieces between placeholders.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from holdgate.artifact.body import strings_in
from holdgate.artifact.function import SLOT
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Texts
from holdgate.models.reply import Reply

_LONGEST_TURN = 1200  # characters; a reflection is shown a few thousand for each row
_Prompts = tuple[tuple[str, str], ...]  # names and texts


def steps_of(texts: Texts, calls: Sequence[tuple[Mapping[str, Any], Reply]]) -> dict[str, Values]:
    """For each prompt that was sent, the calls that held it. Of a call that carries on, only what is new is kept."""
    prompts = tuple((name, text.instructions) for name, text in texts.items())
    steps: dict[str, Values] = {}
    earlier: dict[str, list[Any]] = {}
    for body, reply in calls:
        turns = _turns_of(body)
        for name in _held_in(body, prompts):
            before, earlier[name] = earlier.get(name, []), turns
            new = turns[len(before) :] if len(before) < len(turns) and turns[: len(before)] == before else turns
            call = {"sent": [_shown(turn, prompts) for turn in new], "reply": _answer_in(reply)}
            steps.setdefault(name, {"calls": []})["calls"].append(call)
    return steps


def _held_in(body: Mapping[str, Any], prompts: _Prompts) -> list[str]:
    sent, held = _flat("\n".join(text for _, text in strings_in(body))), []
    for name, pieces in _telltales(prompts).items():
        if 2 * sum(len(piece) for piece in pieces if piece in sent) > sum(map(len, pieces)):
            held.append(name)
    texts = {name: _flat(text) for name, text in prompts}
    longer = {name: [texts[each] for each in held if texts[name] in texts[each] != texts[name]] for name in held}
    return [name for name in held if not longer[name] or _stands_apart(texts[name], sent, longer[name])]


def _stands_apart(text: str, sent: str, longer: list[str]) -> bool:
    """For a prompt that is a part of others."""
    return sent.count(text) > sum(max(1, sent.count(each)) * each.count(text) for each in longer)


@lru_cache(maxsize=64)
def _telltales(prompts: _Prompts) -> dict[str, list[str]]:
    """Each prompt's pieces, but for those that another has too, as a shared preamble."""
    telltales = {}
    for name, text in prompts:
        others = [_flat(other) for each, other in prompts if each != name]
        pieces = [_flat(piece) for piece in _pieces(text)]
        telltales[name] = [piece for piece in pieces if not any(piece in other for other in others)] or pieces
    return telltales


@lru_cache(maxsize=256)
def _pieces(text: str) -> list[str]:
    return [piece.strip() for piece in re.split(r"[\n{}$%]", SLOT.sub("\n", text)) if re.search(r"\w", piece)]


def _flat(text: str) -> str:
    return " ".join(text.split())


def _turns_of(body: Mapping[str, Any]) -> list[Any]:
    opening = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    turns = body.get("messages") or body.get("input") or []
    return [*opening, *(turns if isinstance(turns, list) else [{"role": "user", "content": turns}])]


def _shown(turn: Any, prompts: _Prompts) -> str:
    """One line, with the prompts themselves left out, since a reflection has read them."""
    fields = turn if isinstance(turn, dict) else {"content": turn}
    parts = [fields.get(key) for key in ("content", "name", "arguments", "output")]
    parts += [call.get("function") for call in fields.get("tool_calls") or () if isinstance(call, dict)]
    text = " ".join(filter(None, map(_words_in, parts)))
    for name, prompt in sorted(prompts, key=lambda each: -len(each[1])):
        if prompt.strip() and prompt.strip() in text:
            text = text.replace(prompt.strip(), f"[the prompt `{name}`]")
        elif len(text) > _LONGEST_TURN:
            for piece in _pieces(prompt):
                text = text.replace(piece, "…") if len(piece) > 20 else text
    return f"{fields.get('role') or fields.get('type')}: {text[:_LONGEST_TURN]}"


def _words_in(content: Any) -> str:
    if isinstance(content, list):
        return " ".join(map(_words_in, content))
    if isinstance(content, dict) and "type" in content:
        return str(content.get("text") or f"[{content['type']}]")
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def _answer_in(reply: Reply) -> str:
    calls = [call.get("function") or call.get("custom") or {} for call in reply.tool_calls]
    lines = [reply.text, *(f"calls {each.get('name')}({each.get('arguments', '')})" for each in calls)]
    ending = "" if reply.ending == "complete" else f"[{reply.ending.replace('_', ' ')}]"
    return "\n".join(filter(None, [*lines, ending]))[:_LONGEST_TURN]
