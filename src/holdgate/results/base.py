"""What every result can do: be JSON, and be a table in a notebook."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

_MOST_ROWS, _MOST_CHARACTERS = 50, 2000


@dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {each.name.removesuffix("_"): _plain(getattr(self, each.name)) for each in fields(self)}

    def _repr_html_(self) -> str:
        # The classes keep Jupyter from reading text between two dollar signs as mathematics.
        return f"<div class='tex2jax_ignore mathjax_ignore'><b>{type(self).__name__}</b>{_html(self.to_dict())}</div>"


def _plain(value: object) -> object:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, Path) else value


def _html(value: object) -> str:
    if isinstance(value, dict):
        shown = {name: each for name, each in value.items() if each not in (None, "", [], {})}
        return _table(_cells([name], "th") + _cells([each]) for name, each in shown.items())
    if isinstance(value, list):
        first, more = value[:_MOST_ROWS], f" and {len(value) - _MOST_ROWS:,} more" if len(value) > _MOST_ROWS else ""
        if not all(isinstance(each, dict) for each in first):
            return ", ".join(map(_html, first)) + more
        names = list(dict.fromkeys(name for each in first for name in each))
        return _table([_cells(names, "th"), *(_cells(map(each.get, names)) for each in first)]) + more
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else html.escape(str(value)[:_MOST_CHARACTERS])


def _cells(values: Iterable[object], tag: str = "td") -> str:
    return "".join(f"<{tag} style='text-align:left;white-space:pre-wrap'>{_html(each)}</{tag}>" for each in values)


def _table(rows: Iterable[str]) -> str:
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
