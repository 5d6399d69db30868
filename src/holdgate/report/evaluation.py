"""An evaluation as facts and tables of text, which the command line and the page both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from holdgate.artifact.outputs import Values, as_text
from holdgate.results.evaluation import Compared, Evaluated, RowSet, ScoredRow, VersionScore

_NO_REPLY = "(no usable reply)"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # what matters most comes first, as the command line shows only a few


def cell(values: Values | None) -> str:
    return " | ".join(map(as_text, values.values())) if values else _NO_REPLY


def headline(result: Evaluated) -> str:
    weighted = ", weighted by label" if result.weighted else ""
    return f"{result.task}, {result.which}: {result.score:.1%} on {len(result.rows):,} {result.on} rows{weighted}."


def facts_of(result: Evaluated) -> dict[str, str]:
    facts = {} if result.others else _figures(result)
    facts.pop("score", None)
    facts["no model"] = no_model(result.classifier_score, result.on)
    return {name: fact for name, fact in facts.items() if fact}


def no_model(score: float | None, on: RowSet) -> str:
    how = "on dev rows" if on == "dev" else "cross-validated"
    return "" if score is None else f"{score:.1%} {how}, by a classifier that learns from the training rows' words"


def _figures(version: VersionScore) -> dict[str, str]:
    cost, latency = version.cost_a_row, version.latency
    return {
        "score": f"{version.score:.1%}",
        "95% interval": "{:.1%} to {:.1%}".format(*version.interval),
        "macro-F1": "" if version.macro_f1 is None else f"{version.macro_f1:.1%}",
        "model": version.model,
        "tokens a row": f"{version.tokens_a_row:,.0f}",
        "1,000 rows cost": "unknown" if cost is None else f"${1000 * cost:,.4f}",
        "latency": f"median {latency.median:.2f} s, 95% within {latency.p95:.2f} s",
        "unusable": ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in version.failures.items()),
    }


def tables_of(result: Evaluated) -> list[Table]:
    tables = [*_side_by_side(result), _labels(result), _confusions(result), _slices(result)]
    tables += [table for other in result.others for table in _changes(result, other)]
    return [table for table in (*tables, _failing(result), _suspects(result)) if table.rows]


def _side_by_side(result: Evaluated) -> Iterator[Table]:
    if not result.others:
        return
    header, columns = ["", *(each.which for each in result.versions)], list(map(_figures, result.versions))
    figures = [[name, *(each[name] for each in columns)] for name in columns[0]]
    yield Table("Side by side", header, [row for row in figures if any(row[1:])])
    gains = [
        [
            each.which,
            f"{100 * each.gain:+.1f} points",
            " to ".join(f"{100 * end:+.1f}" for end in each.gain_interval),
            f"{len(each.mends):,}",
            f"{len(each.breaks):,}",
        ]
        for each in result.others
    ]
    yield Table(f"Against {result.which}", ["Version", "Gain", "95% interval", "Mends", "Breaks"], gains)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _named(result: Evaluated, output: str, label: str) -> str:
    return label if len(result.rows[0].expected) == 1 else f"{output}: {label}"


def _of(result: Evaluated, title: str) -> str:
    return f"{title}, for {result.which}" if result.others else title


def _labels(result: Evaluated) -> Table:
    others = [{(each.output, each.label): each.f1 for each in other.labels} for other in result.others]
    rows = [
        [
            _named(result, each.output, each.label),
            f"{each.rows:,}",
            *map(_share, (each.precision, each.recall, each.f1)),
            *(_share(f1.get((each.output, each.label))) for f1 in others),
        ]
        for each in sorted(result.labels, key=lambda each: (each.f1, -each.rows))
    ]
    header = ["Label", "Rows", "Precision", "Recall", "F1", *(f"F1 of {each.which}" for each in result.others)]
    return Table(_of(result, "Labels, from the worst"), header, rows)


def _confusions(result: Evaluated) -> Table:
    rows = [
        [_named(result, each.output, each.expected), _NO_REPLY if each.given is None else each.given, f"{each.rows:,}"]
        for each in result.confusions
    ]
    return Table(_of(result, "Confusions"), ["Expected", "Given", "Rows"], rows)


def _slices(result: Evaluated) -> Table:
    scores = [{each.name: each.score for each in version.slices} for version in result.versions]
    rows = [
        [each.name, f"{each.rows:,}", *(_share(its.get(each.name)) for its in scores)]
        for each in sorted(result.slices, key=lambda each: each.score)
    ]
    return Table("Slices, from the worst", ["Slice", "Rows", *(each.which for each in result.versions)], rows)


def _answer(row: ScoredRow) -> str:
    return cell(row.output) if row.output or not row.reply else f"{_NO_REPLY} {row.reply}"


def _changes(result: Evaluated, other: Compared) -> Iterator[Table]:
    pairs = {old.id: (old, new) for old, new in zip(result.rows, other.rows, strict=True)}
    for verb, ids in (("mends", other.mends), ("breaks", other.breaks)):
        rows = [
            [old.id, cell(old.inputs), cell(old.expected), _answer(old), _answer(new)]
            for old, new in (pairs[each] for each in ids)
        ]
        yield Table(f"Rows that {other.which} {verb}", ["Id", "Input", "Expected", result.which, other.which], rows)


def _failing(result: Evaluated) -> Table:
    rows = [
        [row.id, f"{row.score:.2g}", cell(row.inputs), cell(row.expected), row.reply or row.feedback]
        for row in sorted(result.rows, key=lambda row: row.score)
        if row.score < 1
    ]
    return Table(_of(result, "Failing rows"), ["Id", "Score", "Input", "Expected", "Reply"], rows)


def _suspects(result: Evaluated) -> Table:
    rows = [
        [
            row.id,
            cell(row.inputs),
            cell(row.expected),
            cell(row.suggested) if row.suggested else "-",
            "; ".join(row.reasons),
        ]
        for row in result.suspects
    ]
    return Table("Suspect labels", ["Id", "Input", "Label", "Suggested", "Why"], rows)
