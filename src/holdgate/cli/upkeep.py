"""The wording of `merge`, `ci update` and `ci requirements`."""

import shlex

from holdgate.results.upkeep import Merged, Requirements, TaskMerged, Updated


def merged(result: Merged) -> str:
    lines = [line for each in result.tasks for line in _merged(each)]
    if any(each.branches > 1 for each in result.tasks):
        lines.append(
            "Now `git add` the store's folder, and commit. `holdgate ci setup` makes a store that cannot fork."
        )
    return "\n".join(lines) or "There are no tasks yet."


def _merged(result: TaskMerged) -> list[str]:
    if result.branches < 2:
        return [f"{result.task}: the log has no other branch."]
    lines = [
        f"{result.task}: merged {result.branches} branches, and version {result.served} is served.",
        f"  Attempts added from the other: {result.attempts}.",
    ]
    for each in result.withdrawn:
        again = f"holdgate gate {result.task} --candidate {shlex.quote(str(each.candidate))}"
        lines.append(f"  Its version {each.version} ({each.kind}) is withdrawn. To publish it, start with: {again}")
    return lines


def updated(result: Updated) -> str:
    lines = [f"Updated {name}" for name in result.changed if name not in result.conflicts]
    lines += [
        f"CONFLICT in {name}: your lines and holdgate's are both there, between <<<<<<< and >>>>>>>. Edit it."
        for name in result.conflicts
    ]
    return "\n".join([*(lines or ["The workflows are up to date."]), *result.to_do])


def requirements(result: Requirements) -> str:
    return "\n".join(result.lines)
