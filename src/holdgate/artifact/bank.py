"""The rows from which a version picks demos for each input."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from holdgate import files
from holdgate.artifact.format import Document
from holdgate.artifact.outputs import Output, Values, as_text

if TYPE_CHECKING:
    from holdgate.artifact.picking import Picker

RULE = "nearest-1"  # all that `picking` does. To pick in any other way is a new rule, which older clients then refuse.
MAX_ROWS, MAX_CHARACTERS = 5000, 4_000_000
MAX_PICKS = 64


@dataclass(frozen=True)
class Bank:
    """Made with `of`. Between optimizer and owner it travels as its digest alone, which no version accepts."""

    digest: str
    rows: list[Values] = field(default_factory=list, compare=False, repr=False)
    embedding: str = ""  # a pinned model that compares meanings. Without one, spellings are compared.

    @classmethod
    def of(cls, rows: list[Values], embedding: str = "") -> Self:
        """Raises ValueError for one past the limits."""
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows) or not rows:
            raise ValueError("a bank is a list of one or more rows")
        if not isinstance(embedding, str):
            raise ValueError("a bank's embedding must be text")
        if len(rows) > MAX_ROWS:
            raise ValueError(f"the bank has {len(rows):,} rows, and the limit is {MAX_ROWS:,}")
        if (size := sum(len(as_text(row)) for row in rows)) > MAX_CHARACTERS:
            raise ValueError(f"the bank has {size:,} characters, and the limit is {MAX_CHARACTERS:,}")
        return cls(files.digest(json.dumps([RULE, embedding, rows]).encode()), rows, embedding)

    @classmethod
    def from_document(cls, document: Document) -> Self:
        if not isinstance(document, dict) or document.keys() != {"rule", "embedding", "rows"}:
            raise ValueError("a bank has a rule, an embedding and rows, and nothing else")
        if document["rule"] != RULE:
            raise ValueError(f"its bank has the rule {document['rule']!r}, and this release knows {RULE}")
        return cls.of(document["rows"], document["embedding"])

    @property
    def document(self) -> Document:
        return {"rule": RULE, "embedding": self.embedding, "rows": self.rows}

    def described(self, picks: int) -> str:
        by = self.embedding or "spelling"
        return f"{picks} for each input, from a bank of {len(self.rows):,} rows ({self.digest[:12]}), by {by}"

    @cached_property
    def mean_length(self) -> int:
        """Of a row's values, in characters."""
        return sum(len(as_text(value)) for row in self.rows for value in row.values()) // len(self.rows)

    @cached_property
    def worked_out(self) -> dict[str, Any]:
        """Many candidates share one bank, so what is slow to find out about it is kept here."""
        return {}

    def picker(self, inputs: list[str], types: Mapping[str, Any], outputs: Mapping[str, Output]) -> "Picker":
        from holdgate.artifact.picking import Picker  # an app with no bank starts sooner without it

        if (key := repr((inputs, types, outputs))) not in self.worked_out:
            self.worked_out[key] = Picker(self, inputs, types, outputs)
        picker: Picker = self.worked_out[key]
        return picker

    def __getstate__(self) -> Document:
        return {key: getattr(self, key) for key in self.__dataclass_fields__}
