"""`label`, and the queue behind it and the review page. None of it needs a key, or calls a model."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.api.label import sheet
from holdgate.api.label.reading import read_given
from holdgate.data.table import Table, name_of
from holdgate.errors import InputError
from holdgate.gate.digests import setting_of, what_changed
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.queue import Wait, waits_of
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import SKIP, Given, Labelled, Queue, QueuedOutput, QueuedRow

_PROBLEMS_SHOWN = 20
_IS_FINAL = "the gate has read this row's label, so it is final"


def label(task: TaskConfig, file: str | os.PathLike[str] | None, data: Table | None, learn: bool) -> Labelled:
    if sum([file is not None, data is not None, learn]) != 1:
        raise InputError("Give one of --export FILE, --data FILE and --learn.")
    if learn:
        from holdgate.live.learn import learn_from_traffic  # it needs numpy, and the rest does not

        with files.locked(task.folder):
            return replace(learn_from_traffic(task), labels_wanted=queue(task).labels_wanted)
    return export(task, file or "") if data is None else take_in(task, data)


def queue(task: TaskConfig) -> Queue:
    history, again = task.history(), f"`holdgate gate {task.name} --traffic`"
    outputs = {
        name: QueuedOutput(each.type, list(each.values), each.optional, each.description, each.json_schema)
        for name, each in task.outputs.items()
    }
    waits = waits_of(task, history, with_expired=True)
    wait = next((each for each in waits if not each.has_expired), None)
    if waits and not wait and not waits[0].decision:
        reason = f"The gate that began to wait on {waits[0].attempt.day} is past `keep_days`, so its rows are deleted."
        return Queue(task.name, "empty", f"{reason} {again} starts the next attempt.", outputs)
    if wait is None or wait.decision:
        return Queue(task.name, "empty", f"No gate of {task.name} waits for labels. {again} starts one.", outputs)
    digests = wait.attempt.digests
    found = Queue(task.name, "stale", "", outputs, attempt=wait.attempt.attempt, candidate=digests["candidate"])
    if what := what_changed(digests, {"control": history.served.digest, **setting_of(HeldOut.if_any(task))}):
        reason = f"The {what} has changed since the gate began to wait. Change it back, or start anew with {again}."
        return replace(found, reason=reason)
    questions, journal = wait.questions, wait.journal()
    rows = [replace(row, given=journal.given.get(key), final=key in journal.final) for key, row in questions.items()]
    wanted = sum(row.given is None for row in rows)
    found = replace(found, rows=rows, labels_given=len(rows) - wanted, labels_wanted=wanted)
    if wanted:
        return replace(found, state="waiting", reason=f"The gate waits for {wanted:,} of {len(rows):,} rows.")
    return replace(found, state="ready", reason=f"No row waits for a label. {again} goes on.")


def give(task: TaskConfig, identifier: str, given: Given | None) -> QueuedRow:
    wait = next((each for each in _kept(task) if identifier in each.questions), None)
    if wait is None:
        raise InputError(f"No row of {task.name} with the id {identifier[:40]!r} waits for a label.")
    row, place = wait.questions[identifier], f"Row {identifier}"
    value = None if given is None else read_given(task, row, given, place)
    wait.give({identifier: value})
    journal = wait.journal()  # afterwards, since the gate may have read the row meanwhile
    if journal.given.get(identifier) != value:
        raise InputError(f"{place}: {_IS_FINAL}.")
    return replace(row, given=value, final=identifier in journal.final)


def export(task: TaskConfig, file: str | os.PathLike[str]) -> Labelled:
    waiting, path = queue(task), Path(file)
    if waiting.state != "waiting":
        raise InputError(waiting.reason)
    data, backup = sheet.content(task, [row for row in waiting.rows if row.given is None], path), None
    if path.is_file() and _holds_more(task, path):
        before = files.read_bytes(path)
        files.write(backup := path.with_stem(f"{path.stem}-{files.digest(before)[:8]}"), before)
    files.write(path, data)
    return Labelled(task.name, waiting.labels_wanted, file=path, backup=backup)


def take_in(task: TaskConfig, data: Table) -> Labelled:
    """All of the file or none, and every fault at once, so that it need go back only once."""
    waits = _kept(task)
    if not (wait_of := {identifier: wait for wait in waits for identifier in wait.questions}):
        raise InputError(queue(task).reason)
    journals = {wait.attempt.position: wait.journal() for wait in waits}
    filled = sheet.read(task, data, [wait.questions[identifier] for identifier, wait in wait_of.items()])
    new: dict[int, dict[str, Given]] = defaultdict(dict)
    problems = list(filled.problems)
    for identifier, given in filled.given.items():
        position = wait_of[identifier].attempt.position
        if journals[position].given.get(identifier) != given:
            new[position][identifier] = given
            if identifier in journals[position].final:
                problems.append(f"{filled.places[identifier]}: {_IS_FINAL}. Put back what it was, or clear it.")
    if problems:
        more = [f"And {len(problems) - _PROBLEMS_SHOWN:,} more."] if len(problems) > _PROBLEMS_SHOWN else []
        raise InputError("\n".join([*problems[:_PROBLEMS_SHOWN], *more, f"Nothing was taken from {name_of(data)}."]))
    for wait in waits:
        if changes := new.get(wait.attempt.position):
            wait.give(changes)
    values = [given for changes in new.values() for given in changes.values()]
    skipped, wanted = values.count(SKIP), queue(task).labels_wanted
    return Labelled(
        task.name, wanted, None, len(values) - skipped, skipped, len(filled.given) - len(values), filled.blank
    )


def _kept(task: TaskConfig) -> list[Wait]:
    """The newest even if its files are lost or changed, so that asking for them says what is wrong."""
    waits = waits_of(task, task.history())
    return [each for each in waits if (each is waits[0] and not each.decision) or each.can_be_labelled]


def _holds_more(task: TaskConfig, path: Path) -> bool:
    """Whether writing over it would lose anything, such as labels that have not been taken in."""
    waits = _kept(task)
    try:
        filled = sheet.read(task, path, [row for wait in waits for row in wait.questions.values()])
    except InputError:
        return path.stat().st_size > 0
    taken = {identifier: given for wait in waits for identifier, given in wait.journal().given.items()}
    return bool(filled.problems) or any(taken.get(key) != given for key, given in filled.given.items())
