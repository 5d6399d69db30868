"""`merge`: makes one log of the branches that two clones wrote to a folder store.

Each branch counted its attempts alone, so only one branch's passes can stand. To choose it by its results would be
to choose the lucky one, so it is the one that made an attempt first. The other's attempts are written again after it,
under the numbers that they would have had. One that passed is left undecided: gating its candidate resumes it, at the
stricter level.
"""

import tempfile
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from itertools import pairwise
from pathlib import Path

from holdgate import files
from holdgate.errors import InputError, IntegrityError
from holdgate.project.layout import TaskConfig
from holdgate.results.upkeep import TaskMerged, Withdrawn
from holdgate.store.branches import KEPT, Branch, branches_in, last_overwritten_at
from holdgate.store.events import (
    Attempt,
    Decision,
    Decline,
    Event,
    Merge,
    Publication,
    Rollback,
    Round,
    Serving,
    ShadowEnded,
    TrafficAttempt,
)
from holdgate.store.folder import Folder
from holdgate.store.history import History, bookmark_of
from holdgate.store.log import entry_file, version_file
from holdgate.store.trust import Trust

_CLOCK_ERROR = timedelta(hours=1)


@dataclass(frozen=True)
class _Line:
    """One branch, verified in a store of its own, so that nothing is changed until all is known to work."""

    entries: Branch
    history: History

    def since(self, known: set[str]) -> list[Event]:
        return [event for digest, event in zip(self.entries, self.history.events, strict=False) if digest not in known]


def merge(task: TaskConfig) -> TaskMerged:
    if not isinstance(store := task.project.store, Folder):
        raise InputError(f"Only a store in a folder can fork, and {store} takes one writer at a time.")
    folder, trust = store.root / task.name, Trust.read(task.project.trust_file)
    bookmark = bookmark_of(store, trust, task.workspace)
    written_here = files.read_text(bookmark).partition(" ")[2] if bookmark.exists() else None
    with files.locked(task.project.root), tempfile.TemporaryDirectory() as scratch:
        branches = branches_in(folder, trust, written_here)
        lines = [_staged(task, each, Path(scratch, str(number))) for number, each in enumerate(branches)]
        merged = {digest for line in lines for digest in line.history.merged}
        lines = [line for line in lines if next(reversed(line.entries)) not in merged]
        if not lines:
            return TaskMerged(task.name)
        kept = _long_in_use(lines, folder) or reduce(_first_to_try, lines)
        before = len(kept.history.all(Attempt))
        withdrawn = [each for line in lines if line is not kept for each in _take_in(line, kept.history, folder)]
        _install(kept.history, [line.entries for line in lines], folder)
    history = task.history()
    served = history.state.served.version if history.state.served else None
    return TaskMerged(task.name, len(lines), len(history.all(Attempt)) - before, served, withdrawn)


