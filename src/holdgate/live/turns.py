"""What a task was last improved from, kept in the log so that any checkout can skip one that has not changed."""

from dataclasses import asdict
from typing import Any

from holdgate import files
from holdgate.gate.digests import _policy_digest
from holdgate.heldout.cases import HeldOut
from holdgate.live.learn import Signals
from holdgate.project.layout import TaskConfig, read_code
from holdgate.project.policy import CompilePolicy
from holdgate.store.history import History


def inputs_of(task: TaskConfig, options: CompilePolicy) -> str:
    """All that a compile and a gate depend on, but for the served version, which a turn itself changes."""
    code = {name: files.digest(data) for name, data in read_code(task.folder).items()}
    models = [task.model.settings, task.reflection_model.settings]
    return files.digest_of([code, models, options.model_dump(), _policy_digest(task), HeldOut.locked(task).digests])


def last(history: History) -> dict[str, Any]:
    return entry.body if (entry := history.last("cycle")) else {"read_to": "", "inputs": ""}


def note(history: History, signals: Signals, inputs: str, ending: str, candidate: str | None) -> None:
    body = {**asdict(signals), "inputs": inputs, "state": ending, "candidate": candidate}
    history.retrying(lambda: history.append("cycle", body, history.signer("gate")))
