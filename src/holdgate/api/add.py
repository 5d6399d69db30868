"""`add`: from labelled rows to a frozen task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from holdgate import files
from holdgate.api.add_function import check_names, inputs_of
from holdgate.artifact.outputs import Output, Outputs, OutputType, is_blank
from holdgate.artifact.version import variables
from holdgate.data.arrays import MEANINGS
from holdgate.data.infer import infer_input, infer_output
from holdgate.data.rows import Fields, Row
from holdgate.data.split import apart_from, split
from holdgate.data.table import Record, Table, json_lines, name_of, read_table
from holdgate.errors import InputError
from holdgate.execute.dspy.description import Description, describe
from holdgate.execute.sandboxes import sandbox_rules
from holdgate.execute.source import source_from
from holdgate.gate.designs import detectable_gain
from holdgate.heldout.cases import HeldOut
from holdgate.progress import Progress
from holdgate.project.layout import JUDGE_FILE, PROMPT_FILE, ProjectConfig
from holdgate.project.policy import check_task_name, read_policy
from holdgate.project.strict_yaml import Document, dump
from holdgate.results.setup import Added
from holdgate.scorers.scale import scale_of

SHARES = {"heldout": 0.4, "train": 0.35, "dev": 0.25}
MIN_ROWS = 3  # on each side


@dataclass(frozen=True)
class Source:
    data: Table
    inputs: Sequence[str]
    outputs: Sequence[str]
    prompt: str | Path | Mapping[str, str | Path] | None = None  # by name, for a function
    heldout: Table | None = None
    rubric: str | Path | None = None
    program: str | None = None  # FILE.py:NAME, kept as a program
    from_dspy: str | None = None  # FILE.py:NAME, turned into a plain prompt
    types: Mapping[str, OutputType] = field(default_factory=dict)
    seed: int = 0


def add(project: ProjectConfig, name: str, source: Source, progress: Progress) -> Added:
    code, entry, described = _program_of(project, source)
    prompts = _named_prompts(source)
    if prompts:
        source = replace(source, inputs=inputs_of(project, name, entry, code, source.inputs))
    if described:
        source = _with_fields_of(described, source)
    _check_request(project, name, source)
    columns = [*source.inputs, *([] if source.rubric else source.outputs)]
    records = read_table(source.data, columns)
    given = [] if source.heldout is None else read_table(source.heldout, columns)
    fields = _infer_fields(records + given, source, described if source.from_dspy else None)
    for column, output in fields.outputs.items():
        if output.type in MEANINGS and column not in source.types:
            progress.note(
                f"{column} has the type {output.type}: {MEANINGS[output.type]}. "
                "To change that, give it the type list, set or any-of in holdgate.yaml."
            )
    sides = _sides(fields.rows(records), fields.rows(given), fields.outputs, source)

    outputs = {column: _describe(output) for column, output in fields.outputs.items()}
    metric = "judge" if source.rubric else "exact" if len(outputs) == 1 else "field_accuracy"
    settings = {"inputs": [*fields.inputs], "input_types": fields.input_types, "outputs": outputs, "metric": metric}
    kind = "function" if prompts else "program"
    settings = {key: value for key, value in (settings | {kind: source.program and entry}).items() if value}
    policy_text = Document.read(project.policy_file).with_item("tasks", name, settings)
    task = ProjectConfig(project.root, read_policy(Document(project.policy_file, policy_text))).task(name)

    prompt = {"invariants": []} if source.program else _prompt(source, fields, described, progress)
    prompt |= {"prompts": prompts} if prompts else {}
    if source.program and len(code) > 1:
        progress.note(f"These files go into each version, which every app can read: {', '.join(code)}.")
    contents = {
        task.file(PROMPT_FILE): dump(prompt).encode(),
        task.cases_file: json_lines(row.cells for row in sides["heldout"]),
    }
    contents |= {task.file(f"{side}.jsonl"): json_lines(row.cells for row in sides[side]) for side in ("train", "dev")}
    contents |= {task.file(file): text.encode() for file, text in code.items() if source.program}
    if source.rubric:
        model = next(each for each in ("judge", "reflection", task.policy.model) if each in project.policy.models)
        judge = dump({"model": model, "rubric": _read_rubric(source.rubric, progress)}).encode()
        contents |= {task.file(JUDGE_FILE): judge, task.cases_file.with_name(JUDGE_FILE): judge}
    for path, data in contents.items():
        # A file with the same content is from an interrupted run.
        if path.exists() and files.digest(files.read_bytes(path)) != files.digest(data):
            raise InputError(f"{path} already exists. Move it away, or choose another name for the task.")
    cases = contents.pop(task.cases_file)
    for path, data in contents.items():
        files.write(path, data)
    HeldOut.of(task, cases).save(project.policy.seal_to)
    files.write(project.policy_file, policy_text.encode())  # last, as this is what makes the task exist

    counts = {side: len(rows) for side, rows in sides.items()}
    gain = detectable_gain(task.policy, sides["heldout"], sides["train"] + sides["dev"], progress)
    return Added(name, counts, outputs, metric, len(records) + len(given) - sum(counts.values()), gain)


def _program_of(project: ProjectConfig, source: Source) -> tuple[dict[str, str], str, Description | None]:
    """The program's files, its entry within a task's folder, and what it holds."""
    is_function = isinstance(source.prompt, Mapping)
    if is_function and not source.program:
        raise InputError("Prompts with names are for a function. Give it as --program FILE.py:NAME.")
    if sum(map(bool, (source.prompt and not is_function, source.program, source.from_dspy))) > 1:
        raise InputError("Give only one of --prompt, --program and --from-dspy. A function takes --prompt NAME=FILE.")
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


def _check_request(project: ProjectConfig, name: str, source: Source) -> None:
    try:
        check_task_name(name)
    except ValueError as error:
        raise InputError(f"{name!r} cannot be used: {error}.") from None
    if name.lower() in map(str.lower, project.policy.tasks):
        raise InputError(
            f"The task {name} already exists. Choose another name or, to start it again, remove it from "
            f"{project.policy_file} and delete compile/{name}/ and evals/heldout/{name}/."
        )
    columns = [column.casefold() for column in (*source.inputs, *source.outputs)]
    if not source.inputs or not source.outputs or len(set(columns)) < len(columns):
        raise InputError("--inputs and --outputs must each name at least one column, and no column twice.")
    if not set(source.types.values()) <= set(get_args(OutputType)):
        raise InputError(f"--types takes COLUMN=TYPE, where TYPE is one of {', '.join(get_args(OutputType))}.")
    if unknown := source.types.keys() - set(source.outputs):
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
            f"{name_of(source.data)}: too few distinct rows. With duplicates and groups kept together they split into "
            f"{counts}, and each side needs at least {MIN_ROWS}."
        )
    return sides


def _prompt(source: Source, fields: Fields, described: Description | None, progress: Progress) -> dict[str, Any]:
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
        if named := [
            name for name in source.inputs if name in variables(instructions) or f"{{{name}}}" in instructions
        ]:
            progress.note(
                f"The prompt has a placeholder for {named[0]}. Instructions are sent as written and the inputs follow "
                f"as the user's message, so move that part to `template` in {PROMPT_FILE}."
            )
    elif len(fields.outputs) > 1:
        instructions = f"Read the {inputs}, and give the {', '.join(fields.outputs)}."
    else:
        instructions = f"Read the {inputs}, and reply with {only}."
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
    settings = {"type": output.type, "values": list(output.values), "optional": output.optional}
    return {key: value for key, value in settings.items() if value}
