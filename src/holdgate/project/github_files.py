"""What `init` writes for GitHub, which reads it only at the repository's root, wherever the project lies."""

import json
import re
import shlex
from importlib.metadata import distribution
from importlib.resources import files as package_files
from pathlib import Path

from holdgate import files
from holdgate.errors import InputError, UnavailableError
from holdgate.store.git import git

REQUIREMENTS = ".github/holdgate-requirements.txt"
OWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # GitHub reads only the first that it finds
_TEMPLATES = package_files("holdgate") / "templates" / "github"


def repository_of(project: Path) -> Path:
    """A project in no repository, or in a folder that its repository ignores, is taken to become one."""
    repository = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
    if repository == project:
        return project
    try:
        git(repository, "check-ignore", "--quiet", "--", f"{project}/")
    except UnavailableError:
        return repository
    return project


def owners_file(repository: Path) -> str:
    return next((name for name in OWNERS_FILES if (repository / name).is_file()), OWNERS_FILES[0])


def contents_for(project: Path) -> dict[Path, bytes]:
    """The files that are missing, and the owners' file with holdgate's rules."""
    repository = repository_of(project)
    folder = _prefix(project, repository)
    texts = {
        f".github/workflows/{each.name}": _run_in(folder, each.read_text("utf-8"))
        for each in (_TEMPLATES / "workflows").iterdir()
    }
    texts[REQUIREMENTS] = _requirement()
    missing = {repository / name: text.encode() for name, text in texts.items() if not (repository / name).exists()}
    return missing | _with_owners(repository, folder)


def has_workflows(project: Path) -> bool:
    """Whether the gate's workflow lies where GitHub reads it, and runs this project."""
    repository = repository_of(project)
    workflow = repository / ".github/workflows/holdgate-gate.yml"
    command = _run_in(_prefix(project, repository), "run: holdgate ci gate")
    return workflow.exists() and command in files.read_text(workflow)


def _prefix(project: Path, repository: Path) -> str:
    """Such as `services/prompts/`. Empty at the root."""
    folder = "".join(f"{part}/" for part in project.relative_to(repository).parts)
    if odd := re.search(r"[^\w ./@+()-]", folder):
        raise InputError(f"A workflow cannot name the folder {folder}, which holds {odd[0]!r}. Choose another name.")
    return folder


def _run_in(folder: str, workflow: str) -> str:
    if not folder:
        return workflow
    workflow = workflow.replace("run: holdgate ", f"run: cd {shlex.quote(f'./{folder}')} && holdgate ")
    return workflow.replace("path: holdgate-out", f"path: ./{folder}holdgate-out")


def _with_owners(repository: Path, folder: str) -> dict[Path, bytes]:
    name = owners_file(repository)
    path, escaped = repository / name, folder.replace(" ", "\\ ")
    rules = re.sub(r"(?m)^/(?!\.github/)", lambda _: f"/{escaped}", (_TEMPLATES / "CODEOWNERS").read_text("utf-8"))
    if not path.exists():
        return {path: rules.encode()}
    theirs = files.read_bytes(path)
    if f"/{escaped}holdgate.yaml".encode() in theirs:
        return {}
    if not name.startswith(".github/"):
        rules += f"/{name}  @OWNERS\n"
    # The last rule that matches wins, so a live placeholder would take these files from their present owners.
    offered = re.sub(r"(?m)^/", "# /", rules).replace("of @OWNERS.", "of @OWNERS, and uncomment the rules.")
    return {path: theirs + b"\n" + offered.encode()}


def _requirement() -> str:
    """This very commit if holdgate was installed from git. Never the bare name: it is not on a package index."""
    origin = json.loads(distribution("holdgate").read_text("direct_url.json") or "{}")
    heading = "# What the workflows install. Add what your grader, metric and programs import.\n"
    if "vcs_info" in origin and origin["url"].startswith(("https://", "ssh://")):
        return f"{heading}holdgate[all] @ git+{origin['url']}@{origin['vcs_info']['commit_id']}\n"
    return f"{heading}# Fill this in and uncomment it:\n# holdgate[all] @ git+https://HOST/PATH/holdgate@COMMIT\n"
