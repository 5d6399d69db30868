"""`add`: from labelled rows to a frozen task."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.api.add.append import append
from holdgate.api.add.earlier import UNFINISHED, removals
from holdgate.api.add.fields import take_request, take_rows
from holdgate.api.add.function import inputs_of
from holdgate.api.add.later import later_records, later_rows
from holdgate.api.add.origins import with_paths, with_records, with_written_prompts
from holdgate.api.add.prompt import first_prompt, unnamed_labels
from holdgate.api.add.request import check_rows, checked_version
from holdgate.api.add.sides import SHARES, sides_of
from holdgate.api.add.source import Source, named_prompts, program_of, read_rubric, with_fields_of
from holdgate.api.add.unlabelled import was_gated_without_rows
from holdgate.artifact.outputs import STRUCTURES, Output
from holdgate.data import structures
from holdgate.data.arrays import MEANINGS
from holdgate.data.images import Brought
from holdgate.data.rows import Fields, Row
from holdgate.data.table import Record, json_lines
from holdgate.errors import InputError
from holdgate.gate.designs import detectable_gain
from holdgate.heldout.cases import NO_ROWS, HeldOut
from holdgate.progress import Progress
from holdgate.project.layout import JUDGE_FILE, POLICY_FILE, PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.metric import default_metric
from holdgate.project.policy import check_task_name, read_policy
from holdgate.project.prompt import has_request
from holdgate.project.request import Request
from holdgate.project.strict_yaml import Document, dump
from holdgate.project.yaml_edit import with_entries
from holdgate.results.setup import Added, Appended
from holdgate.store.events import Attempt


def add(root: Path, name: str, source: Source, progress: Progress, *, appends: bool) -> Added | Appended:
    source = with_paths(source)
    with files.locked(root):
        project = ProjectConfig.read(root)
        is_first = source.data is not None and name in project.policy.tasks and _has_no_rows(project.task(name))
        if is_first or appends:
            task = _reading(project.task(name), source, appends)
            with files.locked(task.folder):  # as all that change its rows do
                has_learned = task.has_rows and was_gated_without_rows(task)
                result = (_give_rows if is_first and not has_learned else append)(task, source, progress)
            _remember(project.task(name), source.paths)
            return result
        _check_name(project, name)
        return _add(project, name, with_written_prompts(project, source, progress), progress)


def _add(project: ProjectConfig, name: str, source: Source, progress: Progress) -> Added:
    code, entry, described = program_of(project, source)
    prompts = named_prompts(source)
    if prompts:
        source = replace(source, inputs=inputs_of(project, name, entry, code, source.inputs))
    if described:
        source = with_fields_of(described, source)
    source = with_records(project, source, progress)
    taken = (
        take_rows(project, source, described, progress) if source.request is None else take_request(source, progress)
    )
    records, given, fields, request = taken.records, taken.heldout, taken.fields, taken.request
    source = replace(source, inputs=fields.inputs, outputs=list(fields.outputs))
    for column, output in fields.outputs.items():
        if output.type in MEANINGS and column not in source.types:
            progress.note(
                f"{column} has the type {output.type}: {MEANINGS[output.type]}. "
                "To change that, give it the type list, set or any-of in holdgate.yaml."
            )
        elif output.type in STRUCTURES and not source.rubric:
            progress.note(f"{column} has the type {output.type}: {structures.MEANINGS[output.type]}.")
    rows, heldout = _rows(fields, source, records, given, brought := Brought())

    outputs = {column: _describe(output) for column, output in fields.outputs.items()}
    metric = "judge" if source.rubric else default_metric(fields.outputs)
    settings: dict[str, Any] = {"inputs": [*fields.inputs], "input_types": fields.input_types, "outputs": outputs}
    settings |= {"columns": dict(source.paths), "labelled_by": source.labelled_by}
    settings |= {"metric": source.metric[0] if len(source.metric) == 1 else list(source.metric) or metric}
    kind = "function" if prompts else "program"
    settings = {key: value for key, value in (settings | {kind: source.program and entry}).items() if value}
    if not source.program:
        settings["compile"] = {"pick_demos": True}
    document = Document.read(project.policy_file)
    if request:
        document, chosen = _with_model_of(request, document, project, progress)
        settings |= chosen
    policy_text = document.with_item("tasks", name, settings)
    task = ProjectConfig(project.root, read_policy(Document(project.policy_file, policy_text))).task(name)

    if request:
        version = checked_version(name, request, fields, task.named_model)
        check_rows(version, rows + heldout, task.named_model)
    sides = sides_of(task, rows, heldout, source, progress) if rows else {}
    prompt: dict[str, Any]
    if request:
        prompt = {"instructions": request.instructions, "invariants": [], "demos": [], "request": request.body}
    else:
        train, has_tools = sides.get("train", []), "tools" in task.named_model.params
        prompt = (
            {"invariants": []}
            if source.program
            else first_prompt(source, fields, described, taken.system, train, has_tools)
        )
    prompt |= {"prompts": prompts} if prompts else {}
    if not source.program:
        progress.note(
            "A version may pick demos for each input. It then holds the dev and training rows, which every app can "
            "read, except those with card, bank or phone numbers, e-mail addresses or secrets. To keep them private, "
            f"set `pick_demos: false` in {POLICY_FILE}."
        )
    if source.prompt and (unnamed := unnamed_labels(prompt.get("instructions", ""), fields)) and not request:
        progress.note(
            f"The prompt names none of the labels of {unnamed[0]}, and holdgate adds no word to it. "
            f"A model that is not held to them will score little until {task.file(PROMPT_FILE)} lists them."
        )
    if source.program:
        progress.note(f"The task runs its own copy of the code, in {task.folder}. Make later changes there too.")
    if source.program and len(code) > 1:
        progress.note(f"These files go into each version, which every app can read: {', '.join(code)}.")
    contents = {task.file(PROMPT_FILE): dump(prompt).encode()}
    contents |= {task.file(file): text.encode() for file, text in code.items() if source.program}
    if source.rubric:
        model = next(each for each in ("judge", "reflection", task.policy.model) if each in project.policy.models)
        judge = dump({"model": model, "rubric": read_rubric(source.rubric, progress)}).encode()
        contents |= {task.file(JUDGE_FILE): judge, task.cases_file.with_name(JUDGE_FILE): judge}
    _write(task, contents, sides, brought)
    files.write(project.policy_file, policy_text.encode())  # last, as this is what makes the task exist
    return _added(task, sides, len(rows) + len(heldout), progress)


def _rows(
    fields: Fields, source: Source, records: list[Record], given: list[Record], brought: Brought
) -> tuple[list[Row], list[Row]]:
    for table, taken in ((source.data, records), (source.heldout, given)):
        if table is not None:
            brought.take_from(table, taken, fields.input_types)
    fields = replace(fields, shelf=brought)
    return fields.rows(records), fields.rows(given)


def _write(task: TaskConfig, contents: dict[Path, bytes], sides: Mapping[str, list[Row]], brought: Brought) -> None:
    for side, rows in sides.items():
        path = task.cases_file if side == "heldout" else task.file(f"{side}.jsonl")
        contents = contents | {path: json_lines(row.cells for row in rows)}
    for path, data in contents.items():
        # A file with the same content is from an interrupted run.
        if path.exists() and files.digest(files.read_bytes(path)) != files.digest(data):
            raise InputError(f"{path} already exists. Move it away, or choose another name for the task.")
    for path, data in contents.items():
        if path != task.cases_file:
            files.write(path, data)
    if sides:
        task.shelf.store(image for row in sides["train"] + sides["dev"] for image in row.images)
        HeldOut.of(task, contents[task.cases_file], brought).save(task.project.policy.seal_to)


def _added(task: TaskConfig, sides: Mapping[str, list[Row]], given: int, progress: Progress) -> Added:
    outputs = {column: _describe(output) for column, output in task.outputs.items()}
    counts = {side: len(rows) for side, rows in sides.items()} or dict.fromkeys(SHARES, 0)
    gain = detectable_gain(task.policy, sides["heldout"], sides["train"] + sides["dev"], progress) if sides else None
    metric = "+".join(part.scorer for part in task.policy.metric)
    return Added(task.name, counts, outputs, metric, given - sum(counts.values()), gain)


def _has_no_rows(task: TaskConfig) -> bool:
    """As when it was added with no labels. Once it has been gated on rows, only `rotate` brings new ones."""
    if task.lock_file.exists() or (task.has_rows and not (has_request(task) or was_gated_without_rows(task))):
        return False
    attempts = task.history().all(Attempt)
    return task.removal_mark.exists() or all(each.digests["heldout"] == NO_ROWS for each in attempts)


def _reading(task: TaskConfig, source: Source, appends: bool) -> TaskConfig:
    """The task as it reads this one file. Its columns may be named again, to say where in the file they are."""
    bare = Source(source.data, source.inputs, source.outputs, heldout=source.heldout, seed=source.seed)
    named = [*source.inputs, *source.outputs]
    is_its_own = set(source.inputs) <= set(task.policy.inputs) and set(source.outputs) <= set(task.outputs)
    if replace(source, group=None, paths={}) != bare or not is_its_own or (named and not (appends or source.paths)):
        raise InputError(
            f"The task {task.name} already exists, with the inputs {task.policy.inputs} and the outputs "
            f"{list(task.outputs)}. To give it rows, pass only --data and --heldout."
        )
    if source.data is None and source.heldout is None:
        raise InputError("Give the rows with --data, or with --heldout if they are all to be held out.")
    return replace(task, policy=task.policy.model_copy(update={"columns": task.policy.columns | dict(source.paths)}))


def _remember(task: TaskConfig, paths: Mapping[str, str]) -> None:
    if new := {name: path for name, path in paths.items() if name not in task.policy.columns}:
        edited = with_entries(Document.read(task.project.policy_file), ("tasks", task.name, "columns"), new)
        files.write(task.project.policy_file, edited.text.encode())


def _give_rows(task: TaskConfig, source: Source, progress: Progress) -> Added:
    brought = Brought()
    rows, heldout = (
        later_rows(task, later_records(task, table, brought, progress), brought)
        for table in (source.data, source.heldout)
    )
    _write(task, {}, sides := sides_of(task, rows, heldout, source, progress), brought)
    return _added(task, sides, len(rows) + len(heldout), progress)


def _with_model_of(
    request: Request, policy: Document, project: ProjectConfig, progress: Progress
) -> tuple[Document, dict[str, str]]:
    """The policy with an entry for the request's model, and the task's settings that choose it."""
    name, new = request.entry_among(project.policy.models)
    if new:
        policy = Document(policy.path, policy.with_item("models", name, new))
        progress.note(f"The request's model gets the entry {name} in {POLICY_FILE}, with its key in OPENAI_API_KEY.")
    model = read_policy(policy).models[name]
    if unused := [key for key in model.params if key not in request.body]:
        progress.note(f"The request is sent as it is, so without the `{unused[0]}` of the entry {name}.")
    chosen = {} if name == "default" else {"model": name}
    return policy, chosen | ({} if request.model == model.settings["model"] else {"model_name": request.model})


def _check_name(project: ProjectConfig, name: str) -> None:
    try:
        check_task_name(name)
    except ValueError as error:
        raise InputError(f"{name!r} cannot be used: {error}.") from None
    if name.lower() in map(str.lower, project.policy.tasks):
        raise InputError(
            f"The task {name} already exists. To give it more rows, pass only --append and --data. "
            f"To start it again, run `holdgate remove {name}` first."
        )
    if (removals(project.heldout / name) / UNFINISHED).exists():
        raise InputError(f"The removal of {name} was interrupted. Run `holdgate remove {name}` again first.")


def _describe(output: Output) -> dict[str, Any]:
    settings = {
        "type": output.type,
        "values": list(output.values),
        "optional": output.optional,
        "schema": output.json_schema,
    }
    return {key: value for key, value in settings.items() if value}
