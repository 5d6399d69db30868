"""A project's outcomes as rows: taking them in, and keeping training and evidence apart."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from holdgate import clock, files
from holdgate.artifact.outputs import as_text, is_blank
from holdgate.data.rows import Row
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.project.layout import Project, Task
from holdgate.serve.outcomes import FORMAT, RETENTION_FILE, Kind, Line, Outcomes, append_to, lines_of

Use = Literal["training", "evidence"]
_TIME_COLUMNS = ("time", "timestamp")


def outcomes_of(project: Project) -> Outcomes:
    policy = project.policy.outcomes
    redact = partial(_redacted, policy.redact)
    outcomes = Outcomes(folder := project.root / policy.folder, redact=redact, keep_days=policy.keep_days)
    if outcomes.days_by_policy() != policy.keep_days:
        files.write(folder / RETENTION_FILE, files.json_bytes({"format": FORMAT, "keep_days": policy.keep_days}))
    return outcomes


def _redacted(patterns: list[re.Pattern[str]], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(patterns, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(patterns, each) for each in value]
    for pattern in patterns if isinstance(value, str) else ():
        value = pattern.sub("[redacted]", value)
    return value


@dataclass(frozen=True)
class Outcome:
    id: str
    kind: Kind
    at: str  # when the request was served
    received: str  # when its answer arrived
    row: Row | None  # None if it does not fit the task, and so cannot be replayed


class Book:
    """One task's answered outcomes, and which rows have been used for what."""

    def __init__(self, task: Task) -> None:
        self._task, self._outcomes = task, outcomes_of(task.project)
        self._uses_file = self._outcomes.folder(task.name) / "uses.jsonl"

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """In the order that their answers arrived. A request that nobody answered is no outcome."""
        requests: dict[str, Line] = {}
        found: dict[tuple[str, str], Outcome] = {}
        for line in self._outcomes.read(self._task.name):
            request = requests.setdefault(line["id"], line) if "inputs" in line else requests.get(line["id"], {})
            if "expected" in line:
                row = self._row(line["id"], request.get("inputs", {}) | line["expected"])
                at = str(request.get("at") or request.get("received", line["received"]))
                found.setdefault(
                    (line["id"], line["kind"]), Outcome(line["id"], line["kind"], at, line["received"], row)
                )
        return sorted(found.values(), key=lambda outcome: outcome.received)

    @cached_property
    def uses(self) -> dict[str, Use]:
        """By fingerprint. The first use of a row is its only one."""
        lines = list(lines_of(self._uses_file)) if self._uses_file.exists() else []
        return {fingerprint: line["use"] for line in reversed(lines) for fingerprint in line["rows"]}

    def claim(self, rows: Iterable[Row], use: Use) -> None:
        if new := [row.fingerprint for row in rows if row.fingerprint not in self.uses]:
            append_to(self._uses_file, f"\n{json.dumps({'format': FORMAT, 'use': use, 'rows': new})}".encode())
            self.uses.update(dict.fromkeys(new, use))

    def take_in(self, data: Path, kind: Kind) -> dict[str, Any]:
        """A row's id comes from its content, so a file that is given twice counts once."""
        fields = self._task.fields
        records = fields.take_in(data)
        if missing := [name for name in fields.required if not any(name in record.cells for record in records)]:
            raise InputError(f"{data}: no row has the field {missing[0]!r}.")
        known, lines, places = {(outcome.id, outcome.kind) for outcome in self.outcomes}, {}, {}
        for record in records:
            line = self._line(record, kind)
            lines[line["id"], line["kind"]], places[line["id"]] = line, record.place
        new = [line for key, line in lines.items() if key not in known]
        if new:
            self._outcomes.append(self._task.name, new)
        faults = []
        for line in new:
            try:
                fields.rows([Record(places[line["id"]], line["inputs"] | line["expected"])])
            except InputError as error:
                faults.append(str(error))
        counts = {each: sum(line["kind"] == each for line in new) for each in ("sampled", "correction")}
        unusable = {"unusable": len(faults), "first_unusable": next(iter(faults), None)}
        return {**counts, "repeated": len(records) - len(new), **unusable}

    def _line(self, record: Record, kind: Kind) -> Line:
        fields = self._task.fields
        notes = {
            name.casefold(): cell
            for name, cell in record.cells.items()
            if name not in fields.names and not is_blank(cell)
        }
        given = as_text(notes.get("kind", kind)).strip().casefold()
        if given not in ("sampled", "correction"):
            raise InputError(f"{record.place}: `kind` must be sampled or correction.")
        line: Line = {
            "kind": given,
            "inputs": {name: record.cells[name] for name in fields.inputs if name in record.cells},
            "expected": {name: record.cells.get(name) for name in fields.outputs},
        }
        if "group" in notes:
            line["inputs"]["group"] = notes["group"]
        if time := next((notes[name] for name in _TIME_COLUMNS if name in notes), None):
            line["at"] = _moment(as_text(time).strip(), record.place)
        return {"id": files.digest_of([line, notes.get("id")])[:24], **line}

    def _row(self, identifier: str, cells: dict[str, Any]) -> Row | None:
        try:
            return self._task.fields.rows([Record(f"outcome {identifier}", cells)])[0]
        except InputError:
            return None


def _moment(text: str, place: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{place}: the time {text[:40]!r} is not in ISO 8601. Write it as 2031-01-30T14:00Z."
        ) from None
    moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    if moment > clock.now() + timedelta(days=1):
        raise InputError(f"{place}: the time {text} is in the future.")
    return moment.isoformat(timespec="microseconds")
