"""`add`: from labelled rows to a frozen task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from holdgate import files
from holdgate.api import add_request
from holdgate.api.add_function import check_names, inputs_of
from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import STRUCTURES, Output, Outputs, OutputType, is_blank
from holdgate.data import structures
from holdgate.data.arrays import MEANINGS
from holdgate.data.images import Brought
from holdgate.data.infer import infer_input, infer_output
from holdgate.data.rows import Fields, Row
from holdgate.data.split import apart_from, split
from holdgate.data.table import Record, Table, json_lines, name_of, read_table
from holdgate.errors import InputError
from holdgate.execute.dspy.description import Description, describe
from holdgate.execute.sandboxes import sandbox_rules
from holdgate.execute.source import source_from
from holdgate.execute.written import as_written
from holdgate.gate.designs import detectable_gain
from holdgate.heldout.cases import HeldOut
from holdgate.progress import Progress
from holdgate.project.layout import JUDGE_FILE, POLICY_FILE, PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.metric import default_metric
from holdgate.project.policy import check_task_name, read_policy
from holdgate.project.prompt import has_request
from holdgate.project.request import Given, Request
from holdgate.project.strict_yaml import Document, dump
from holdgate.results.setup import Added
from holdgate.scorers.scale import scale_of
from holdgate.store.events import Attempt

SHARES = {"heldout": 0.4, "train": 0.35, "dev": 0.25}
MIN_ROWS = 3  # on each side


@dataclass(frozen=True)
class Source:
    data: Table | None
    inputs: Sequence[str]
    outputs: Sequence[str]
    prompt: str | Path | Mapping[str, str | Path] | None = None  # by name, for a function
    heldout: Table | None = None
    rubric: str | Path | None = None
    program: str | None = None  # FILE.py:NAME, kept as a program
    from_dspy: str | None = None  # FILE.py:NAME, turned into a plain prompt
    types: Mapping[str, OutputType] = field(default_factory=dict)
    seed: int = 0
    request: Given | None = None

    @property
    def place(self) -> Path:
        return name_of([] if self.data is None else self.data)


@dataclass(frozen=True)
class _Taken:
    """What a source comes to."""

    records: list[Record]
    heldout: list[Record]
    fields: Fields
    request: Request | None = None
    system: str | None = None  # that of rows which are whole chats


def add(project: ProjectConfig, name: str, source: Source, progress: Progress) -> Added:
    if source.data is not None and name in project.policy.tasks and _has_no_rows(project.task(name)):
        return _give_rows(project.task(name), source, progress)
    code, entry, described = _program_of(project, source)
    prompts = _named_prompts(source)
    if prompts:
        source = replace(source, inputs=inputs_of(project, name, entry, code, source.inputs))
    if described:
        source = _with_fields_of(described, source)
    _check_name(project, name)
    taken = _take(project, source, described, progress) if source.request is None else _take_request(source, progress)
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
    settings = {"inputs": [*fields.inputs], "input_types": fields.input_types, "outputs": outputs, "metric": metric}
    kind = "function" if prompts else "program"
    settings = {key: value for key, value in (settings | {kind: source.program and entry}).items() if value}
    document = Document.read(project.policy_file)
    if request:
        document, chosen = _with_model_of(request, document, project, progress)
        settings |= chosen
    policy_text = document.with_item("tasks", name, settings)
    task = ProjectConfig(project.root, read_policy(Document(project.policy_file, policy_text))).task(name)

    if request:
        version = add_request.checked_version(name, request, fields, task.model)
        add_request.check_rows(version, rows + heldout, task.model)
    sides = _sides(rows, heldout, fields.outputs, source) if rows else {}
    if request:
        prompt = {"instructions": request.instructions, "invariants": [], "demos": [], "request": request.body}
    else:
        train, has_tools = sides["train"], "tools" in task.model.params
        prompt = (
            {"invariants": []} if source.program else _prompt(source, fields, described, taken.system, train, has_tools)
        )
    prompt |= {"prompts": prompts} if prompts else {}
    if source.program and len(code) > 1:
        progress.note(f"These files go into each version, which every app can read: {', '.join(code)}.")
    contents = {task.file(PROMPT_FILE): dump(prompt).encode()}
    contents |= {task.file(file): text.encode() for file, text in code.items() if source.program}
    if source.rubric:
        model = next(each for each in ("judge", "reflection", task.policy.model) if each in project.policy.models)
        judge = dump({"model": model, "rubric": _read_rubric(source.rubric, progress)}).encode()
        contents |= {task.file(JUDGE_FILE): judge, task.cases_file.with_name(JUDGE_FILE): judge}
    _write(task, contents, sides, brought)
    files.write(project.policy_file, policy_text.encode())  # last, as this is what makes the task exist
    return _added(task, sides, len(rows) + len(heldout), metric, progress)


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


def _added(task: TaskConfig, sides: Mapping[str, list[Row]], given: int, metric: str, progress: Progress) -> Added:
    outputs = {column: _describe(output) for column, output in task.outputs.items()}
    counts = {side: len(rows) for side, rows in sides.items()} or dict.fromkeys(SHARES, 0)
    gain = detectable_gain(task.policy, sides["heldout"], sides["train"] + sides["dev"], progress) if sides else None
    return Added(task.name, counts, outputs, metric, given - sum(counts.values()), gain)


def _has_no_rows(task: TaskConfig) -> bool:
    """As when it was added from its request alone. Once it has been gated, only `rotate` brings held-out rows."""
    return not task.lock_file.exists() and has_request(task) and not task.history().all(Attempt)


def _give_rows(task: TaskConfig, source: Source, progress: Progress) -> Added:
    if replace(source, data=None, heldout=None, seed=0) != Source(None, [], []):
        raise InputError(f"The task {task.name} already exists. To give it its rows, pass only --data and --heldout.")
    fields, version = task.fields, as_written(task)
    records, given = ([] if table is None else fields.take_in(table) for table in (source.data, source.heldout))
    if isinstance(version, Chat):
        add_request.as_when_added(version, records + given)
    rows, heldout = _rows(fields, source, records, given, brought := Brought())
    if isinstance(version, Chat):
        add_request.check_rows(version, rows + heldout, task.model)
    _write(task, {}, sides := _sides(rows, heldout, fields.outputs, source), brought)
    return _added(task, sides, len(rows) + len(heldout), task.policy.metric[0].scorer, progress)


def _read(source: Source, columns: Sequence[str]) -> tuple[list[Record], list[Record]]:
    records, given = ([] if table is None else read_table(table, columns) for table in (source.data, source.heldout))
    return records, given


def _take(project: ProjectConfig, source: Source, described: Description | None, progress: Progress) -> _Taken:
    if source.data is None:
        raise InputError("Give the labelled rows with --data, or the app's own request with --request.")
    labels = [] if source.rubric else source.outputs
    records, given = _read(source, list(dict.fromkeys([*source.inputs, *labels])) or ["messages"])
    model, chats = project.policy.models.get("default"), None
    if model and not (source.program or source.from_dspy):
        is_judged = bool(source.rubric)
        chats = add_request.read_chats(
            records + given, source.inputs, source.outputs, model, progress, is_judged=is_judged
        )
    words = _read_words(source.prompt) if source.prompt and isinstance(source.prompt, str | Path) else None
    add_request.refuse_placeholders(words or "", list(records[0].cells))
    if chats and chats.body and model:
        request = add_request.request_for(chats.body, words or chats.system, model)
        return _with_request(request, records, given, replace(source, inputs=[], outputs=chats.outputs), progress)
    if chats:
        source = replace(source, inputs=chats.inputs, outputs=chats.outputs)
    images = _images_of_a_function(source, records + given)
    source = replace(source, types={name: kind for name, kind in source.types.items() if name not in images})
    _check_columns(source.inputs, source.outputs, source.types)
    fields = _infer_fields(records + given, source, described if source.from_dspy else None)
    fields = replace(fields, input_types={**fields.input_types, **dict.fromkeys(images, "image")})
    return _Taken(records, given, fields, system=chats.system if chats else None)


def _images_of_a_function(source: Source, records: list[Record]) -> list[str]:
    """No request says which of its inputs are images, so those are the ones declared, or given as data URLs."""

    def is_image(name: str) -> bool:
        cells = [str(cell) for record in records if not is_blank(cell := record.cells.get(name))]
        is_inline = bool(cells) and all(cell.startswith("data:image/") for cell in cells)
        return str(source.types.get(name)) == "image" or is_inline

    return list(filter(is_image, source.inputs)) if isinstance(source.prompt, Mapping) else []


def _take_request(source: Source, progress: Progress) -> _Taken:
    request = Request.read(source.request or {})
    if source.inputs and sorted(source.inputs) != sorted(request.variables):
        raise InputError(f"The inputs are the request's variables, {request.variables}. Leave out --inputs.")
    if source.data is None and source.heldout is not None:
        raise InputError("--heldout goes with --data.")
    records, given = _read(source, [*request.variables, *([] if source.rubric else source.outputs)])
    return _with_request(request, records, given, source, progress)


def _with_request(
    request: Request, records: list[Record], given: list[Record], source: Source, progress: Progress
) -> _Taken:
    columns = {name for record in records for name in record.cells}
    if records and (absent := [name for name in request.variables if name not in columns]):
        raise InputError(
            f"{records[0].place}: no field {absent[0]!r}, which the request has as a variable. "
            f"It has {list(records[0].cells)}."
        )
    if source.outputs:
        _check_columns(request.variables, source.outputs, source.types)
    is_sheet = source.place.suffix.lower() in (".csv", ".tsv", ".xlsx")
    kinds = request.inputs(records + given, all_text=is_sheet)
    fields = add_request.fields_of(
        request, records + given, kinds, source.outputs, source.types, is_judged=bool(source.rubric), progress=progress
    )
    _check_columns(fields.inputs, list(fields.outputs), source.types)
    return _Taken(records, given, fields, request)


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


def _program_of(project: ProjectConfig, source: Source) -> tuple[dict[str, str], str, Description | None]:
    """The program's files, its entry within a task's folder, and what it holds."""
    is_function = isinstance(source.prompt, Mapping)
    if is_function and not source.program:
        raise InputError("Prompts with names are for a function. Give it as --program FILE.py:NAME.")
    if (
        sum(
            map(bool, (source.prompt and not is_function, source.program, source.from_dspy, source.request is not None))
        )
        > 1
    ):
        raise InputError(
            "Give only one of --prompt, --request, --program and --from-dspy. A function takes --prompt NAME=FILE."
        )
    if not (given := source.program or source.from_dspy):
        return {}, "", None
    file, _, name = given.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Expected a program as FILE.py:NAME, found {given!r}.")
    code, entry = source_from(Path(file)), f"{Path(file).name}:{name}"
    if is_function:
        return code, entry, None
    return code, entry, describe(entry, code, sandbox_rules(project), to_run=bool(source.program))


def _named_prompts(source: Source) -> dict[str, str]:
    if not isinstance(source.prompt, Mapping):
        return {}
    check_names(source.prompt)
    return {name: _read_exactly(given) for name, given in source.prompt.items()}


def _with_fields_of(described: Description, source: Source) -> Source:
    if len(described.fields) > 1:
        if source.from_dspy:
            raise InputError(f"{source.from_dspy} has {len(described.fields)} predictors. Use --program for it.")
        return source
    [sides] = described.fields.values()
    outputs = [name for name in sides["outputs"] if name != "reasoning"]
    return replace(source, inputs=source.inputs or sides["inputs"], outputs=source.outputs or outputs)


def _check_name(project: ProjectConfig, name: str) -> None:
    try:
        check_task_name(name)
    except ValueError as error:
        raise InputError(f"{name!r} cannot be used: {error}.") from None
    if name.lower() in map(str.lower, project.policy.tasks):
        raise InputError(
            f"The task {name} already exists. Choose another name or, to start it again, remove it from "
            f"{project.policy_file} and delete compile/{name}/ and evals/heldout/{name}/."
        )


def _check_columns(inputs: Sequence[str], outputs: Sequence[str], types: Mapping[str, OutputType]) -> None:
    columns = [column.casefold() for column in (*inputs, *outputs)]
    if not inputs or not outputs or len(set(columns)) < len(columns):
        raise InputError("--inputs and --outputs must each name at least one column, and no column twice.")
    if not set(types.values()) <= set(get_args(OutputType)):
        raise InputError(f"--types takes COLUMN=TYPE, where TYPE is one of {', '.join(get_args(OutputType))}.")
    if unknown := types.keys() - set(outputs):
        raise InputError(f"--types names {min(unknown)!r}, which is not among --outputs.")


def _infer_fields(records: list[Record], source: Source, signature: Description | None) -> Fields:
    outputs = {}
    for name in source.outputs:
        declared = signature.last_fields.get(name) if signature else None
        given = source.types.get(name)
        if declared and declared.type != "text" and not given:
            outputs[name] = declared.output
        elif source.rubric and any(is_blank(record.cells.get(name)) for record in records):
            outputs[name] = Output(given if given and given != "enum" else "text")
        else:
            outputs[name] = infer_output(records, name, given, alone=len(source.outputs) == 1)
    kinds = {} if source.program else {name: kind for name in source.inputs if (kind := infer_input(records, name))}
    return Fields(source.inputs, outputs, kinds, needs_references=not source.rubric)


def _sides(rows: list[Row], given: list[Row], outputs: Outputs, source: Source) -> dict[str, list[Row]]:
    if given:
        sides = {"heldout": given, **split(apart_from(rows, given), outputs, {"train": 0.6, "dev": 0.4}, source.seed)}
    else:
        sides = split(rows, outputs, SHARES, source.seed)
    if min(map(len, sides.values())) < MIN_ROWS:
        counts = ", ".join(f"{len(part)} {side}" for side, part in sides.items())
        raise InputError(
            f"{source.place}: too few distinct rows. With duplicates and groups kept together they split into "
            f"{counts}, and each side needs at least {MIN_ROWS}."
        )
    return sides


def _prompt(
    source: Source, fields: Fields, described: Description | None, system: str | None, train: list[Row], has_tools: bool
) -> dict[str, Any]:
    inputs, demos = " and ".join(source.inputs), []
    only = f"only the {source.outputs[0]}: {fields.outputs[source.outputs[0]].description}"
    if described:
        [text] = described.texts.values()
        notes = [
            f"{name}: {each.note}" for name, each in described.last_fields.items() if each.note and name in fields.names
        ]
        if len(fields.outputs) == 1:
            notes.append(f"Reply with {only}.")
        instructions = "\n".join([text.instructions, *notes])
        demos = [{name: demo[name] for name in fields.names} for demo in text.demos if demo.keys() >= set(fields.names)]
    elif isinstance(source.prompt, str | Path) and source.prompt:
        instructions = _read_words(source.prompt)
    elif system:
        instructions = system
    elif has_tools and any(output.type == "calls" for output in fields.outputs.values()):
        instructions = "Use a tool when one fits."
    else:
        wanted = f"give the {', '.join(fields.outputs)}" if len(fields.outputs) > 1 else f"reply with {only}"
        forms = structures.forms_in_words(fields.outputs, [row.demo for row in train])
        instructions = "\n".join([f"Read the {inputs}, and {wanted}.", *forms])
    return {"instructions": instructions, "invariants": [], "demos": demos}


def _read_words(given: str | Path) -> str:
    return _read_exactly(given).strip()


def _read_exactly(given: str | Path) -> str:
    if isinstance(given, str) and re.fullmatch(r"\S{1,200}\.(txt|md)", given):
        raise InputError(f"Expected the text itself, found {given!r}. To read that file, pass Path({given!r}).")
    text = given if isinstance(given, str) else files.read_text(given)
    if not text.strip():
        raise InputError("The given text is empty." if isinstance(given, str) else f"{given}: the file is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_rubric(given: str | Path, progress: Progress) -> str:
    rubric = _read_words(given)
    try:
        progress.note(f"The judge will give {scale_of(rubric)}.")
    except ValueError as error:
        raise InputError(f"{'The rubric' if isinstance(given, str) else given}: {error}.") from None
    return rubric


def _describe(output: Output) -> dict[str, Any]:
    settings = {
        "type": output.type,
        "values": list(output.values),
        "optional": output.optional,
        "schema": output.json_schema,
    }
    return {key: value for key, value in settings.items() if value}
