"""`init`: an empty project."""

import json
from importlib.metadata import distribution
from importlib.resources import files as package_files
from pathlib import Path

from holdgate import files
from holdgate.errors import InputError
from holdgate.project.layout import POLICY_FILE
from holdgate.store.trust import Trust

_TEMPLATES = {
    "promote.py": "promote.py.txt",
    "evals/heldout/grader/__init__.py": "grader.py.txt",
    POLICY_FILE: "holdgate.yaml",
}
REQUIREMENTS = ".github/holdgate-requirements.txt"
_IGNORED = [".holdgate/", "mlflow.db", "mlruns/", "/outcomes/", "__pycache__/", ".*.tmp"]


def _requirement() -> str:
    """This very commit if holdgate was installed from git. Never the bare name: it is not on a package index."""
    origin = json.loads(distribution("holdgate").read_text("direct_url.json") or "{}")
    heading = "# What the workflows install. Add what your grader, metric and programs import.\n"
    if "vcs_info" in origin and origin["url"].startswith(("https://", "ssh://")):
        return f"{heading}holdgate[all] @ git+{origin['url']}@{origin['vcs_info']['commit_id']}\n"
    return f"{heading}# Fill this in and uncomment it:\n# holdgate[all] @ git+https://HOST/PATH/holdgate@COMMIT\n"


def init(root: Path) -> list[str]:
    """Write what is missing, and name it. Files that are there already are kept."""
    if (root / POLICY_FILE).exists():
        raise InputError(f"{root / POLICY_FILE} already exists, so this is a project already.")
    templates = package_files("holdgate") / "templates"
    contents = {"holdgate.pub": Trust().data, "compile/.gitkeep": b"", "artifacts/.gitkeep": b""}
    contents |= {name: (templates / template).read_bytes() for name, template in _TEMPLATES.items()}
    for folder, source in (
        (".github", templates / "github"),
        (".github/workflows", templates / "github" / "workflows"),
    ):
        contents |= {f"{folder}/{each.name}": each.read_bytes() for each in source.iterdir() if each.is_file()}
    contents[REQUIREMENTS] = _requirement().encode()
    contents = {name: data for name, data in contents.items() if not (root / name).exists()}

    ignore = root / ".gitignore"
    ignored = files.read_bytes(ignore) if ignore.exists() else b""
    if missing := [line.encode() for line in _IGNORED if line.encode() not in ignored.splitlines()]:
        contents = {ignore.name: b"\n".join([*ignored.splitlines(), *missing, b""]), **contents}
    for name in sorted(contents, key=POLICY_FILE.__eq__):  # that one last, as it is what makes a project
        files.write(root / name, contents[name])
    return sorted(contents)
