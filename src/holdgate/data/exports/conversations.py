"""A log has a call for each turn of a conversation, and each later call holds the earlier ones' answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from holdgate import files
from holdgate.artifact.body import is_system
from holdgate.data.exports.entry import MESSAGES, Entry


def group_conversations(entries: Sequence[Entry]) -> None:
    """Calls that go on from each other become a group, unless the log names their session."""
    chats = [(entry, entry.call[MESSAGES]) for entry in entries if entry.call and "group" not in entry.cells]
    later = [(entry, turns) for entry, turns in chats if any(turn["role"] == "assistant" for turn in turns[:-1])]
    if not later:
        return
    asking: dict[str, list[Entry]] = {}
    for entry, turns in chats:
        for name in list(_stages([*turns, entry.reply] if entry.reply else turns))[-1:]:
            asking.setdefault(name, []).append(entry)
    for entry, turns in later:
        if first := next((name for name in _stages(turns[:-1]) if name in asking), None):
            for member in (entry, *asking[first]):
                member.cells["group"] = f"chat-{first[:12]}"
            asking[first] = []


def _stages(turns: Sequence[dict[str, Any]]) -> Iterator[str]:
    """A name for the conversation as it stood after each reply."""
    name = ""
    for turn in turns:
        if not is_system(turn):
            name = files.digest_of([name, turn["role"], turn.get("content") or None])
            if turn["role"] == "assistant":
                yield name
