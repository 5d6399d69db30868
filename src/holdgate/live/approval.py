"""`approve` and `decline`: a person's answer to the question that an unattended cycle puts."""

from holdgate import files
from holdgate.errors import InputError
from holdgate.project.layout import RULES_FILE, TaskConfig
from holdgate.results.live import Approved, Declined
from holdgate.store.events import Approval, Decline, Naming


def approve(task: TaskConfig, digest: str | None) -> Approved:
    """Signed with the person's own key, for one candidate. With `digest`, only for the one that they were shown."""
    history = task.history()
    approval = history.append(Approval(digest=_waiting(task, history.state.question, digest)))
    return Approved(task.name, approval.digest, approval.signer)


def decline(task: TaskConfig, digest: str | None, reason: str) -> Declined:
    """The reason becomes a standing rule that later reflections are given."""
    rule, history, path = " ".join(reason.split()), task.history(), task.file(RULES_FILE)
    if not rule:
        raise InputError("A decline needs a --reason, which later compiles are given.")
    waiting = _waiting(task, history.state.question or history.state.shadow, digest)
    history.signer_for(Decline)
    files.write(path, "".join(f"{each}\n" for each in dict.fromkeys([*task.standing_rules(), rule])).encode())
    return Declined(task.name, waiting, history.append(Decline(digest=waiting, reason=rule)).signer, path)


def _waiting(task: TaskConfig, event: Naming | None, digest: str | None) -> str:
    if event is None:
        raise InputError(f"No candidate of {task.name} is waiting for an answer.")
    if digest and not event.digest.startswith(digest):
        raise InputError(f"The candidate that is waiting is {event.digest[:12]}, not {digest}.")
    return event.digest
