"""Candidates that wait in the workspace."""

from pathlib import Path

from holdgate import files
from holdgate.artifact.version import Version
from holdgate.project.layout import TaskConfig


def candidate_file(task: TaskConfig, digest: str) -> Path:
    return task.workspace / "candidates" / f"{digest[:12]}.json"


def save_candidate(task: TaskConfig, candidate: Version) -> Path:
    """Keep a candidate under its digest, and make it the latest."""
    task.project.open_workspace()
    path = candidate_file(task, candidate.digest)
    files.write(path, candidate.data)
    files.write(task.workspace / "latest", path.name.encode())
    return path


def latest_candidate(task: TaskConfig) -> Path | None:
    pointer = task.workspace / "latest"
    return task.workspace / "candidates" / files.read_text(pointer) if pointer.exists() else None
