"""`report`, and what MLflow is told of a gate."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.version import Version, lines_of
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.report import markdown
from holdgate.report.junit import junit
from holdgate.report.summary import Summary
from holdgate.report.tracking import Run

_MOST_VERSIONS = 50


def _file(task: TaskConfig, kind: str) -> Path:
    return task.workspace / f"last-{kind}.json"


def keep(task: TaskConfig, summary: Summary) -> None:
    """Remember a gate's summary for `report`."""
    task.project.open_workspace()
    kept = summary.model_copy(update={"verdict": summary.verdict.for_the_record()}).model_dump_json().encode()
    for kind in ("gate", "preview") if summary.source == "preview" else ("gate",):
        files.write(_file(task, kind), kept)


def last_gated(task: TaskConfig) -> dict[str, str]:
    """The digests in the last verdict that was shown here."""
    path = _file(task, "gate")
    return Summary.model_validate_json(files.read_bytes(path)).verdict.digests if path.exists() else {}


def _page_parts(task: TaskConfig, summary: Summary) -> dict[str, Any]:
    digest = summary.verdict.digests["candidate"]
    if _file(task, "preview").exists():
        preview = Summary.model_validate_json(files.read_bytes(_file(task, "preview")))
        if preview.verdict.digests.items() <= summary.verdict.digests.items():
            summary = summary.model_copy(update={"changed_rows": preview.changed_rows})
    lineage = task.workspace / "compiles" / f"{digest[:12]}.json"
    drafts = json.loads(files.read_text(lineage))["drafts"] if lineage.exists() else []
    history = task.history()
    scores = {
        entry.body["digests"][side]: score
        for entry in history.of_kind("verdict")
        for side, score in (entry.body["scores"] or {}).items()
    }
    versions = [
        {
            "version": entry.body["version"],
            "score": scores.get(entry.body["digest"]),
            "size": _size(history.version(entry)),
        }
        for entry in history.published[-_MOST_VERSIONS:]
    ]
    return {"summary": summary, "drafts": drafts, "versions": versions}


def _size(version: Version) -> int:
    return sum(map(len, lines_of(version.texts)))


def report(task: TaskConfig, out: Path | None) -> Path:
    """The last gate or preview run here, in the format that the file's name asks for."""
    out = out or task.project.workspace / f"{task.name}.html"
    if out.suffix not in (".html", ".md", ".xml"):
        raise InputError(f"{out}: a report's name ends in .html, .md, or .xml for JUnit.")
    if not _file(task, "gate").exists():
        raise InputError(f"There is nothing to report yet. Run `holdgate gate {task.name}`, with --preview or without.")
    summary = Summary.model_validate_json(files.read_bytes(_file(task, "gate")))
    if out.suffix == ".html":
        from holdgate.report.page import page

        files.write(out, page(**_page_parts(task, summary)).encode())
    else:
        files.write(out, junit(summary) if out.suffix == ".xml" else markdown.section(summary).encode())
    return out


def as_run(task: TaskConfig, summary: Summary, versions: dict[str, Version]) -> Run:
    """One run for the gate, and under it one for each side, with the same keys so that Compare lines them up."""
    verdict = summary.verdict.for_the_record()
    summary = summary.model_copy(update={"verdict": verdict})
    step, (low, high) = "preview" if summary.source == "preview" else "gate", verdict.interval or (None, None)
    figures = {"score": verdict.scores, "tokens_a_row": verdict.tokens_a_row, "cost_a_row": verdict.cost_a_row}
    figures = {name: sides for name, sides in figures.items() if sides and None not in sides.values()}
    children = [
        Run(
            task.name,
            f"{side} {version.digest[:12]}",
            params={"side": side, "digest": version.digest, "model": version.model, "params": version.params},
            metrics={
                "gain": verdict.delta if side == "candidate" else 0,
                "characters": _size(version),
                "demos": sum(len(text.demos) for text in version.texts.values()),
                **{name: (sides or {})[side] for name, sides in figures.items()},
            },
            texts={"version.json": version.data.decode()},
        )
        for side, version in versions.items()
        if verdict.delta is not None and summary.source != "checks"
    ]
    parts = _page_parts(task, summary)
    return Run(
        task.name,
        f"{step} {verdict.digests['candidate'][:12]}",
        params={"step": step, "verdict": verdict.verdict, "sandbox": verdict.sandbox, **verdict.digests},
        metrics={"delta": verdict.delta, "interval_low": low, "interval_high": high, "rows_used": verdict.rows_used}
        | summary.model_dump(include={"calls", "tokens", "cost"}),
        series={"gain_so_far": verdict.path or []},
        texts={"verdict.json": files.json_bytes(asdict(verdict)).decode()},
        children=children,
        page=parts | {"summary": parts["summary"].model_dump(mode="json")},
    )
