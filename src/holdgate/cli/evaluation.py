"""`eval` and `correct` in words."""

from collections.abc import Collection, Sequence

from holdgate.cli.views import _facts, _spent, _table, words
from holdgate.errors import InputError
from holdgate.report import evaluation as parts
from holdgate.results.evaluation import Corrected, Evaluated

_MOST_ROWS, _CELL = 10, 60


def label_in(given: Sequence[str], outputs: Collection[str]) -> str | dict[str, str] | None:
    """The words after a row's id: one bare label, or OUTPUT=LABEL for each output to change."""
    named = {name: label for name, sign, label in (each.partition("=") for each in given) if sign and name in outputs}
    if len(named) == len(given):
        return named or None
    if len(given) > 1:
        raise InputError(f"Expected one label, in quotes if it has spaces, or OUTPUT=LABEL for some of {[*outputs]}.")
    return given[0]


@words.register
def _evaluated(result: Evaluated) -> str:
    facts = parts.facts_of(result) | {"spent": _spent(result), "wrote": result.file}
    sections = [_facts(parts.headline(result), facts)]
    for table in parts.tables_of(result):
        rows = [[_cut(cell) for cell in row] for row in table.rows[:_MOST_ROWS]]
        more = f", the first {_MOST_ROWS} of {len(table.rows):,}" if len(table.rows) > _MOST_ROWS else ""
        sections.append(f"{table.title}{more}:\n{_table([name.upper() for name in table.header], rows)}")
    if result.suspects:
        sections.append(f"To change a label: holdgate correct {result.task} ID LABEL")
    return "\n\n".join(sections)


@words.register
def _corrected(result: Corrected) -> str:
    if not result.corrections:
        return "Nothing was changed: those are the labels already."
    rows = [
        [each.id, *(_cut(parts.cell(values)) for values in (each.inputs, each.old, each.new))]
        for each in result.corrections
    ]
    return f"{_table(['ID', 'INPUT', 'WAS', 'NOW'], rows)}\nCommit {' and '.join(map(str, result.files))}."


def _cut(text: str) -> str:
    return text if len(text) <= _CELL else f"{text[: _CELL - 3]}..."
