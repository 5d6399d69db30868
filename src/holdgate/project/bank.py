"""The `bank` of prompt.yaml. Its rows are JSON Lines in one block, which is quick to read and plain in a diff."""

import json
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from holdgate.artifact.bank import MAX_PICKS, MAX_ROWS, RULE, Bank
from holdgate.artifact.outputs import Values, as_text
from holdgate.errors import InputError
from holdgate.project.strict_yaml import Document, Strict


class WrittenBank(Strict):
    picks: Annotated[int, Field(ge=1, le=MAX_PICKS)]
    rule: str = RULE
    embedding: str = ""
    rows: str

    def read(self, document: Document, as_demo: Callable[[Values], Values]) -> Bank:
        """`as_demo` raises InputError for a row that does not fit the task."""
        lines = [(number, line) for number, line in enumerate(self.rows.split("\n"), 1) if line.strip()]
        if len(lines) > MAX_ROWS:
            raise document.error(["bank", "rows"], f"there are {len(lines):,}, and the limit is {MAX_ROWS:,}")
        rows = []
        for number, line in lines:
            try:
                rows.append(as_demo(_row_in(line)))
            except InputError as error:
                raise document.error(["bank", "rows"], f"row {number}: {error}") from None
        try:
            return Bank.from_document({"rule": str(self.rule), "embedding": str(self.embedding), "rows": rows})
        except ValueError as error:
            raise document.error(["bank"], str(error)) from None


def _row_in(line: str) -> Values:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(f"expected one JSON object on each line under `rows: |`, found {line.strip()[:40]!r}")
    return row


def as_written(bank: Bank, picks: int) -> dict[str, object]:
    # YAML cannot hold some characters in a block, so a row that has one is written with escapes.
    lines = [text if (text := as_text(row)).isprintable() else json.dumps(row) for row in bank.rows]
    embedding = {"embedding": bank.embedding} if bank.embedding else {}
    return {"picks": picks, "rule": RULE, **embedding, "rows": "".join(f"{line}\n" for line in lines)}
