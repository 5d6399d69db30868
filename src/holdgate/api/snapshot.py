"""`snapshot`: a verified copy of what is served, for baking into an image or putting on a static host."""

from pathlib import Path

from holdgate import files
from holdgate.client.follower import read_once
from holdgate.errors import IntegrityError
from holdgate.project.layout import ProjectConfig
from holdgate.results.inspection import Snapshot
from holdgate.store.folder import Folder
from holdgate.store.log import entry_file, version_file


def snapshot(project: ProjectConfig, out: Path) -> Snapshot:
    """Each served task's whole log and its published versions. Run again, it adds what is new."""
    copy, served = Folder(out / "artifacts"), {}
    histories = [history for task in project.tasks() if (history := task.history()).state.served]
    for history in histories:
        for entry in history.state.versions:
            history.version(entry)
    files.write(out / project.trust_file.name, files.read_bytes(project.trust_file))
    for history in histories:
        # Versions first, so that a reader of a half-made copy never meets an entry without its version.
        names = [version_file(history.task, entry.digest) for entry in history.state.versions]
        for name in [*names, *(entry_file(history.task, entry.position) for entry in history.entries)]:
            data = history.store.read(name) or b""
            if not copy.create(name, data) and copy.read(name) != data:
                raise IntegrityError(f"{copy}/{name} belongs to another history. Use an empty folder.")
        served[history.task] = read_once(copy, out / project.trust_file.name, history.task).version
    return Snapshot(out, served)