def _staged(task: TaskConfig, entries: Branch, scratch: Path) -> _Line:
    for position, data in enumerate(entries.values(), 1):
        (path := scratch / "store" / entry_file(task.name, position)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return _Line(entries, History(Folder(scratch / "store"), task.name, task.project.trust_file, scratch))


def _long_in_use(lines: list[_Line], folder: Path) -> _Line | None:
    """The first release let people pick a side and go on gating. What they have built on it since must stay."""
    if not (picked := last_overwritten_at(folder)):
        return None
    on_disk = {files.digest(files.read_bytes(path)) for path in folder.glob("log/*.json")}
    for line in lines:
        times = (datetime.fromisoformat(each.at) for each in line.history.all(Attempt))
        if (
            line.entries.keys() == on_disk
            and not line.history.merged
            and any(at > picked + _CLOCK_ERROR for at in times)
        ):
            return line
    return None


def _first_to_try(one: _Line, other: _Line) -> _Line:
    def began(line: _Line) -> tuple[bool, str]:
        events = line.since(one.entries.keys() & other.entries.keys())
        attempts = [each for each in events if isinstance(each, Attempt)]
        return not attempts, (attempts or events)[0].at

    return min(one, other, key=began)


def _take_in(line: _Line, history: History, folder: Path) -> list[Withdrawn]:
    """Repeat whatever counts against a candidate, and nothing that counts for one."""
    known = {entry.digest for entry in history.entries} | history.merged
    events, alone = line.since(known), [each for each in history.all(Attempt) if each not in line.history.events]
    places = {each.position: each.position for each in line.history.all(Attempt) if each in history.events}
    for event in events:
        decided = [each.verdict for each in history.all(Decision) if each.verdict.verdict != "invalid"]
        match event:
            case Attempt():
                places[event.position] = history.append(_renumbered(event, history, alone)).position
            case Round() if event.reservation in places:
                history.append(replace(event, reservation=places[event.reservation]))
            case Decision() if event.reservation in places and not event.verdict.passed:
                if all(each.digests != event.verdict.digests for each in decided):
                    history.append(replace(event, reservation=places[event.reservation]))
            case Decline() | ShadowEnded():
                if any(each.passed and each.digests["candidate"] == event.digest for each in decided):
                    history.append(event)
    _roll_back_too(line, events, history)
    history.append(Merge(entries=sorted((line.entries.keys() | line.history.merged) - known)))
    published = {each.digest for each in history.state.versions}
    return [
        Withdrawn(each.version, each.kind, folder.parent / version_file(history.task, each.digest))
        for each in events
        if isinstance(each, Publication) and each.digest not in published
    ]


def _renumbered(attempt: Attempt, history: History, alone: list[Attempt]) -> Attempt:
    """The sets of the two branches are taken to share rows, which can only make the count stricter."""
    kin = {*attempt.kin, *(digest for each in alone for digest in each.kin)}
    earlier = [each for each in history.all(Attempt) if each.digests["heldout"] in kin]
    renewal = history.state.last_proved.position if history.state.last_proved else 0
    counted = [each for each in earlier if each.position > renewal or each.behaviour == attempt.behaviour]
    number = max([attempt.attempt, *(each.attempt + 1 for each in counted)])
    is_a_use = not isinstance(attempt, TrafficAttempt)
    return replace(
        attempt,
        attempt=number,
        use=max([attempt.use, *(each.use + is_a_use for each in earlier)]),
        by_control={each.behaviour: each.attempt for each in earlier} | {attempt.behaviour: number},
        kin=sorted(kin),
    )


def _roll_back_too(line: _Line, events: list[Event], history: History) -> None:
    """A version that the other branch took out of service must not come back by a merge."""
    for before, event in pairwise(line.history.all(Serving)):
        served = history.state.served
        if isinstance(event, Rollback) and event in events and served and served.digest == before.digest:
            for version in [each for each in history.state.versions if each.digest == event.digest][-1:]:
                history.append(replace(event, version=version.version, undoes=event.undoes and served.position))


def _install(history: History, branches: list[Branch], folder: Path) -> None:
    """What leaves the log is saved first, so that if this is cut short, `merge` can be run again."""
    for version in history.state.versions:
        if not (folder.parent / version_file(history.task, version.digest)).exists():
            raise IntegrityError(f"Version {version.version} is missing from {folder}/versions. Restore it from git.")
    in_log = {entry.digest for entry in history.entries}
    for digest, data in (each for branch in branches for each in branch.items()):
        if digest not in in_log:
            files.write(folder / KEPT / f"{digest}.json", data)
    names = [entry_file(history.task, entry.position) for entry in history.entries]
    for name in names:
        data, path = history.store.read(name) or b"", folder.parent / name
        if not path.exists() or files.digest(files.read_bytes(path)) != files.digest(data):
            files.write(path, data)
    for path in set(folder.glob("log/*.json")) - {folder.parent / name for name in names}:
        path.unlink()
