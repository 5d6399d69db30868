"""A project's outcomes as rows: taking them in, and keeping training and evidence apart."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from holdgate import clock, files
from holdgate.artifact.outputs import as_text, is_blank
from holdgate.client.outcomes import FORMAT, Kind, Line, append_to, lines_of
from holdgate.data.rows import Row
from holdgate.data.table import Record, Table, name_of
from holdgate.errors import InputError
from holdgate.heldout.outcomes import keep_out_of_git
from holdgate.heldout.outcomes import outcomes_of as outcomes_of
from holdgate.project.layout import TaskConfig
from holdgate.results.live import TakenIn

Use = Literal["training", "evidence"]
_TIME_COLUMNS = ("time", "timestamp")


@dataclass(frozen=True)
class Outcome:
    id: str
    kind: Kind
    at: str  # when the request was served
    received: str  # when its answer arrived
    row: Row | None  # None if it does not fit the task, and so cannot be replayed
    version: int | None = None  # the one that the app was serving

    @cached_property
    def key(self) -> str:
        """Its short name in the log. An answer that came before its request gets a new one when that comes too."""
        digest = hashlib.sha256(f"{self.id} {self.kind} {self.row is None}".encode()).digest()
        return base64.b64encode(digest[:6]).decode()


class Book:
    """One task's answered outcomes, and which rows have been used for what."""

    def __init__(self, task: TaskConfig) -> None:
        self._task = task
        self._fields = replace(task.fields, shelf=None)  # a caller cannot name a stored picture
        with self._readable():
            self._outcomes = outcomes_of(task.project)
        self._folder = self._outcomes.folder(task.name)
        keep_out_of_git(task)

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{error.filename}: the outcomes cannot be read: {error.strerror}. "
                "Check its permissions, and `outcomes.folder` in holdgate.yaml."
            ) from None

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """In the order that their answers arrived. A request that nobody answered is no outcome."""
        requests: dict[str, Line] = {}
        answers: dict[tuple[str, str], Line] = {}
        with self._readable():
            for line in self._outcomes.read(self._task.name):
                if "inputs" in line:
                    requests.setdefault(line["id"], line)
                if "expected" in line:
                    answers.setdefault((line["id"], line["kind"]), line)
        # Only now, since an answer that is stamped by another clock may be filed before its request.
        found = (self._outcome(requests.get(answer["id"], {}), answer) for answer in answers.values())
        return sorted(found, key=lambda outcome: outcome.received)

    def _outcome(self, request: Line, answer: Line) -> Outcome:
        row = self._row(answer["id"], request.get("inputs", {}) | answer["expected"])
        at = str(request.get("at") or request.get("received", answer["received"]))
        return Outcome(answer["id"], answer["kind"], at, answer["received"], row, request.get("version"))

    @cached_property
    def uses(self) -> dict[str, Use]:
        """By fingerprint. The first use of a sampled row is its only one, and a correction uses up no sampled row."""
        return {
            fingerprint: line["use"]
            for line in reversed(self._notes("uses"))
            for fingerprint in set(line["rows"]).difference(line.get("corrections", ()))
        }

    def claim(self, sampled: Iterable[Row], use: Use, corrections: Iterable[Row] = ()) -> None:
        new = {row.fingerprint for row in sampled if row.fingerprint not in self.uses}
        corrected = {row.fingerprint for row in corrections} - new
        if new or corrected:
            self._note("uses", {"use": use, "rows": sorted(new | corrected), "corrections": sorted(corrected)})
            self.uses.update(dict.fromkeys(new, use))

    def note_learned(self, rows: Sequence[Row], position: int) -> None:
        """These rows join the task's own, after the log's entry at `position`."""
        if rows:
            self._note("learned", {"position": position, "rows": [row.fingerprint for row in rows]})

    def learned_since(self, position: int) -> set[str]:
        return {each for line in self._notes("learned") if line["position"] >= position for each in line["rows"]}

    def _note(self, name: str, line: Line) -> None:
        append_to(self._folder / f"{name}.jsonl", f"\n{json.dumps({'format': FORMAT, **line})}".encode())

    def _notes(self, name: str) -> list[Line]:
        path = self._folder / f"{name}.jsonl"
        with self._readable():
            return list(lines_of(path)) if path.exists() else []

    def take_in(self, data: Table, kind: Kind) -> TakenIn:
        """A row's id comes from its content, so a file that is given twice counts once."""
        fields = self._fields
        records = fields.take_in(data)
        if missing := [name for name in fields.required if not any(name in record.cells for record in records)]:
            raise InputError(f"{name_of(data)}: no row has the field {missing[0]!r}.")
        known, lines, places = {(outcome.id, outcome.kind) for outcome in self.outcomes}, {}, {}
        for record in records:
            line = self._line(record, kind)
            lines[line["id"], line["kind"]], places[line["id"]] = line, record.place
        new = [line for key, line in lines.items() if key not in known]
        if new:
            self._outcomes.append(self._task.name, new)
            keep_out_of_git(self._task)
        faults = []
        for line in new:
            try:
                fields.rows([Record(places[line["id"]], line["inputs"] | line["expected"])])
            except InputError as error:
                faults.append(str(error))
        sampled = sum(line["kind"] == "sampled" for line in new)
        counts = sampled, len(new) - sampled, len(records) - len(new), len(faults)
        return TakenIn(self._task.name, *counts, next(iter(faults), None))

    def _line(self, record: Record, kind: Kind) -> Line:
        fields = self._fields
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
            return self._fields.rows([Record(f"outcome {identifier}", cells)])[0]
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
