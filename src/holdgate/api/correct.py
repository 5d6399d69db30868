"""`correct`: gives training and dev rows other labels, in place. It never opens the held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from holdgate import files
from holdgate.artifact.outputs import Values, as_text, is_blank
from holdgate.data.rows import ids_of, text_of
from holdgate.data.spreadsheet import own_column
from holdgate.data.table import Record, Table, json_lines, name_of
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.results.evaluation import Corrected, Correction

_SIDES = ("train", "dev")


@dataclass(frozen=True)
class _Wanted:
    place: str
    cells: Values  # the outputs to change, as they were written
    text: str = ""  # of the inputs, if a table has those too


def correct(task: TaskConfig, row: str | None, label: object, data: Table | None) -> Corrected:
    """Nothing is written unless every correction is sound."""
    if (row is None) == (data is None) or (data is not None and label is not None):
        raise InputError("Give a row's id and its label, or a file of them with --data.")
    wanted = _in_table(task, data) if data is not None else {str(row): _Wanted(str(row), _cells_of(task, label))}
    task.require_rows()
    with files.locked(task.folder):
        changes = {side: _corrected(task, side, wanted) for side in _SIDES if _names_a_row_of(side, wanted)}
        if unknown := [each for each in wanted if not any(each in rows for rows, _ in changes.values())]:
            raise InputError(
                f"{wanted[unknown[0]].place}: no training or dev row of {task.name} has this id. `holdgate eval "
                f"{task.name}` shows the ids. Held-out rows have none, and are replaced with `holdgate rotate`."
            )
        contents = {
            task.file(f"{side}.jsonl"): json_lines(rows.values()) for side, (rows, made) in changes.items() if made
        }
        for path, content in contents.items():
            files.write(path, content)
    return Corrected(task.name, [each for _, made in changes.values() for each in made], list(contents))


def _names_a_row_of(side: str, wanted: Mapping[str, _Wanted]) -> bool:
    return any(identifier.startswith(f"{side}-") for identifier in wanted)


def _cells_of(task: TaskConfig, label: object) -> Values:
    """From a mapping by output, or from the bare label of a task with one output."""
    names = list(task.outputs)
    if isinstance(label, Mapping) and label and label.keys() <= set(names):
        return dict(label)
    is_bare = not isinstance(label, Mapping) or task.outputs[names[0]].type in ("object", "calls", "any-of")
    if len(names) == 1 and is_bare and not is_blank(label):
        return {names[0]: label}
    found = "none" if is_blank(label) else as_text(label)[:80]
    raise InputError(f"Expected a label for one of the outputs {names}, as in {names[0]}=LABEL; found {found}.")


def _in_table(task: TaskConfig, data: Table) -> dict[str, _Wanted]:
    """An empty cell changes nothing, so a file that `eval` wrote long ago undoes no later correction."""
    wanted: dict[str, _Wanted] = {}
    key = own_column("id", task.fields.names)
    for record in replace(task.fields, inputs=[key], input_types={}, needs_references=True).take_in(data):
        if cells := {name: cell for name in task.outputs if not is_blank(cell := record.cells.get(name))}:
            identifier = as_text(record.cells.get(key, "")).strip().casefold()
            text = text_of({name: record.cells.get(name, "") for name in task.policy.inputs})
            if wanted.setdefault(identifier, _Wanted(f"{record.place}: {identifier}", cells, text)).cells != cells:
                raise InputError(f"{record.place}: {identifier} was given another label above. Keep one of the two.")
    if not wanted:
        raise InputError(f"{name_of(data)}: no row has a label under {list(task.outputs)}. Write the new labels there.")
    return wanted


def _corrected(
    task: TaskConfig, side: str, wanted: Mapping[str, _Wanted]
) -> tuple[dict[str, Values], list[Correction]]:
    """The cells of all the side's rows by id, as they are to be written, and what that changes."""
    rows, made = task.rows(side), []
    by_id = dict(zip(ids_of(rows, side), rows, strict=True))
    cells = {identifier: row.cells for identifier, row in by_id.items()}
    texts = {row.text for row in rows} if any(each.text for each in wanted.values()) else set()
    for identifier, given in wanted.items():
        if not (row := by_id.get(identifier)):
            continue
        if given.text and given.text in texts and given.text != row.text:
            raise InputError(
                f"{given.place}: this id stands beside another row's inputs, as happens when only some columns are "
                "sorted. Have `holdgate eval` write the file again."
            )
        emptied = {name: None for name, cell in given.cells.items() if cell == "null" and task.outputs[name].optional}
        [new] = task.fields.rows([Record(given.place, row.cells | given.cells | emptied)])
        if new.expected != row.expected:
            cells[identifier] = row.cells | {name: new.expected[name] for name in given.cells}
            made.append(Correction(identifier, row.inputs, row.answered({}).expected, new.answered({}).expected))
    return cells, made
