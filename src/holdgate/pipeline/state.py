"""A task's present state, as every command sees it: log, rows, candidate and sandbox rules."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from holdgate import clock, files
from holdgate.artifact.outputs import ARRAYS
from holdgate.artifact.program import Program, source_digest
from holdgate.artifact.version import Text, Version, text_digest
from holdgate.data.rows import Row
from holdgate.data.table import parse_json_lines
from holdgate.errors import InputError
from holdgate.models import catalog
from holdgate.project.layout import PROMPT_FILE, RULES_FILE, Project, Task
from holdgate.project.prompt import WrittenPrompt, read_invariants, read_program_prompt, read_prompt
from holdgate.report.progress import Progress
from holdgate.report.tracking import Run, Served, recorder
from holdgate.store.history import History

_last_read: dict[str, tuple[object, list[Row]]] = {}


def history_of(task: Task) -> History:
    return History(task.project.store, task.name, task.project.trust_file, task.workspace)


def recording(project: Project, progress: Progress) -> AbstractContextManager[Callable[[Run | Served], None]]:
    return recorder(project.root, project.policy.mlflow == "on", progress.note)


def rows_of(task: Task, side: str) -> list[Row]:
    """Each step of a command asks anew, so rows are parsed again only if they have changed."""
    path = task.file(f"{side}.jsonl")
    data = files.read_bytes(path)
    if _last_read.get(side, (None,))[0] != (key := (path, files.digest(data), task.fields)):
        _last_read[side] = key, task.fields.rows(parse_json_lines(data, path, task.fields.required))
    return _last_read[side][1]


def visible_rows(task: Task) -> list[Row]:
    return rows_of(task, "train") + rows_of(task, "dev")


def last_cycle_file(task: Task) -> Path:
    return task.workspace / "last-cycle.json"


def retired_files(task: Task) -> list[Path]:
    """Earlier held-out sets, by the names that they have when not sealed."""
    folder = task.cases_file.with_name("retired")
    return sorted(
        {folder / path.name.removesuffix(".age") for path in folder.glob("*.jsonl*") if not path.name.startswith(".")}
    )


def standing_rules(task: Task) -> list[str]:
    path = task.file(RULES_FILE)
    return [line.strip() for line in files.read_text(path).splitlines() if line.strip()] if path.exists() else []


def as_written(task: Task) -> Version:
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


def _fits_a_schema(task: Task) -> bool:
    """The schema for several outputs allows only plain values in a list, so it would forbid any other answer."""
    lists = [name for name, output in task.outputs.items() if output.type in ARRAYS and len(task.outputs) > 1]
    rows = visible_rows(task) if lists else []
    return all(
        isinstance(item, str | int | float) for row in rows for name in lists for item in row.expected[name] or ()
    )


def _program_of(task: Task, entry: str) -> tuple[Program, WrittenPrompt]:
    from holdgate.pipeline import access, describing  # these bring in asyncio, which light commands do without

    source = describing.source_in(task.folder)
    found = describing.describe(entry, source, access.sandbox_rules(task.project))
    in_code = {name: Text(text.instructions, text.demos) for name, text in found.texts.items()}
    program = Program(entry, source_digest(source), task.policy.adapter, found.dspy, found.fields, source)
    return program, read_program_prompt(task, in_code)


def save_candidate(task: Task, candidate: Version) -> Path:
    """Keep a candidate under its digest, and make it the latest."""
    task.project.open_workspace()
    path = task.workspace / "candidates" / f"{candidate.digest[:12]}.json"
    files.write(path, candidate.data)
    files.write(task.workspace / "latest", path.name.encode())
    return path


def latest_candidate(task: Task) -> Path | None:
    pointer = task.workspace / "latest"
    return task.workspace / "candidates" / files.read_text(pointer) if pointer.exists() else None


def load_candidate(task: Task, path: Path | None) -> Version:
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


def mention_a_later_edit(task: Task, progress: Progress) -> None:
    """For a command that takes the latest candidate, where a person may mean the text that they have just written."""
    if path := latest_candidate(task):
        candidate, written = load_candidate(task, path), as_written(task).written
        if written not in (candidate.written, text_digest(candidate.texts)):
            progress.note(
                f"{PROMPT_FILE} has changed since the latest candidate, {candidate.digest[:12]}, which this takes. "
                "To take your text instead, pass `--candidate prompt`."
            )


def reuse_seconds(history: History, most: float) -> float:
    """How old a cached reply may be. A loss on live outcomes suggests that the model has changed behind its name."""
    losses = [datetime.fromisoformat(each.at) for each in history.of_kind("rollback") if "undoes" in each.body]
    return min([most, *((clock.now() - at).total_seconds() for at in losses)])


def policy_digest(task: Task) -> str:
    """Names every setting that a verdict depends on. Endpoints are left out, so an outage can be mended."""
    settings = task.policy.model_dump(include={"inputs", "outputs", "metric", "freedom", "gate"}, exclude_defaults=True)
    # Which entry is the judge's is locked with the grader; what the entries are is policy.
    judges = {name: model.settings for name, model in task.project.policy.models.items() if task.policy.uses_judge}
    return files.digest_of([settings, judges, read_invariants(task), task.project.policy.sandbox])
