"""The version that a task's files describe, and the candidate that a command is asked to take."""

from pathlib import Path

from holdgate import files
from holdgate.artifact.outputs import ARRAYS
from holdgate.artifact.program import Program, source_digest
from holdgate.artifact.version import Text, Version, text_digest
from holdgate.errors import InputError
from holdgate.models import catalog
from holdgate.progress import Progress
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.prompt import WrittenPrompt, read_program_prompt, read_prompt


def as_written(task: TaskConfig) -> Version:
    """The version that prompt.yaml, holdgate.yaml and any program's code describe."""
    policy = task.policy
    program, prompt = _program_of(task, policy.program) if policy.program else (None, read_prompt(task))
    blank = Version(
        task=task.name,
        model=task.model.model,
        inputs=policy.inputs,
        outputs=task.outputs,
        template=prompt.template,
        instructions="",
        invariants=prompt.invariants,
        params=task.model.params,
        constraint="none"
        if program
        else catalog.constraint_for(task.model, len(task.outputs), fits_a_schema=_fits_a_schema(task)),
        input_types=policy.input_types,
        written=text_digest(prompt.texts),
        predictors=dict(prompt.texts) if program else {},
        program=program,
    )
    try:
        version = blank.with_texts(prompt.texts)
        version.validate()
    except ValueError as error:
        raise InputError(f"{task.file(PROMPT_FILE)}: {error}.") from None
    return version


def _fits_a_schema(task: TaskConfig) -> bool:
    """The schema for several outputs allows only plain values in a list, so it would forbid any other answer."""
    lists = [name for name, output in task.outputs.items() if output.type in ARRAYS and len(task.outputs) > 1]
    rows = task.visible_rows() if lists else []
    return all(
        isinstance(item, str | int | float) for row in rows for name in lists for item in row.expected[name] or ()
    )


def _program_of(task: TaskConfig, entry: str) -> tuple[Program, WrittenPrompt]:
    from holdgate.execute.dspy import description as describing
    from holdgate.execute.sandboxes import sandbox_rules

    source = describing.source_in(task.folder)
    found = describing.describe(entry, source, sandbox_rules(task.project))
    in_code = {name: Text(text.instructions, text.demos) for name, text in found.texts.items()}
    program = Program(entry, source_digest(source), task.policy.adapter, found.dspy, found.fields, source)
    return program, read_program_prompt(task, in_code)


def load_candidate(task: TaskConfig, path: Path | None) -> Version:
    """By default the latest. `prompt` stands for prompt.yaml as it is written."""
    path = path or latest_candidate(task)
    if path is None:
        raise InputError(
            f"{task.name} has no candidate yet. Run `holdgate compile {task.name}`, or pass `--candidate prompt`."
        )
    if path == Path("prompt") or path.resolve() == task.file(PROMPT_FILE):
        return as_written(task)
    candidate = Version.load(files.read_text(path).encode(), path)
    if candidate.task != task.name:
        raise InputError(f"{path} is a candidate for the task {candidate.task!r}, not {task.name}.")
    return candidate


def mention_a_later_edit(task: TaskConfig, progress: Progress) -> None:
    """For a command that takes the latest candidate, where a person may mean the text that they have just written."""
    if path := latest_candidate(task):
        candidate, written = load_candidate(task, path), as_written(task).written
        if written not in (candidate.written, text_digest(candidate.texts)):
            progress.note(
                f"{PROMPT_FILE} has changed since the latest candidate, {candidate.digest[:12]}, which this takes. "
                "To take your text instead, pass `--candidate prompt`."
            )
