"""Other tools' files of rows, each known by its columns. To add one, write an `Export` and list it here."""

from collections.abc import Collection, Sequence

from holdgate.data.exports import langfuse, logs, mlflow
from holdgate.data.exports.entry import Export
from holdgate.data.table import Record

_EXPORTS = (mlflow.TRACES, mlflow.DATASET, langfuse.ITEMS, langfuse.TRACES, logs.CHATS)
_KEYS = {key for export in _EXPORTS for keys in export.headers for key in keys} | logs.OF_THE_CALL | {"tags"}
_LOOKED_AT = 20


def headed_by(header: Collection[str]) -> list[Export]:
    names = {name.strip().casefold() for name in header}
    return [export for export in _EXPORTS if any(keys <= names for keys in export.headers)]


def export_of(records: Sequence[Record]) -> Export | None:
    """By its first rows, of which some may be of another kind, or broken."""
    first = [respelt(record).cells for record in records[:_LOOKED_AT]]
    return next((export for cells in first for export in headed_by(cells) if export.fits(cells)), None)


def respelt(record: Record) -> Record:
    """With the tools' own columns in their own case, which a spreadsheet may have changed."""
    cells = {name.casefold() if name.casefold() in _KEYS else name: cell for name, cell in record.cells.items()}
    return Record(record.place, cells)
