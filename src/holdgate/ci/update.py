"""`ci update`: a three-way merge of each workflow, from the text that the project was given to today's."""

import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.errors import InputError, UnavailableError
from holdgate.project import github_files, requirements
from holdgate.project.github_files import GIVEN, WORKFLOWS, Given
from holdgate.project.layout import POLICY_FILE, ProjectConfig
from holdgate.results.upkeep import Requirements, Updated


def update(project: ProjectConfig) -> Updated:
    repository = github_files.repository_of(project.root)
    new = Given.today(project.root, requirements.needed_by(project))
    old = Given.read(repository) or Given.at_first(project.root)
    _refuse_another_projects(repository, project)
    # The first release wrote them beside the project, where GitHub does not look.
    homes = [repository] if repository == project.root else [repository, project.root]
    found = {
        name: next((home / name for home in homes if (home / name).exists()), None)
        for name in (*(f"{WORKFLOWS}/{each}" for each in new.workflows), requirements.FILE)
    }
    listed, texts = found.pop(requirements.FILE), {}
    for name, text in new.workflows.items():
        path = found[place := f"{WORKFLOWS}/{name}"]
        if path:
            theirs = files.read_text(path)
            theirs = theirs if path == repository / place else github_files.run_in(new.folder, theirs)
            texts[place] = _merged(theirs, old.workflows.get(name, ""), text)
        elif name not in old.workflows or not any(found.values()):  # otherwise it was deleted on purpose
            texts[place] = text
    installs = files.read_text(listed) if listed else ""
    texts[requirements.FILE] = requirements.brought_up_to_date(installs, project, old.extras)
    texts[GIVEN] = new.text  # last, so that an update that is cut short can be run again

    changed = [name for name, text in texts.items() if not _holds(repository / name, text)]
    for name in changed:
        files.write(repository / name, texts[name].encode())
    to_do = _to_do(texts[requirements.FILE]) if changed else []
    moved = [path for path in (*found.values(), listed) if path and path.is_relative_to(project.root)]
    if moved and repository != project.root:
        for path in moved:
            path.unlink()
        owners = github_files.owners_file(repository)
        to_do.insert(
            0, f"Move the rules of {new.folder}.github/CODEOWNERS to {owners}, with /{new.folder} before each."
        )
    conflicts = [name for name, text in texts.items() if _has_markers(text)]
    return Updated(changed, conflicts, to_do)


def refresh_extras(project: ProjectConfig) -> None:
    """Only the requirements file, as models and tasks are usually chosen after `init` has written it."""
    repository = github_files.repository_of(project.root)
    if (path := repository / requirements.FILE).exists() and (given := Given.read(repository)):
        files.write(path, requirements.brought_up_to_date(files.read_text(path), project, given.extras).encode())
        files.write(repository / GIVEN, replace(given, extras=sorted(requirements.needed_by(project))).text.encode())


def needed(project: ProjectConfig) -> Requirements:
    path = github_files.repository_of(project.root) / requirements.FILE
    return Requirements(requirements.for_this_job(files.read_text(path), project))


def _refuse_another_projects(repository: Path, project: ProjectConfig) -> None:
    """If the folder that they name has no project, this one has moved from there."""
    gate = repository / WORKFLOWS / "holdgate-gate.yml"
    if gate.exists() and not github_files.has_workflows(project.root):
        named = re.search(r"cd '?([^'&]+?)'? && holdgate", files.read_text(gate))
        other = (repository / (named[1] if named else "")).resolve()
        if other != project.root and (other / POLICY_FILE).exists():
            raise InputError(f"The workflows in {repository} serve the project in {other}. Run this there.")


def _merged(yours: str, given: str, today: str) -> str:
    if given == today:
        return yours
    if _has_markers(yours):
        raise InputError(f"A workflow in {WORKFLOWS} still has conflict markers. Edit it, and run this again.")
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"yours": yours.replace("\r\n", "\n"), "given": given, "holdgate": today}
        for name, text in sides.items():
            Path(scratch, name).write_bytes(text.removesuffix("\n").encode() + b"\n")
        done = subprocess.run(["git", "merge-file", "--stdout", "--diff3", *sides], cwd=scratch, capture_output=True)
    if not 0 <= done.returncode < 128:  # less is a count of conflicts
        raise UnavailableError(f"git merge-file failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode().replace("\n", "\r\n" if "\r\n" in yours else "\n")


def _has_markers(text: str) -> bool:
    return bool(re.search(r"(?m)^<{7} ", text))


def _holds(path: Path, text: str) -> bool:
    return path.exists() and files.read_text(path).splitlines() == text.splitlines()


def _to_do(listed: str) -> list[str]:
    origin = requirements.installed_from()
    pin = [] if origin and origin in listed else [f"Make {requirements.FILE} install this release of holdgate."]
    return [*pin, "Review the changes, and commit them apart from any change to a prompt."]
