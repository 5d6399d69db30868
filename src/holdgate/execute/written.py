"""The version that a task's files describe, and the candidate that a command is asked to take."""

from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_draft
from holdgate.artifact.native.requests import check_parameters
from holdgate.artifact.version import Version, text_digest
from holdgate.errors import InputError
from holdgate.execute.chat import with_prompt
from holdgate.execute.kinds import kind_of
from holdgate.progress import Progress
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.prompt import read_invariants, read_prompt
from holdgate.project.strict_yaml import Document


def as_written(task: TaskConfig) -> Version:
    """The version that prompt.yaml, holdgate.yaml and any program's code describe."""
    version = kind_of(task).build(
        task,
        task=task.name,
        model=task.model.model,
        inputs=task.policy.inputs,
        outputs=task.outputs,
        invariants=read_invariants(task),
        params=task.model.params,
        api=task.model.api,
        input_types=task.policy.input_types,
    )
    return _checked(task, version)


def _checked(task: TaskConfig, version: Version) -> Version:
    version = replace(version, written=text_digest(version.texts))
    try:
        version.validate()
        if isinstance(version, Chat) and version.body:
            version.check_as_written()
        if version.api:
            check_parameters(version.api, version.settings)
    except ValueError as error:
        raise InputError(f"{task.file(PROMPT_FILE)}: {error}.") from None
    return version


def as_proposed(task: TaskConfig, document: Document) -> Version:
    """With another prompt.yaml, such as a pull request's. The invariants stay those that have been merged."""
    written = as_written(task)
    return (
        _checked(task, with_prompt(written, task, read_prompt(task, document)))
        if isinstance(written, Chat)
        else written
    )


def load_candidate(task: TaskConfig, path: Path | None) -> Version:
    """By default the latest. `prompt` stands for prompt.yaml as it is written."""
    path = path or latest_candidate(task)
    if path is None:
        raise InputError(
            f"{task.name} has no candidate yet. Run `holdgate compile {task.name}`, or pass `--candidate prompt`."
        )
    if path == Path("prompt") or path.resolve() == task.file(PROMPT_FILE):
        return as_written(task)
    candidate = load_draft(files.read_text(path).encode(), path)
    if candidate.task != task.name:
        raise InputError(f"{path} is a candidate for the task {candidate.task!r}, not {task.name}.")
    return candidate


def mention_a_later_edit(task: TaskConfig, progress: Progress) -> None:
    """For a command that takes the latest candidate, where a person may mean the text that they have just written."""
    if path := latest_candidate(task):
        candidate, written = load_candidate(task, path), as_written(task)
        if written.written not in (candidate.written, text_digest(candidate.texts)) or written.frame != candidate.frame:
            progress.note(
                f"{PROMPT_FILE} has changed since the latest candidate, {candidate.digest[:12]}, which this takes. "
                "To take your text instead, pass `--candidate prompt`."
            )
