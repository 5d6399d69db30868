"""What a task was last improved from, kept in the log so that any checkout can skip one that has not changed."""

from holdgate import files
from holdgate.gate.digests import setting_of
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig, read_code
from holdgate.project.policy import CompilePolicy
from holdgate.store.events import Cycle
from holdgate.store.history import History


def inputs_of(task: TaskConfig, options: CompilePolicy) -> str:
    """All that a compile and a gate depend on, but for the served version, which they themselves change."""
    code = {name: files.digest(data) for name, data in read_code(task.folder).items()}
    models = [task.model.settings, task.reflection_model.settings]
    return files.digest_of([code, models, options.model_dump(exclude_defaults=True), setting_of(HeldOut.locked(task))])


def last_inputs(history: History) -> str:
    return last.inputs if (last := history.last(Cycle)) else ""


def note(task: TaskConfig, cycle: Cycle) -> None:
    history = task.history()
    history.retrying(lambda: history.append(cycle))
