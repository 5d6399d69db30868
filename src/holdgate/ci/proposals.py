"""Which passed candidate a pull request stands for. "Update branch" and a rebase change its commit, and not that."""

from holdgate.artifact.version import Version
from holdgate.ci.changes import Change
from holdgate.errors import UnavailableError
from holdgate.project.layout import TaskConfig
from holdgate.publish.passes import proposed
from holdgate.store.events import Proposal
from holdgate.store.git import git

_MOST_COMPARED = 20


def passed_for(change: Change, task: TaskConfig) -> Version | None:
    """What passed for this commit, or for an earlier one with the same prompt and the same edits to the task."""
    history = task.history()
    if candidate := proposed(history, change.head):
        return candidate
    published = {each.digest for each in history.state.versions}
    waiting = [each for each in history.all(Proposal) if each.digest not in published][-_MOST_COMPARED:]
    if not (waiting and change.of(task)):
        return None
    same = next((each for each in reversed(waiting) if _is_same(change, task, each.commit)), None)
    return history.version(same) if same else None


def _is_same(change: Change, task: TaskConfig, commit: str) -> bool:
    try:
        git(change.project.root, "fetch", "--quiet", "--no-tags", "origin", commit)  # after a rebase, no branch has it
        since = Change(change.project, commit, change.head, is_direct=True)
        return not (since.edits_prompt(task) or since.of(task) & change.of(task))
    except UnavailableError:
        return False
