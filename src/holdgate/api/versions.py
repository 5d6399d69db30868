"""`diff`, `export`, `verify` and `pull`: what is served, and how it came to be."""

import difflib
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.version import Version, text_digest
from holdgate.errors import InputError, IntegrityError
from holdgate.execute.written import as_written, load_candidate
from holdgate.heldout.cases import HeldOut
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.prompt import write_text_of
from holdgate.store.history import History


def diff(task: TaskConfig, old: str | None, new: str | None) -> dict[str, str]:
    """By default, from the served version to the candidate; once that is served, what it changed."""
    history = task.history()
    if old is None:
        served = history.require_served().body
        old, new = "served", "candidate" if latest_candidate(task) else "prompt"
        over = history.numbered(served["version"]).body["over"]
        if over and _named(task, history, new).digest == served["digest"]:
            old, new = str(over), "served"
    new = new or "served"
    return {"from": old, "to": new, "diff": diff_of(_named(task, history, old), _named(task, history, new), old, new)}


def diff_of(old: Version, new: Version, old_name: str = "served", new_name: str = "candidate") -> str:
    return "\n".join(difflib.unified_diff(old.lines, new.lines, old_name, new_name, lineterm=""))


def _named(task: TaskConfig, history: History, name: str) -> Version:
    if name.removeprefix("v").isdecimal():
        return history.version(history.numbered(int(name.removeprefix("v"))))
    if name == "served":
        return history.version(history.require_served())
    return load_candidate(task, None if name == "candidate" else Path(name))


def export(task: TaskConfig, name: str) -> dict[str, Any]:
    """A version as a chat request, with its template as the last message."""
    return _named(task, task.history(), name).export()


def verify(project: ProjectConfig, only: str | None) -> list[dict[str, Any]]:
    """Check every signature, link, version and lock, and raise at the first fault."""
    checked = []
    for task in project.tasks(only):
        history = task.history()
        for entry in history.published:
            history.version(entry)
            _check_grounds(history, entry.position)
        HeldOut.locked(task)
        checked.append({"task": task.name, "entries": len(history.entries), "versions": len(history.published)})
    return checked


def _check_grounds(history: History, position: int) -> None:
    """A promotion must rest on a pass for its bytes, against the version that was served just before."""
    *earlier, entry = history.entries[:position]
    if entry.kind != "promote":
        return
    control = next((each.body["digest"] for each in reversed(earlier) if each.serves), None)
    wanted = {"candidate": entry.body["digest"], "control": control}
    if not any(
        each.position == entry.body["verdict"]
        and each.kind == "verdict"
        and each.body["verdict"] == "pass"
        and wanted.items() <= each.body["digests"].items()
        for each in earlier
    ):
        raise IntegrityError(f"Version {entry.body['version']} of {history.task} was promoted without a pass.")


def pull(task: TaskConfig) -> dict[str, Any]:
    history, path = task.history(), task.file(PROMPT_FILE)
    entry = history.require_served()
    served, before = history.version(entry), files.read_bytes(path)
    try:
        written = as_written(task).written
    except InputError:
        written = None
    versions = map(history.version, history.published)
    backup = None
    if not any(written == text_digest(each.texts) for each in versions):
        # No published version holds this text, so it would be lost.
        backup = task.project.open_workspace() / "replaced" / f"{task.name}-{files.digest(before)[:8]}.yaml"
        files.write(backup, before)
    write_text_of(served, task)
    return {"task": task.name, "version": entry.body["version"], "file": path, "backup": backup}
