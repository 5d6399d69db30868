"""Tells the rows that came from live traffic, which enter a bank only where policy asks for them."""

from holdgate.client.outcomes import lines_of
from holdgate.data.rows import Row
from holdgate.project.layout import TaskConfig

LIVE = {"holdgate_origin": "live"}  # the cell that marks one


def barred_from_banks(task: TaskConfig, rows: list[Row]) -> set[str]:
    """The texts of those among `rows`."""
    if task.policy.compile.pick_live_rows:
        return set()
    # The first release marked no row, but noted beside the outcomes which ones it learned.
    notes = task.project.root / task.project.policy.outcomes.folder / task.name / "learned.jsonl"
    learned = {each for line in lines_of(notes) for each in line["rows"]} if notes.exists() else set()
    return {row.text for row in rows if LIVE.items() <= row.cells.items() or row.fingerprint in learned}
