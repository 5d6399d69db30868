"""An evaluation as a CSV file, as a page, and as runs for MLflow."""

from collections.abc import Callable
from pathlib import Path

from holdgate import files
from holdgate.artifact.outputs import Values
from holdgate.data.spreadsheet import csv_bytes, own_column
from holdgate.errors import InputError
from holdgate.report.evaluation import facts_of, headline, tables_of
from holdgate.report.tracking import Run
from holdgate.results.evaluation import Compared, Evaluated, Suspect, VersionScore

_MOST_ROWS, _LONGEST_CELL = 2000, 2000  # on the page


def writer_for(path: Path) -> Callable[[Evaluated], bytes]:
    writers = {".csv": _csv, ".html": _page}
    if path.suffix.lower() not in writers or path.is_dir():
        raise InputError(f"{path}: expected a file that ends in {' or '.join(writers)}.")
    return writers[path.suffix.lower()]


def _csv(result: Evaluated) -> bytes:
    suspects = {each.id: each for each in result.suspects}
    return csv_bytes([_line(result, index, suspects.get(row.id)) for index, row in enumerate(result.rows)])


def _line(result: Evaluated, index: int, suspect: Suspect | None) -> Values:
    """The outputs' own columns are left empty, for `correct` to read."""
    first = result.rows[index]

    def each_output(heading: str, values: Values | None) -> Values:
        return {f"{heading} {name}": "" if values is None else values[name] for name in first.expected}

    own = each_output("expected", first.expected)
    for version in result.versions:
        row, prefix = version.rows[index], f"{version.which}: " if result.others else ""
        its = each_output("output", row.output) | {"score": row.score, "reply": row.reply, "feedback": row.feedback}
        if isinstance(version, Compared):
            its["change"] = "mends" if row.score > first.score else "breaks" if row.score < first.score else ""
        own |= {prefix + name: cell for name, cell in its.items()}
    own["suspect"] = round(suspect.confidence, 3) if suspect else ""
    own |= each_output("suggested", suspect.suggested if suspect else None)
    own["why"] = "; ".join(suspect.reasons) if suspect else ""
    fields = [*first.inputs, *first.expected]
    return {
        own_column("id", fields): first.id,
        **first.inputs,
        **{own_column(name, fields): cell for name, cell in own.items()},
        **dict.fromkeys(first.expected, ""),
    }


def _page(result: Evaluated) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("holdgate"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    words = {"headline": headline(result), "facts": facts_of(result), "tables": tables_of(result)}
    page = environment.get_template("evaluation.html").render(most_rows=_MOST_ROWS, longest=_LONGEST_CELL, **words)
    return page.encode(errors="backslashreplace")


def runs_of(result: Evaluated) -> list[Run]:
    """One for each version, with the same keys so that Compare lines them up. They hold figures, and no row."""
    return [_run(result, version) for version in result.versions]


def _run(result: Evaluated, version: VersionScore) -> Run:
    figures = version.to_dict()
    metrics = {name: figures.get(name) for name in ("score", "macro_f1", "cost_a_row", "tokens_a_row", "gain")}
    metrics |= dict(zip(("interval_low", "interval_high"), version.interval, strict=True))
    metrics |= {f"latency_{name}": seconds for name, seconds in figures["latency"].items()}
    metrics |= {"rows": len(result.rows), "suspects": len(result.suspects), "classifier_score": result.classifier_score}
    return Run(
        result.task,
        f"eval {version.digest[:12]}",
        params={"step": "eval", "on": result.on} | {name: figures[name] for name in ("which", "digest", "model")},
        metrics=metrics,
        texts={f"{name}.json": files.json_bytes(figures[name]).decode() for name in ("labels", "confusions", "slices")},
    )
