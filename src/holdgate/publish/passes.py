"""Whether a signed pass still lets a candidate be published."""

from holdgate.artifact.version import Version
from holdgate.errors import InputError, NotPassedError
from holdgate.gate.digests import setting_of, what_changed
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.store.events import Decision, Decline, Promotion, Proposal, ShadowEnded, TrafficAttempt
from holdgate.store.history import History


def decisions_on(history: History, candidate: Version) -> list[Decision]:
    return [each for each in history.all(Decision) if each.verdict.digests["candidate"] == candidate.digest]


def pass_for(task: TaskConfig, history: History, candidate: Version) -> Decision:
    """The signed pass for exactly these bytes, against what is served, under today's rows, grader and policy."""
    regate = f"Run `holdgate gate {task.name}`."
    decisions = [each for each in decisions_on(history, candidate) if each.verdict.verdict != "invalid"]
    if not decisions:
        if any(each.digests["candidate"] == candidate.digest for each in history.all(TrafficAttempt)):
            raise NotPassedError(
                "The gate on traffic has not decided on this candidate, so it is not published. "
                f"Give the labels that it waits for, and run `holdgate gate {task.name} --traffic`."
            )
        raise InputError(f"No signed pass names the candidate {candidate.digest[:12]}. {regate}")
    now = {"control": history.served.digest, **setting_of(HeldOut.if_any(task))}
    found = next((each for each in decisions[::-1] if now.items() <= each.verdict.digests.items()), None)
    if found is None:
        what = what_changed(decisions[-1].verdict.digests, now)
        also = ", or how holdgate grades has" if what == "policy" else ""
        raise InputError(f"The {what} has changed since this candidate was gated{also}. {regate}")
    if not found.verdict.passed:
        raise NotPassedError(
            f"The gate's verdict on this candidate is {found.verdict.verdict}, so it is not published."
        )
    for later in history.events[found.position :]:
        if isinstance(later, Promotion) and later.verdict == found.position:
            raise NotPassedError(
                f"This candidate was published as version {later.version} and then withdrawn. "
                f"To serve it again, run `holdgate rollback {task.name} --to {later.version}`."
            )
        if isinstance(later, Decline | ShadowEnded) and later.digest == candidate.digest:
            raise NotPassedError(f"This candidate was turned down after its pass: {later.reason}")
    return found


def still_passes(task: TaskConfig, history: History, candidate: Version) -> bool:
    try:
        return bool(pass_for(task, history, candidate))
    except (InputError, NotPassedError):
        return False


def propose(history: History, candidate: Version, commit: str) -> None:
    """Keep a passed candidate in the store, as what merging `commit` would publish."""
    history.retrying(lambda: history.append(Proposal(commit=commit, digest=candidate.digest), candidate))


def proposed(history: History, commit: str) -> Version | None:
    proposals = [each for each in history.all(Proposal) if each.commit == commit]
    return history.version(proposals[-1]) if proposals else None
