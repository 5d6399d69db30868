"""`report`: the last gate or preview that was run here, as a file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from holdgate import files
from holdgate.artifact.version import Version, lines_of
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.report import markdown
from holdgate.report.junit import junit
from holdgate.report.summary import Page, Point, read_result
from holdgate.results.changes import Gated
from holdgate.results.cheaper import Offer
from holdgate.results.verdict import Verdict
from holdgate.store.events import Decision

_MOST_VERSIONS = 50


def keep(task: TaskConfig, result: Gated) -> None:
    data = json.dumps(result.for_the_record().to_dict()).encode()
    for name in ("result", "preview-result") if result.source == "preview" else ("result",):
        files.write(task.workspace / f"last-{name}.json", data)


def last_result(task: TaskConfig, name: str = "result") -> Gated | None:
    path = task.workspace / f"last-{name}.json"
    return read_result(files.read_bytes(path)) if path.exists() else None


def report(task: TaskConfig, out: Path | None) -> Path:
    """In the format that the file's name asks for."""
    out = out or task.project.workspace / f"{task.name}.html"
    if out.suffix not in (".html", ".md", ".xml"):
        raise InputError(f"{out}: a report's name ends in .html, .md, or .xml for JUnit.")
    if not (result := last_result(task)):
        raise InputError(f"There is nothing to report yet. Run `holdgate gate {task.name}`, with --preview or without.")
    if out.suffix == ".html":
        from holdgate.report.page import render

        files.write(out, render(page_for(task, result)).encode())
    else:
        files.write(out, junit(result) if out.suffix == ".xml" else markdown.section(result).encode())
    return out


def page_for(task: TaskConfig, result: Gated) -> Page:
    preview, history = last_result(task, "preview-result"), task.history()
    if preview and preview.digests.items() <= result.digests.items():
        result = replace(result, changed_rows=preview.changed_rows)
    candidates = _compile_record(task, result).get("drafts", [])
    verdicts = (each.verdict for each in history.all(Decision))
    scores = {each.digests[side]: score for each in verdicts for side, score in (each.scores or {}).items()}
    versions = [
        Point(each.version, scores.get(each.digest), size_of(history.version(each)))
        for each in history.state.versions[-_MOST_VERSIONS:]
    ]
    return Page(result, TypeAdapter(list[Point]).validate_python(candidates), versions, frontier_of(task, result))


def frontier_of(task: TaskConfig, verdict: Verdict) -> list[Offer]:
    """What the search for this candidate measured, if it sought a cheaper one and was run in this checkout."""
    return TypeAdapter(list[Offer]).validate_python(_compile_record(task, verdict).get("frontier", []))


def _compile_record(task: TaskConfig, verdict: Verdict) -> dict[str, Any]:
    record = task.workspace / "compiles" / f"{verdict.digests['candidate'][:12]}.json"
    return json.loads(files.read_text(record)) if record.exists() else {}


def size_of(version: Version) -> int:
    return sum(map(len, lines_of(version.texts))) + sum(text.picked_length for text in version.texts.values())
