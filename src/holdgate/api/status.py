"""`status` and `log`. They read only the end of a log, so they are as quick on a long one; `verify` reads it all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from holdgate.errors import InputError, IntegrityError
from holdgate.gate.attempts import Ledger, running_totals
from holdgate.heldout.cases import HeldOut
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.results.inspection import Log, TaskStatus
from holdgate.results.live import Cycled, LastLearned
from holdgate.store.events import Cycle, Decision, Round, Serving, event_of
from holdgate.store.history import Recent

_LAST = 100
_ONLY_HASHES = ("sketch", "answers", "read")


def status(task: TaskConfig) -> TaskStatus:
    recent = task.recent()
    served, decision, cycle = recent.last(Serving), recent.last(Decision), recent.last(Cycle)
    version, heldout = recent.version(served) if served else None, None
    with suppress(InputError, IntegrityError):
        heldout = HeldOut.locked(task)
    counts = _counts(recent, heldout, version.behaviour if version else "") if heldout else None
    return TaskStatus(
        task=task.name,
        version=served.version if served else None,
        digest=served.digest if served else None,
        model=version.model if version else None,
        restart_from=_restart_from(recent, served) if served else None,
        gated=bool(served and not served.ungated),
        heldout="frozen" if heldout else "changed" if task.lock_file.exists() else "not frozen",
        uses_left=max(0, task.policy.gate.max_uses - counts[0]) if counts else None,
        attempts=counts[1] if counts else None,
        candidate=latest_candidate(task),
        last_verdict=_last_verdict(decision, recent.last(Round)),
        paused=task.project.policy.paused,
        last_cycle=_last_cycle(task),
        last_learned=LastLearned(**{f.name: getattr(cycle, f.name) for f in fields(LastLearned)}) if cycle else None,
    )


def _restart_from(recent: Recent, served: Serving) -> int | None:
    """The version that was served before, if an app that still holds it will not take this one by itself."""
    before = recent.last(Serving, before=served.position)
    return before.version if before and before.endpoint != served.endpoint else None


def _last_verdict(decision: Decision | None, last: Round | None) -> str | None:
    if last and last.labels_wanted and not (decision and decision.position > last.position):
        return "waiting"
    return decision.verdict.verdict if decision else None


def _counts(recent: Recent, heldout: HeldOut, control: str) -> tuple[int, int] | None:
    if totals := running_totals(recent, heldout, control):
        return totals
    with suppress(InputError):  # sealed rows that have changed cannot be compared with earlier ones here
        ledger = Ledger(heldout.task.history(), heldout)
        return len(ledger.uses), ledger.attempts(control)
    return None


def _last_cycle(task: TaskConfig) -> Cycled | None:
    with suppress(FileNotFoundError, ValidationError):  # it is only a note in the workspace
        data = task.last_cycle_file.read_bytes()
        return TypeAdapter(Cycled).validate_json(data)
    return None


def log(tasks: Sequence[TaskConfig], is_whole: bool) -> Log:
    listed = []
    for task in tasks:
        for entry in reversed(list(islice(task.recent().log.newest_first(), None if is_whole else _LAST))):
            event = event_of(entry)
            head = {"task": task.name, "position": event.position, "kind": entry.kind, "at": event.at}
            body = {name: value for name, value in entry.body.items() if name not in _ONLY_HASHES}
            listed.append(head | {"signer": event.signer} | body)
    return Log(listed)
