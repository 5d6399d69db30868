"""Pull requests and the CI around them: thin steps over the API, and GitHub's own."""

from pathlib import Path

from holdgate import files
from holdgate.api import Project
from holdgate.ci.changes import Change
from holdgate.ci.preview import preview
from holdgate.ci.setup import setup
from holdgate.ci.steps import Steps
from holdgate.ci.update import needed, update
from holdgate.results.base import Result
from holdgate.results.ci import Protected


def step(project: Project, name: str, base: str = "", out: Path = Path(), backup: Path = Path()) -> Result:
    match name:
        case "setup":
            with files.locked(project.root):
                return setup(project.config, backup)
        case "update":
            with files.locked(project.root):
                return update(project.config)
        case "requirements":
            return needed(project.config)
        case "protect":
            Change(project.config, base).refuse_mixing()
            return Protected()
        case "preview":
            return preview(project, Change(project.config, base), out)
    told: Result = getattr(Steps(project), name)()
    return told
