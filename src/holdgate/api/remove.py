"""`remove`: a task leaves the project. Its log, its rows and its prompt are all kept."""

from contextlib import suppress
from pathlib import Path

from holdgate import files
from holdgate.api.add.earlier import SETTINGS_FILE, UNFINISHED, removals
from holdgate.data.split import RETIRED
from holdgate.heldout.private import sealed_name
from holdgate.project.layout import JUDGE_FILE, JUDGE_LABELS, ProjectConfig
from holdgate.project.strict_yaml import Document, dump, typed
from holdgate.project.yaml_edit import without_key
from holdgate.results.setup import Removed
from holdgate.store.log import TASK_NAME


def remove(project: ProjectConfig, name: str) -> Removed:
    folder = project.heldout / name
    kept = removals(folder) / UNFINISHED
    if name in project.policy.tasks or not (TASK_NAME.fullmatch(name) and kept.exists()):
        task, document = project.task(name), Document.read(project.policy_file)
        edited = without_key(document, ("tasks", name))
        files.write(kept / SETTINGS_FILE, dump(typed(document.data["tasks"][name])).encode())
        files.write(task.removal_mark, b"Attempts from before the removal count until the next rotation.\n")
        files.write(project.policy_file, edited.text.encode())
    _move(project.root / "compile" / name, kept / "compile")
    for file in (JUDGE_FILE, JUDGE_LABELS, "lock.json"):
        _move(folder / file, kept / file)
    # Among the retired sets they are sealed with the rest, and can never count as fresh.
    for path in (folder / "cases.jsonl", sealed_name(folder / "cases.jsonl")):
        if path.exists():
            _move(path, folder / RETIRED / path.name.replace("cases", files.digest(files.read_bytes(path))[:12]))
    for pointer in ("latest", "last-cycle.json", "appending.json"):
        (project.workspace / "tasks" / name / pointer).unlink(missing_ok=True)
    number = 1 + max((int(each.name) for each in kept.parent.iterdir() if each.name.isdecimal()), default=0)
    return Removed(name, kept.rename(kept.with_name(str(number))))


def _move(path: Path, to: Path) -> None:
    to.parent.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        path.replace(to)
