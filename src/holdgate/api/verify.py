"""`verify`: every signature, link, version and lock, and the grounds of each promotion."""

from holdgate.errors import IntegrityError
from holdgate.heldout.cases import NO_ROWS, HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.results.inspection import TaskVerified
from holdgate.store.events import Attempt, Decision, Promotion, Publication, Serving


def verify(task: TaskConfig) -> TaskVerified:
    history, control = task.history(), None
    history.refuse_lost_branch()
    passes: dict[int, tuple[str, str | None]] = {}
    for event in history.events:
        if isinstance(event, Decision) and event.verdict.passed:
            passes[event.position] = event.verdict.digests["candidate"], event.verdict.digests["control"]
        if isinstance(event, Publication):
            history.version(event)
        # A promotion must rest on a pass for its bytes, against the version that was served just before.
        if isinstance(event, Promotion) and passes.get(event.verdict) != (event.digest, control):
            raise IntegrityError(f"Version {event.version} of {task.name} was promoted without a pass.")
        if isinstance(event, Serving):
            control = event.digest
    # Training rows alone are in order only where they came from a gate on traffic.
    gated_on = {each.digests["heldout"] for each in history.all(Attempt)}
    is_due_rows = bool(gated_on - {NO_ROWS}) or task.lock_file.exists() or (task.has_rows and not gated_on)
    if is_due_rows and not (heldout := HeldOut.locked(task)).is_sealed:
        heldout.check_images()
    return TaskVerified(task.name, len(history.events), len(history.state.versions))
