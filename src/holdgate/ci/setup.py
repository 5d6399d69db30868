"""`ci setup`: seals the held-out rows, makes the store branch and CI's keys, and says what is left to do."""

import os
from pathlib import Path

from holdgate import files
from holdgate.ci.update import refresh_extras
from holdgate.errors import InputError, IntegrityError, UnavailableError
from holdgate.heldout import sealing
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.private import read_private, write_private
from holdgate.project import requirements
from holdgate.project.github_files import has_workflows, owners_file, repository_of
from holdgate.project.layout import ProjectConfig, retired_in
from holdgate.project.strict_yaml import Document
from holdgate.results.ci import SetUp
from holdgate.store.folder import Folder
from holdgate.store.git import DEFAULT_BRANCH, GitBranch, git
from holdgate.store.signer import Signer, trusted_signer
from holdgate.store.trust import Trust, TrustedKey

_ROLES = {"HOLDGATE_GATE_KEY": "gate", "HOLDGATE_PUBLISH_KEY": "publish"}


def setup(project: ProjectConfig, backup: Path) -> SetUp:
    """Run again with a new `backup`, and the old held-out key in the environment, it rotates all three keys."""
    backup = backup.expanduser().resolve()
    unfinished = project.workspace / "setup-backup"
    is_resuming = backup.exists() and unfinished.exists() and files.read_bytes(unfinished) == os.fsencode(backup)
    if is_resuming:  # some rows may be sealed to the new key already
        os.environ[sealing.VARIABLE] = (
            f"{os.environ.get(sealing.VARIABLE, '')}\n{_secrets_in(backup)[sealing.VARIABLE]}"
        )
    elif backup.is_relative_to(project.root) or backup.exists():
        raise InputError(f"--backup must name a new file outside the project, and {backup} is not one.")
    heldouts = [HeldOut.locked(task) for task in project.tasks() if HeldOut.exists(task)]
    retired = {path: read_private(path) for folder in project.heldout.glob("*/") for path in retired_in(folder)}
    for heldout in heldouts:
        _ = heldout.rows, heldout.task.history()
        heldout.check_images()
    address = _move_store(project)
    if not Trust.read(project.trust_file).keys:
        trusted_signer(project.trust_file)  # so that the person is not locked out by CI's keys

    if not is_resuming:
        files.write(project.open_workspace() / unfinished.name, os.fsencode(backup))
        made = {sealing.VARIABLE: sealing.new_key()} | {name: Signer.make().secret for name in _ROLES}
        lines = "".join(f"{name}={value}\n" for name, value in made.items())
        files.write(backup, lines.encode(), mode=0o600, replace=False)
    secrets = _secrets_in(backup)  # read back, so that rows are sealed only to a key that was really saved
    public = sealing.public_key_of(secrets[sealing.VARIABLE])
    signers = {name: Signer.of(secrets[name], backup) for name in _ROLES}

    trust = Trust.read(project.trust_file)
    in_use = [key for key in trust.keys if key.name.startswith("ci-") and key.revoked is None]
    old_keys = [key.id for key in in_use if key.public not in [signer.public for signer in signers.values()]]
    for name, signer in signers.items():
        trust = trust.adding(TrustedKey(f"ci-{_ROLES[name]}", signer.public, [_ROLES[name]]))
    files.write(project.trust_file, trust.data)
    text = files.read_text(project.policy_file)
    for name, value in (("store", address), ("seal_to", public)):
        text = Document(project.policy_file, text).with_item(None, name, value)
    files.write(project.policy_file, text.encode())
    for heldout in heldouts:
        heldout.save(public)
    for path, data in retired.items():
        write_private(path, data, public)
    refresh_extras(project)
    unfinished.unlink()
    return SetUp(address, backup, list(secrets), _to_do(project, backup, address, old_keys))


def _secrets_in(backup: Path) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in files.read_text(backup).splitlines())


def _move_store(project: ProjectConfig) -> str:
    if not isinstance(folder := project.store, Folder):
        return project.policy.store
    address = f"git+origin#{DEFAULT_BRANCH}"
    try:
        branch = GitBranch(address, project.root)
    except UnavailableError:
        raise InputError("The store branch needs a git remote named origin. Add one, and run this again.") from None
    stored = {path.relative_to(folder.root).as_posix(): path for path in folder.root.glob("*/*/*.json")}
    contents = {name: files.read_bytes(path) for name, path in stored.items()}
    contents["README.md"] = b"holdgate's signed log and versions. Only holdgate writes here.\n"
    missing = {name: data for name, data in contents.items() if branch.read(name) != data}
    if missing and not branch.create_all(missing):
        raise IntegrityError(
            f"{branch} holds another history. Set `store: {address}` in holdgate.yaml to use that one."
        )
    return address


def _to_do(project: ProjectConfig, backup: Path, address: str, old_keys: list[str]) -> list[str]:
    repository = repository_of(project.root)
    listed = repository / requirements.FILE
    is_installed = listed.exists() and requirements.names_holdgate(files.read_text(listed))
    steps = [
        f"Put {backup} in your password manager. It is the only copy of the key to the held-out rows.",
        "On GitHub, make an environment named holdgate, limited to the default branch. A private repository needs a "
        "paid plan for that.",
        f"Give it the three secrets: gh secret set --env holdgate --env-file {backup}",
        "Add your model provider's key as a repository secret, such as OPENAI_API_KEY.",
        "Allow GitHub Actions to create pull requests, for the scheduled compile.",
        *([] if is_installed else [f"Put holdgate's git address in {requirements.FILE}. Every job fails without it."]),
        f"Put your team in place of @OWNERS in {owners_file(repository)}.",
        "Commit these changes, and push them to the default branch.",
        f"Protect the branch {DEFAULT_BRANCH} from force pushes and deletion.",
        "Only now, since no status can arrive until the workflows are there: on the default branch, require the "
        "status `holdgate` and a review by the code owners.",
        f"Point apps at the store {address}, with the remote's URL for `origin`. artifacts/ is no longer written.",
    ]
    if not has_workflows(project.root):
        steps.insert(1, f"No workflow in {repository}/.github/workflows gates this project. Run `holdgate ci update`.")
    steps += [f"Once CI runs on the new secrets: holdgate keys revoke {key}" for key in old_keys]
    try:
        if git(project.root, "log", "--all", "--format=%h", "-1", "--", "evals/heldout/*/cases.jsonl"):
            steps.append(
                "The rows were committed unsealed, so git's history still has them. Replace them: holdgate rotate TASK"
            )
    except UnavailableError:
        pass  # no commit yet
    return steps
