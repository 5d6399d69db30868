"""The question that an unattended cycle puts to people, and `approve` and `decline`."""

from typing import Any

from holdgate import files
from holdgate.errors import InputError
from holdgate.project.layout import RULES_FILE, TaskConfig
from holdgate.store.history import History
from holdgate.store.log import Entry


def open_question(history: History) -> Entry | None:
    """It lapses when it is declined, when its shadow ends, and when what is served changes."""
    return history.newest("question", unless_after=("decline", "shadow-ended"))


def is_approved(history: History, digest: str) -> bool:
    approval = history.newest("approval", unless_after=("decline",))
    return approval is not None and approval.body["digest"] == digest


def approve(task: TaskConfig, digest: str | None) -> dict[str, Any]:
    """Signed with the person's own key, for one candidate. With `digest`, only for the one that they were shown."""
    history = task.history()
    waiting = _waiting(history, open_question(history), digest)
    entry = history.append("approval", {"digest": waiting}, history.signer("approve"))
    return {"task": task.name, "digest": waiting, "by": entry.signer}


def decline(task: TaskConfig, digest: str | None, reason: str) -> dict[str, Any]:
    """The reason becomes a standing rule that later reflections are given."""
    rule, history, path = " ".join(reason.split()), task.history(), task.file(RULES_FILE)
    if not rule:
        raise InputError("A decline needs a --reason, which later compiles are given.")
    waiting, signer = _waiting(history, open_question(history) or history.shadow, digest), history.signer("approve")
    files.write(path, "".join(f"{each}\n" for each in dict.fromkeys([*task.standing_rules(), rule])).encode())
    entry = history.append("decline", {"digest": waiting, "reason": rule}, signer)
    return {"task": task.name, "digest": waiting, "by": entry.signer, "rules": path}


def _waiting(history: History, entry: Entry | None, digest: str | None) -> str:
    if entry is None:
        raise InputError(f"No candidate of {history.task} is waiting for an answer.")
    if digest and not entry.body["digest"].startswith(digest):
        raise InputError(f"The candidate that is waiting is {entry.body['digest'][:12]}, not {digest}.")
    return str(entry.body["digest"])
