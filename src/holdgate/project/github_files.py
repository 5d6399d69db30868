"""What `init` writes for GitHub, which reads it only at the repository's root, wherever the project lies."""

import re
import shlex
from dataclasses import asdict, dataclass
from importlib.resources import files as package_files
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from holdgate import files
from holdgate.errors import InputError, UnavailableError
from holdgate.project import requirements
from holdgate.project.policy import Policy
from holdgate.store.git import git

WORKFLOWS, GIVEN = ".github/workflows", ".github/holdgate-given.json"
OWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # GitHub reads only the first that it finds
_TEMPLATES = package_files("holdgate") / "templates" / "github"


@dataclass(frozen=True)
class Given:
    """The workflows as holdgate wrote them. It is kept beside them, so that `ci update` can tell people's edits."""

    folder: str
    extras: list[str]  # in the requirements file
    workflows: dict[str, str]

    @classmethod
    def today(cls, project: Path, extras: set[str]) -> Self:
        return cls._of("workflows", project, extras)

    @classmethod
    def at_first(cls, project: Path) -> Self:
        """By the first release, which kept no record."""
        return cls._of("first-release", project, {"all"})

    @classmethod
    def _of(cls, templates: str, project: Path, extras: set[str]) -> Self:
        folder = _prefix(project, repository_of(project))
        texts = {each.name: run_in(folder, each.read_text("utf-8")) for each in (_TEMPLATES / templates).iterdir()}
        return cls(folder, sorted(extras), dict(sorted(texts.items())))

    @classmethod
    def read(cls, repository: Path) -> Self | None:
        if not (path := repository / GIVEN).exists():
            return None
        try:
            return TypeAdapter(cls).validate_json(files.read_text(path))
        except ValidationError:
            raise InputError(
                f"{path}: not the record of the workflows that holdgate wrote. Restore it from git."
            ) from None

    @property
    def text(self) -> str:
        return files.json_bytes(asdict(self)).decode()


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


def contents_for(project: Path, policy: Policy) -> dict[Path, bytes]:
    """The files that are missing, and the owners' file with holdgate's rules."""
    repository = repository_of(project)
    given = Given.today(project, requirements.extras_of(policy))
    texts = {f"{WORKFLOWS}/{name}": text for name, text in given.workflows.items()}
    if not any((repository / name).exists() for name in texts):
        texts = {GIVEN: given.text} | texts  # first, or an `init` that was cut short would never write it
    texts[requirements.FILE] = requirements.for_new_project(policy)
    missing = {repository / name: text.encode() for name, text in texts.items() if not (repository / name).exists()}
    return missing | _with_owners(repository, given.folder)


def has_workflows(project: Path) -> bool:
    """Whether the gate's workflow lies where GitHub reads it, and runs this project."""
    repository = repository_of(project)
    workflow = repository / ".github/workflows/holdgate-gate.yml"
    command = run_in(_prefix(project, repository), "run: holdgate ci gate")
    return workflow.exists() and command in files.read_text(workflow)


def _prefix(project: Path, repository: Path) -> str:
    """Such as `services/prompts/`. Empty at the root."""
    folder = "".join(f"{part}/" for part in project.relative_to(repository).parts)
    if odd := re.search(r"[^\w ./@+()-]", folder):
        raise InputError(f"A workflow cannot name the folder {folder}, which holds {odd[0]!r}. Choose another name.")
    return folder


def run_in(folder: str, workflow: str) -> str:
    if not folder:
        return workflow
    workflow = re.sub(r"(run: |\$\()holdgate ", rf"\1cd {shlex.quote(f'./{folder}')} && holdgate ", workflow)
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
