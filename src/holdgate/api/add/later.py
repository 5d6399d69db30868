"""Rows for a task that exists, read as its first rows were."""

from dataclasses import replace

from holdgate.api.add import promptfoo
from holdgate.api.add.logged import UNCHECKED, label_by_replies, usable
from holdgate.api.add.request import as_when_added, check_rows
from holdgate.artifact.chat import Chat
from holdgate.data import chats
from holdgate.data.exports.entry import MESSAGES, Entry
from holdgate.data.groups import refuse_doubtful_groups
from holdgate.data.images import Brought
from holdgate.data.intake import GROUP, in_words, read_rows
from holdgate.data.rows import Row
from holdgate.data.table import Record, Table, name_of
from holdgate.errors import InputError
from holdgate.execute.written import as_written
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.project.prompt import has_request


def later_records(task: TaskConfig, table: Table | None, brought: Brought, progress: Progress) -> list[Record]:
    if table is None:
        return []
    read = promptfoo.later_records if promptfoo.is_config(table) else _read
    records = task.fields.tidied(read(task, table, progress))
    if version := _chat_of(task):
        as_when_added(version, records)
    brought.take_from(table, records, task.fields.input_types)
    return records


def later_rows(task: TaskConfig, records: list[Record], brought: Brought) -> list[Row]:
    rows = replace(task.fields, shelf=brought).rows(records)
    if (version := _chat_of(task)) and version.body:
        check_rows(version, rows, task.named_model)
    return rows


def check_groups(task: TaskConfig, rows: list[Row], earlier: list[Row]) -> None:
    """Unless the task has groups already, or a person has said what the column is."""
    if GROUP not in task.policy.columns and not any(row.group for row in earlier):
        refuse_doubtful_groups(rows, f"under `tasks.{task.name}.columns` in holdgate.yaml, write `group: {{}}`")


def _chat_of(task: TaskConfig) -> Chat | None:
    is_chat = has_request(task) or (task.fields.input_types and not task.policy.program)
    return version if is_chat and isinstance(version := as_written(task), Chat) else None


def _read(task: TaskConfig, table: Table, progress: Progress) -> list[Record]:
    """Replies are labels only for a task that was made from replies, so checked rows are never watered down."""
    fields, names = task.fields, list(task.outputs)
    found = read_rows(table, fields.required, task.policy.columns)
    if not found.export:
        return found.records
    is_labelled = any(name in record.cells for record in found.records for name in names)
    has_replies = any(isinstance(record, Entry) and record.reply for record in found.records)
    if task.policy.labelled_by and has_replies and not is_labelled:
        label_by_replies(found.records, names, as_calls=any(each.type == "calls" for each in task.outputs.values()))
        progress.note(UNCHECKED)
    needs_labels = fields.needs_references and not chats.end_with_answers(found.records, MESSAGES)
    kept = usable(found.records, fields.inputs, names if needs_labels else [], found.left_out)
    if not kept:
        hint = " A logged reply is no label, unless the task has `labelled_by: model`." if has_replies else ""
        raise InputError(f"{name_of(table)}: no row of it can be used: {in_words(found.left_out)}.{hint}")
    if found.left_out:
        progress.note(f"Left out of {name_of(table)}: {in_words(found.left_out)}.")
    return kept
