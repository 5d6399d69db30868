"""The outcomes folder as policy sets it up. Recorded requests and the label queue both live there."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

from holdgate import files
from holdgate.client.outcomes import FORMAT, RETENTION_FILE, Outcomes
from holdgate.data.images import is_picture
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import OutcomesPolicy


def outcomes_of(project: ProjectConfig) -> Outcomes:
    policy = project.policy.outcomes
    redact = partial(redacted, policy.redact)
    outcomes = Outcomes(folder := project.root / policy.folder, redact=redact, keep_days=policy.keep_days)
    if outcomes.days_by_policy() != policy.keep_days:
        files.write(folder / RETENTION_FILE, files.json_bytes({"format": FORMAT, "keep_days": policy.keep_days}))
    return outcomes


def redacted(patterns: list[re.Pattern[str]], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: redacted(patterns, each) for name, each in value.items()}
    if isinstance(value, list):
        return [redacted(patterns, each) for each in value]
    for pattern in patterns if isinstance(value, str) and not is_picture(value) else ():
        value = pattern.sub("[redacted]", value)
    return value


def keep_out_of_git(task: TaskConfig) -> None:
    """`init` has git ignore only the default folder."""
    policy = task.project.policy.outcomes
    ignore = task.project.root / policy.folder / task.name / ".gitignore"
    if policy.folder != OutcomesPolicy().folder and not policy.publish_personal and not ignore.exists():
        with suppress(OSError):  # no outcomes yet, or a folder that is only lent for reading
            ignore.write_text("*\n")
