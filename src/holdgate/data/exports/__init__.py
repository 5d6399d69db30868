"""Other tools' files of rows, each known by its columns. To add one, write an `Export` and list it here."""

from collections.abc import Collection

from holdgate.artifact.outputs import Values
from holdgate.data.exports import langfuse, logs, mlflow
from holdgate.data.exports.entry import Export

_EXPORTS = (mlflow.TRACES, mlflow.DATASET, langfuse.ITEMS, langfuse.TRACES, logs.CHATS)


def headed_by(header: Collection[str]) -> list[Export]:
    names = {name.strip().casefold() for name in header}
    return [export for export in _EXPORTS if any(keys <= names for keys in export.headers)]


def export_of(first_row: Values) -> Export | None:
    return next((export for export in headed_by(first_row) if export.fits(first_row)), None)
