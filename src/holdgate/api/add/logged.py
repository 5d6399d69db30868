"""What `add` makes of another tool's export: which cells are inputs, which are labels, and the app's request."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holdgate.api.add.inferred import on_a_model, request_of_chats, request_with_variables
from holdgate.api.add.request import last_turns_note, refuse_placeholders
from holdgate.api.add.source import Source, read_words
from holdgate.artifact import body as bodies
from holdgate.artifact.format import Document
from holdgate.artifact.outputs import is_blank
from holdgate.data import chats
from holdgate.data.exports.entry import ANSWER, MESSAGES, TOOLS, Entry
from holdgate.data.intake import Intake, in_words
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.project.request import Request

_CALLS = "calls"
_THOUGHTS = re.compile(r"(?i)reason|rationale|explanation|thought|confidence")  # no two replies word these alike
UNCHECKED = (
    "The labels are the model's own logged replies, which nobody has checked. So a score says how often a prompt "
    "agrees with those replies, mistakes included. That can show a shorter prompt or a cheaper model to be no worse. "
    "It cannot show one to be more right: for that, add checked labels, with --outputs, or a --rubric."
)


def from_export(
    project: ProjectConfig, source: Source, named: Sequence[str], rows: Intake, given: Intake, progress: Progress
) -> Source:
    """`named` are the inputs, if the person or their request has named them."""
    assert rows.export
    entries = [each for each in rows.records + given.records if isinstance(each, Entry)]
    source = _with_inputs(project, source, named, entries, progress)
    source = _with_outputs(source, entries)
    left_out = rows.left_out + given.left_out
    labels = [] if source.rubric or chats.end_with_answers(entries, MESSAGES) else source.outputs
    kept = [usable(each.records, source.inputs, labels, left_out) for each in (rows, given)]
    if not kept[0]:
        raise InputError(
            f"{source.place}: no row of it can be used: {in_words(left_out)}. Its first has {list(entries[0].cells)}. "
            "Name the columns with --inputs and --outputs, or score with --rubric."
        )
    progress.note(
        f"Read {len(kept[0]):,} of {rows.export.name}, with the inputs {', '.join(source.inputs)} and the outputs "
        f"{', '.join(source.outputs)}.{f' Left out: {in_words(left_out)}.' if left_out else ''}"
    )
    if source.labelled_by:
        progress.note(UNCHECKED)
    elif source.request is not None and chats.end_with_answers(kept[0], MESSAGES):
        progress.note(last_turns_note(MESSAGES))
    return replace(source, records=(kept[0], kept[1]))


def usable(
    records: Sequence[Record], inputs: Sequence[str], labels: Sequence[str], left_out: Counter[str]
) -> list[Record]:
    """An export holds whatever happened, so entries that make no row are counted, where a table's are refused."""
    kept = []
    for record in records:
        if isinstance(record, Entry):
            for name in {MESSAGES, TOOLS} - {*inputs, *labels}:
                record.cells.pop(name, None)
            if TOOLS in inputs and record.call:
                record.cells.setdefault(TOOLS, None)
            if absent := [name for name in inputs if name not in record.cells]:
                left_out[f"with no {absent[0]}"] += 1
                continue
            if labels and all(is_blank(record.cells.get(name)) for name in labels):
                left_out["with no label" if record.reply else "with no label or finished reply"] += 1
                continue
        kept.append(record)
    return kept


def label_by_replies(records: Sequence[Record], names: Sequence[str], *, as_calls: bool) -> None:
    for record in records:
        if isinstance(record, Entry) and record.reply and not record.cells.keys() & set(names):
            try:
                record.cells.update(chats.labels_in(record, record.reply, names, as_calls))
            except InputError:
                continue  # a reply in the wrong form is no label


def _with_inputs(
    project: ProjectConfig, source: Source, named: Sequence[str], entries: list[Entry], progress: Progress
) -> Source:
    counts = Counter(name for entry in entries for name in entry.inputs)
    found = [name for name, count in counts.items() if 2 * count > len(entries)]
    source = _renamed(source, entries, found, named)
    inputs, asked = list(named or found), [entry for entry in entries if entry.call]
    if source.request is not None or source.program or source.from_dspy or 2 * len(asked) <= len(entries):
        return replace(source, inputs=inputs or [MESSAGES])
    body: Document | None = None
    is_a_chat = MESSAGES in inputs or not inputs
    if not is_a_chat and not source.prompt:
        body = request_with_variables(asked, inputs, progress)
        is_a_chat = body is None and not named
    if is_a_chat:
        words = read_words(source.prompt) if isinstance(source.prompt, str | Path) else None
        refuse_placeholders(words or "", list(entries[0].cells))
        body = request_of_chats(asked, words, progress)
    if body is None:
        return replace(source, inputs=inputs)
    body = on_a_model(body, project.policy.models, progress)
    return replace(source, inputs=Request.read(body).variables, request=body, prompt=None)


def _with_outputs(source: Source, entries: list[Entry]) -> Source:
    """Labels that somebody set come before replies, and the two are never mixed."""
    labels = list(dict.fromkeys(name for entry in entries for name in entry.labels))
    request = None if source.request is None else Request.read(source.request)
    properties = list(bodies.properties_of(request.answer_schema or {})) if request else []
    source = _renamed(source, entries, labels, source.outputs)
    if any(name in entry.cells for name in source.outputs for entry in entries):
        return source
    if labels and not source.outputs:
        return replace(source, outputs=labels)
    if labels:
        raise InputError(f"{entries[0].place}: no label {source.outputs[0]!r}. Its labels are {labels}.")
    if not source.outputs and (scored := [name for name in properties if name in entries[0].cells]):
        return replace(source, outputs=scored)
    answers = [entry.reply or (entry.call or {MESSAGES: [{}]})[MESSAGES][-1] for entry in entries]
    as_calls = any(each.get("tool_calls") for each in answers) and not (properties and _is_about(source, properties))
    fields = [name for name in properties if not _THOUGHTS.search(name)] or properties
    names = list(source.outputs) or ([_CALLS] if as_calls else fields or [ANSWER])
    has_a_column = any(name in entry.cells for name in names for entry in entries)
    if source.rubric or has_a_column or not any(entry.reply for entry in entries):
        return replace(source, outputs=names)
    label_by_replies(entries, names, as_calls=as_calls)
    return replace(source, outputs=names, labelled_by="model")


def _is_about(source: Source, properties: Sequence[str]) -> bool:
    return bool(source.outputs) and set(source.outputs) <= set(properties)


def _renamed(source: Source, entries: list[Entry], found: Sequence[str], named: Sequence[str]) -> Source:
    """Where the export has one value and the person has one name, there is no doubt that they are the same."""
    if len(found) != 1 or len(named) != 1 or any(named[0] in entry.cells for entry in entries):
        return source
    for entry in entries:
        if found[0] in entry.cells:
            entry.cells[named[0]] = entry.cells.pop(found[0])
    return replace(source, paths={**source.paths, named[0]: found[0]})
