"""Reads what `add` is given, wherever it comes from, into rows and the options that a person would else have typed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from holdgate.api.add import promptfoo, registry
from holdgate.api.add.logged import from_export
from holdgate.api.add.source import Source
from holdgate.api.add.unlabelled import only_inputs, with_a_way_on
from holdgate.artifact.outputs import is_blank
from holdgate.data.exports.entry import MESSAGES
from holdgate.data.intake import GROUP, NO_GROUP, Intake, read_rows
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.project.request import Request

_OF_A_REPLY = re.compile(r"(?i)(response|completion|reply|choices)\b")


def with_paths(source: Source) -> Source:
    """Takes `NAME=PATH` apart, wherever a column is named."""
    paths = {} if source.group is None else {GROUP: _group(source.group)}

    def names(given: Sequence[str]) -> list[str]:
        parts = [[part.strip() for part in each.split("=", 1)] for each in given]
        if broken := [each for each in parts if not all(each)]:
            raise InputError(f"Expected NAME or NAME=PATH, as in text=request.message, found {'='.join(broken[0])!r}.")
        paths.update({each[0]: each[1] for each in parts if len(each) == 2})
        return [each[0] for each in parts]

    return replace(source, inputs=names(source.inputs), outputs=names(source.outputs), paths=paths)


def _group(given: str) -> str:
    return NO_GROUP if given.strip().casefold() in ("", NO_GROUP) else given.strip()


def with_written_prompts(project: ProjectConfig, source: Source, progress: Progress) -> Source:
    """Takes in a prompt from MLflow's registry, and all that a promptfoo config has."""
    source = registry.with_prompt(project, source, progress)
    return promptfoo.with_config(project, source, progress) if promptfoo.is_config(source.data) else source


def with_records(project: ProjectConfig, source: Source, progress: Progress) -> Source:
    if source.records or source.data is None:
        return source
    variables = [] if source.request is None else Request.read(source.request).variables
    if set(source.inputs) < set(variables) and source.paths.keys() >= set(source.inputs):
        source = replace(source, inputs=variables)  # only those with a path need naming
    inputs, labels = variables or source.inputs, [] if source.rubric else source.outputs
    has_paths = any(name in source.paths for name in (*inputs, *labels))
    is_open = not inputs or not (labels or source.rubric or variables) or has_paths
    columns = list(dict.fromkeys([*inputs, *labels])) or [MESSAGES]
    try:
        rows, given = (
            Intake([]) if table is None else read_rows(table, columns, source.paths, is_open=is_open, is_strict=True)
            for table in (source.data, source.heldout)
        )
    except InputError as error:
        if samples := only_inputs(source, inputs, labels):
            return _unlabelled(source, samples, progress)
        raise with_a_way_on(error, source, inputs, labels) from None
    is_blank_throughout = all(is_blank(each.cells.get(name)) for each in rows.records for name in labels)
    if is_blank_throughout and not rows.export and (samples := only_inputs(source, inputs, labels)):
        return _unlabelled(source, samples, progress)
    if replied := [name for name in labels if _OF_A_REPLY.match(source.paths.get(name, ""))]:
        progress.note(
            f"If {source.paths[replied[0]]} is a model's reply that nobody checked, a score says how often a prompt "
            "agrees with that model, and not how often it is right."
        )
    source = replace(source, records=(rows.records, given.records))
    return from_export(project, source, inputs, rows, given, progress) if rows.export else source


def _unlabelled(source: Source, samples: list[Record], progress: Progress) -> Source:
    progress.note(f"{source.place} has no labels, so none of its rows is kept. Give it to `holdgate gate --traffic`.")
    return replace(source, data=None, samples=samples)
