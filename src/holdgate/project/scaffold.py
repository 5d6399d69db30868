"""`init`: an empty project."""

import os
from importlib.resources import files as package_files
from pathlib import Path
from textwrap import indent

from holdgate import files
from holdgate.errors import InputError
from holdgate.project import github_files
from holdgate.project.layout import POLICY_FILE
from holdgate.project.policy import read_policy
from holdgate.project.strict_yaml import Document, dump
from holdgate.store.trust import Trust

_TEMPLATES = {
    "promote.py": "promote.py.txt",
    "evals/heldout/grader/__init__.py": "grader.py.txt",
    POLICY_FILE: "holdgate.yaml",
}
_EMBEDDED = "local/SmolLM2-360M-Instruct"
_IGNORED = [".holdgate/", "mlflow.db", "mlruns/", "/outcomes/", "__pycache__/", ".*.tmp"]


def init(root: Path, model: dict[str, str]) -> list[str]:
    """Write what is missing, and name it. Files that are there already are kept. `model` is the default entry."""
    if (root / POLICY_FILE).exists():
        raise InputError(f"{root / POLICY_FILE} already exists, so this is a project already.")
    templates = package_files("holdgate") / "templates"
    contents = {"holdgate.pub": Trust().data, "compile/.gitkeep": b"", "artifacts/.gitkeep": b""}
    contents |= {name: (templates / template).read_bytes() for name, template in _TEMPLATES.items()}
    entry = indent(dump({"model": _EMBEDDED} | model), "    ")
    policy = contents[POLICY_FILE].decode().replace(f"    model: {_EMBEDDED}\n", entry)
    settings = read_policy(Document(root / POLICY_FILE, policy))
    contents[POLICY_FILE] = policy.encode()
    contents = {name: data for name, data in contents.items() if not (root / name).exists()}

    ignore = root / ".gitignore"
    ignored = files.read_bytes(ignore) if ignore.exists() else b""
    if missing := [line.encode() for line in _IGNORED if line.encode() not in ignored.splitlines()]:
        contents = {ignore.name: b"\n".join([*ignored.splitlines(), *missing, b""]), **contents}
    paths = github_files.contents_for(root, settings) | {root / name: data for name, data in contents.items()}
    for path in sorted(paths, key=lambda each: each.name == POLICY_FILE):  # that one last, as it makes a project
        files.write(path, paths[path])
    return sorted(os.path.relpath(path, root) for path in paths)
