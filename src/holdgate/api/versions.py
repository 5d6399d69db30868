"""Versions by the names that people give them, `diff` and `pull`."""

from pathlib import Path

from holdgate import files
from holdgate.api.options import Candidate, Which
from holdgate.artifact.diff import diff_of
from holdgate.artifact.version import Version, text_digest
from holdgate.errors import InputError
from holdgate.execute.written import as_written, load_candidate, mention_a_later_edit
from holdgate.progress import Progress
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.prompt import write_text_of
from holdgate.results.changes import Compiled, Pulled
from holdgate.results.inspection import Diff
from holdgate.store.events import Serving
from holdgate.store.history import History


def resolve(task: TaskConfig, candidate: Candidate, progress: Progress) -> Version:
    if isinstance(candidate, Version):
        return candidate
    if isinstance(candidate, Compiled):
        return load_candidate(task, candidate.candidate)
    if candidate is None:
        mention_a_later_edit(task, progress)
    return load_candidate(task, None if candidate is None else Path(candidate))


def published_as(history: History, which: Which) -> Serving | None:
    number = str(which).removeprefix("v")
    if number.isdecimal():
        return history.numbered(int(number))
    return history.served if which == "served" else None


def named(task: TaskConfig, history: History, which: Which) -> Version:
    if event := published_as(history, which):
        return history.version(event)
    return load_candidate(task, None if which == "candidate" else Path(str(which)))


def diff(task: TaskConfig, old: Which | None, new: Which | None) -> Diff:
    history = task.history()
    if old is None:
        old, new = "served", new or ("candidate" if latest_candidate(task) else "prompt")
        over = history.numbered(history.served.version).over
        if over and named(task, history, new).digest == history.served.digest:
            old, new = over, "served"
    names = str(old), str(new or "served")
    return Diff(*names, diff_of(named(task, history, names[0]), named(task, history, names[1]), *names))


def pull(task: TaskConfig) -> Pulled:
    history, path = task.history(), task.file(PROMPT_FILE)
    served, before, backup = history.version(history.served), files.read_bytes(path), None
    try:
        written = as_written(task)
    except InputError:
        written = None
    published = (history.version(each) for each in history.state.versions)
    if not written or (written.written, written.frame) not in (
        (text_digest(each.texts), each.frame) for each in published
    ):
        # No published version holds this text, so it would be lost.
        backup = task.project.open_workspace() / "replaced" / f"{task.name}-{files.digest(before)[:8]}.yaml"
        files.write(backup, before)
    write_text_of(served, task)
    return Pulled(task.name, history.served.version, path, backup)
