"""`status` and `log`. They read only the end of a log, so they are as quick on a long one; `verify` reads it all."""

import json
from contextlib import suppress
from itertools import islice
from typing import Any

from holdgate import files
from holdgate.errors import InputError, IntegrityError
from holdgate.gate.attempts import Ledger, running_totals
from holdgate.heldout.cases import HeldOut
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.store.history import Recent


def status(task: TaskConfig) -> dict[str, Any]:
    recent = Recent(task.project.store, task.name, task.project.trust_file, task.workspace)
    served, verdict, cycle = recent.served, recent.last("verdict"), recent.last("cycle")
    version = served and recent.log.version(served.body["digest"])
    ran = task.last_cycle_file
    return {
        "task": task.name,
        "version": served and served.body["version"],
        "digest": served and served.body["digest"],
        "model": version and version.model,
        "gated": bool(served and not served.body.get("ungated")),
        **_budget(task, recent, version.behaviour if version else ""),
        "candidate": latest_candidate(task),
        "last_verdict": verdict and verdict.body["verdict"],
        "paused": task.project.policy.paused,
        "last_cycle": json.loads(files.read_text(ran)) if ran.exists() else None,
        "last_learned": cycle and {"at": cycle.at, **cycle.body},
    }


def _budget(task: TaskConfig, recent: Recent, control: str) -> dict[str, Any]:
    try:
        heldout = HeldOut.locked(task)
    except (InputError, IntegrityError):
        return {"heldout": "changed" if task.lock_file.exists() else "not frozen", "uses_left": None, "attempts": None}
    lifetime, counts = task.policy.gate.max_uses, running_totals(recent, heldout, control)
    uses, attempts = counts or (None, None)
    if counts is None:
        with suppress(InputError):  # sealed rows that have changed cannot be compared with earlier ones here
            ledger = Ledger(task.history(), heldout)
            uses, attempts = len(ledger.uses), ledger.attempts(control)
    return {"heldout": "frozen", "uses_left": None if uses is None else max(0, lifetime - uses), "attempts": attempts}


def log(task: TaskConfig, count: int | None) -> list[dict[str, Any]]:
    recent = Recent(task.project.store, task.name, task.project.trust_file, task.workspace)
    return [
        {"task": task.name, "position": each.position, "kind": each.kind, "at": each.at, "signer": each.signer}
        | {name: value for name, value in each.body.items() if name != "sketch"}
        for each in list(islice(recent.log.newest_first(), count))[::-1]
    ]
