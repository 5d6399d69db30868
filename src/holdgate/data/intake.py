"""A table that a person brings, as flat records: another tool's export is unwrapped, and paths are followed."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from holdgate.artifact.outputs import Values
from holdgate.data import exports
from holdgate.data.exports.conversations import group_conversations
from holdgate.data.exports.entry import Entry, Export, Unusable
from holdgate.data.paths import ABSENT, starts_at, steps_of, value_at, where_it_ends
from holdgate.data.table import Record, Table, name_of, read_table
from holdgate.errors import InputError

GROUP, NO_GROUP = "group", "none"
_NOT_THE_GROUP = "group_name"


@dataclass(frozen=True)
class Intake:
    records: list[Record]  # of an export, each is an Entry
    export: Export | None = None
    left_out: Counter[str] = field(default_factory=Counter)  # by cause


def read_rows(
    table: Table, columns: Sequence[str], paths: Mapping[str, str], *, is_open: bool = False, is_strict: bool = False
) -> Intake:
    """`paths` says where a column is found. A file that has the columns is read as it is, whoever wrote it.

    With `is_open`, more columns are yet to be chosen. With `is_strict`, a flat column cannot stand in for a path.
    """
    followed = _followed(paths)

    def missing(header: Collection[str]) -> list[str]:
        plain = {name.strip().casefold() for name in header}
        return [
            followed.get(name, name)
            for name in columns
            if name.strip().casefold() not in plain
            and not (name in followed and any(starts_at(followed[name], each) for each in plain))
        ]

    roots = [each for path in followed.values() for each in (steps_of(path)[0], path)]
    spelt = [*roots, *columns]
    raw = read_table(table, spelt, lambda header: [] if exports.headed_by(header) else missing(header))
    export = exports.export_of(raw) if is_open or missing(raw[0].cells) else None
    if not export and missing(raw[0].cells) and exports.headed_by(raw[0].cells):  # it only looked like one
        raw = read_table(table, spelt, missing) if isinstance(table, str | os.PathLike) else raw
    found, sources = _unwrapped(export, raw, columns, name_of(table)) if export else (Intake(raw), None)
    follow_paths(found.records, columns, paths, sources, is_strict=is_strict)
    return found


def follow_paths(
    records: list[Record],
    columns: Sequence[str],
    paths: Mapping[str, str],
    sources: list[Values] | None = None,
    *,
    is_strict: bool = False,
) -> None:
    """Fills in the cells that have a path, from `sources` or else from each record itself."""
    if not paths or not records:
        return
    sources = sources or [dict(record.cells) for record in records]
    if GROUP in paths and GROUP not in columns:
        _set_groups_aside(records, columns, paths[GROUP])
    _follow(records, sources, columns, _followed(paths), is_strict=is_strict)


def _followed(paths: Mapping[str, str]) -> dict[str, str]:
    return {name: path for name, path in paths.items() if (name, path) != (GROUP, NO_GROUP)}


def _unwrapped(export: Export, raw: list[Record], columns: Sequence[str], path: Path) -> tuple[Intake, list[Values]]:
    """With what a path may look into: each row as it was written, and then as it was unwrapped."""
    found, sources, spelling = Intake([], export), [], {name.casefold(): name for name in columns}
    for record in raw:
        try:
            entry: Entry = export.read(exports.respelt(record))
        except Unusable as cause:
            found.left_out[str(cause)] += 1
            continue
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            problem = error if isinstance(error, ValueError) else f"a part is missing or of another kind ({error})"
            raise InputError(f"{record.place}: it cannot be read as one of {export.name}: {problem}.") from None
        own = {name: record.cells[name] for name in columns if name in record.cells}  # such as a column of labels
        cells = own | {spelling.get(name.casefold(), name): cell for name, cell in entry.cells.items()}
        found.records.append(replace(entry, cells=cells))
        sources.append(entry.cells | {name: export.decoded(cell) for name, cell in record.cells.items()})
    if not found.records:
        raise InputError(f"{path}: no row of it can be used: {in_words(found.left_out)}.")
    group_conversations([record for record in found.records if isinstance(record, Entry)])
    return found, sources


def in_words(left_out: Counter[str]) -> str:
    return "; ".join(f"{count:,} {cause}" for cause, count in left_out.most_common())


def _set_groups_aside(records: list[Record], columns: Sequence[str], chosen: str) -> None:
    """Such a column is kept under a name that ties nothing together, unless it is the chosen one."""
    for record in records:
        for name in [name for name in record.cells if name.casefold() == GROUP and name not in columns]:
            cell = record.cells.pop(name)
            record.cells[GROUP if chosen.casefold() == GROUP else _NOT_THE_GROUP] = cell


def _follow(
    records: list[Record],
    sources: list[Values],
    columns: Sequence[str],
    paths: Mapping[str, str],
    *,
    is_strict: bool,
) -> None:
    """Nested cells that no path names are dropped: a log's may hold headers and keys, and rows get committed."""
    found = {}
    for name, path in paths.items():
        steps = steps_of(path)
        values = [source[path] if path in source else value_at(source, steps) for source in sources]
        is_flat = not is_strict and (name not in columns or any(name in record.cells for record in records))
        if any(value is not ABSENT for value in values):
            found[name] = values
        elif not is_flat:
            raise InputError(f"{records[0].place}: no row has {path}. {where_it_ends(sources[0], path)}.")
    header = {name for names in {tuple(each.cells) for each in records} for name in names}
    used = {name for name in header if any(starts_at(paths[each], name) for each in found if each != GROUP)}
    is_raw = bool(used) and not isinstance(records[0], Entry)
    for index, record in enumerate(records):
        others = {
            name: cell
            for name, cell in record.cells.items()
            if name not in found and (name in columns or not (name in used or (is_raw and _is_nested(cell))))
        }
        record.cells.clear()
        record.cells.update({name: each[index] for name, each in found.items() if each[index] is not ABSENT}, **others)


def _is_nested(cell: object) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, str) and cell.startswith("{"))
