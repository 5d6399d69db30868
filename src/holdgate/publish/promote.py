"""`baseline`, `promote` and `rollback`: the only ways to change what is served."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdgate.artifact.version import Version
from holdgate.client.follower import read_once
from holdgate.errors import InputError, IntegrityError, NotPassedError
from holdgate.execute.session import recording
from holdgate.execute.written import as_written, load_candidate, mention_a_later_edit
from holdgate.gate.attempts import last_proved
from holdgate.gate.digests import _policy_digest
from holdgate.heldout.cases import HeldOut
from holdgate.models.choice import endpoint_digest, model_for_candidate
from holdgate.progress import Progress
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.project.rules import TextRules
from holdgate.report import records as reporting
from holdgate.report import webhook
from holdgate.report.tracking import Served
from holdgate.store.history import History
from holdgate.store.log import ROLES_FOR, Entry


@dataclass(frozen=True)
class Published:
    task: str
    action: str
    version: int  # the one now served
    digest: str
    changed: bool = True


def _unchanged(task: TaskConfig, action: str, served: Entry) -> Published:
    return Published(task.name, action, served.body["version"], served.body["digest"], changed=False)


def baseline(task: TaskConfig, progress: Progress, *, replace: bool = False, reason: str | None = None) -> Published:
    history, version = task.history(), as_written(task)
    if history.served and not (replace and reason and reason.strip()):
        raise InputError(
            f"{task.name} already serves version {history.served.body['version']}. To publish over it without "
            'a gate, add `--replace --reason "..."`; to change it through the gate, use `holdgate run`.'
        )
    if missing := [each for each in version.invariants if each not in version.all_instructions]:
        raise InputError(f"The instructions in prompt.yaml lack the invariant {missing[0]!r}.")
    return _publish(task, progress, history, "baseline", version, {"ungated": True, "reason": reason})


def promote(task: TaskConfig, candidate_file: Path | None, progress: Progress) -> Published:
    """With `rollout: shadow`, a pass admits the candidate to shadow, and only what it shows there publishes it."""
    history = task.history()
    served, shadow = history.require_served(), history.shadow
    is_shadows_turn = shadow and not candidate_file and not latest_candidate(task)
    candidate = history.version(shadow) if shadow and is_shadows_turn else load_candidate(task, candidate_file)
    if history.version(served).digest == candidate.digest:
        return _unchanged(task, "promote", served)
    if shadow:
        _require_proven(task, history, shadow, candidate)
        grounds = {name: shadow.body[name] for name in ("verdict", "goal", "margin")} | {"shadow": shadow.position}
        return _promote(task, progress, history, candidate, grounds)
    grounds = {
        "verdict": pass_for(task, history, candidate).position,
        "goal": task.policy.gate.goal,
        "margin": task.policy.gate.margin,
    }
    if task.policy.rollout == "direct":
        return _promote(task, progress, history, candidate, grounds)
    _store(task, history, "shadow", candidate, grounds | {"control": history.version(served).behaviour})
    return Published(task.name, "shadow", served.body["version"], candidate.digest)


def _promote(
    task: TaskConfig, progress: Progress, history: History, candidate: Version, grounds: dict[str, Any]
) -> Published:
    proved_over = history.entries[grounds["verdict"] - 1].body.get("proved_over")
    renews = proved_over == last_proved(history).body["digest"]
    return _publish(task, progress, history, "promote", candidate, grounds | {"renews": renews})


def _require_proven(task: TaskConfig, history: History, shadow: Entry, candidate: Version) -> None:
    from holdgate.live.evidence import is_ready  # numpy, which other publishing does without

    if shadow.body["digest"] != candidate.digest:
        raise NotPassedError(
            f"{shadow.body['digest'][:12]} is in shadow, and there is one shadow at a time. "
            f"Wait for it, or end it with `holdgate decline {task.name} --reason ...`."
        )
    if not is_ready(task, history, shadow):
        raise NotPassedError(
            f"The shadow has not proven itself on later outcomes yet. See `holdgate watch {task.name}`."
        )


def override(task: TaskConfig, candidate_file: Path | None, reason: str | None, progress: Progress) -> Published:
    """A person's decision to publish without a pass. The free checks still apply."""
    if not (reason and reason.strip()):
        raise InputError('An override stays in the log for good, and needs `--reason "..."`.')
    if not candidate_file:
        mention_a_later_edit(task, progress)
    history, candidate = task.history(), load_candidate(task, candidate_file)
    served = history.require_served()
    if not candidate_file:
        _refuse_an_unseen_candidate(task, history, candidate)
    if served.body["digest"] == candidate.digest:  # over itself, it would have no control to be watched by
        return _unchanged(task, "promote", served)
    rules = TextRules(as_written(task), history.version(served), task.policy.freedom, task.visible_rows())
    for breach in rules.breaches(candidate):
        raise NotPassedError(f"Not even an override may break the rule `{breach.rule}`: {breach.message}.")
    verdicts = [each for each in history.of_kind("verdict") if each.body["digests"]["candidate"] == candidate.digest]
    details = {"ungated": True, "reason": reason, "overruled": verdicts[-1].body["verdict"] if verdicts else None}
    return _publish(task, progress, history, "override", candidate, details)


def _refuse_an_unseen_candidate(task: TaskConfig, history: History, latest: Version) -> None:
    """A person who overrides after a gate means the candidate that they saw judged, whatever was compiled since."""
    digests = reporting.last_gated(task)
    settled = {latest.digest, *(entry.body["digest"] for entry in history.published)}
    if digests.get("control") == history.require_served().body["digest"] and digests["candidate"] not in settled:
        gated, newest = (
            task.workspace / "candidates" / f"{each[:12]}.json" for each in (digests["candidate"], latest.digest)
        )
        raise InputError(
            f"The candidate that was last gated is {gated}, and the latest is {newest}. "
            "Say which to publish with `--candidate FILE`."
        )


def pass_for(task: TaskConfig, history: History, candidate: Version) -> Entry:
    """The signed pass for exactly these bytes, against what is served, under today's rows, grader and policy."""
    regate = f"Run `holdgate gate {task.name}`."
    verdicts = [
        entry
        for entry in history.of_kind("verdict")
        if entry.body["digests"]["candidate"] == candidate.digest and entry.body["verdict"] != "invalid"
    ]
    if not verdicts:
        raise InputError(f"No signed pass names the candidate {candidate.digest[:12]}. {regate}")
    now = {
        "control": history.require_served().body["digest"],
        **HeldOut.locked(task).digests,
        "policy": _policy_digest(task),
    }
    entry = next((each for each in verdicts[::-1] if now.items() <= each.body["digests"].items()), None)
    if entry is None:
        changed = next(name for name, digest in now.items() if verdicts[-1].body["digests"][name] != digest)
        what = {"control": "served version", "heldout": "held-out set"}.get(changed, changed)
        raise InputError(f"The {what} has changed since this candidate was gated. {regate}")
    if entry.body["verdict"] != "pass":
        raise NotPassedError(
            f"The gate's verdict on this candidate is {entry.body['verdict']}, so it is not published."
        )
    for later in history.entries[entry.position :]:
        if later.kind == "promote" and later.body["verdict"] == entry.position:
            raise NotPassedError(
                f"This candidate was published as version {later.body['version']} and then withdrawn. "
                f"To serve it again, run `holdgate rollback {task.name} --to {later.body['version']}`."
            )
        if later.kind in ("decline", "shadow-ended") and later.body["digest"] == candidate.digest:
            raise NotPassedError(f"This candidate was turned down after its pass: {later.body['reason']}")
    return entry


def still_passes(task: TaskConfig, history: History, candidate: Version) -> bool:
    try:
        return bool(pass_for(task, history, candidate))
    except (InputError, NotPassedError):
        return False


def propose(task: TaskConfig, candidate: Version, commit: str) -> None:
    """Keep a passed candidate in the store, as what merging `commit` would publish."""
    history = task.history()
    history.put(candidate)
    history.retrying(
        lambda: history.append("proposal", {"commit": commit, "digest": candidate.digest}, history.signer("gate"))
    )


def proposed(history: History, commit: str) -> Version | None:
    entries = [entry for entry in history.of_kind("proposal") if entry.body["commit"] == commit]
    return history.version(entries[-1]) if entries else None


def rollback(task: TaskConfig, to: int | None, reason: str | None, progress: Progress) -> Published:
    history = task.history()
    number = history.require_served().body["version"]
    target = history.numbered(number).body["over"] if to is None else to
    if target is None:
        raise InputError(f"{task.name} serves its first version, so there is nothing to roll back to.")
    if target == number:
        return _unchanged(task, "rollback", history.numbered(number))
    return serve_again(task, history, history.numbered(target), {"reason": reason}, progress)


def serve_again(
    task: TaskConfig, history: History, published: Entry, details: dict[str, Any], progress: Progress
) -> Published:
    version = history.version(published)
    body = {name: published.body.get(name) for name in ("version", "digest", "endpoint", "ungated")} | details
    return _read_back(task, progress, version, history.append("rollback", body, history.signer("publish")))


def _publish(
    task: TaskConfig, progress: Progress, history: History, kind: str, version: Version, details: dict[str, Any]
) -> Published:
    numbers = {
        "version": len(history.published) + 1,
        "over": history.served.body["version"] if history.served else None,
    }
    return _read_back(task, progress, version, _store(task, history, kind, version, numbers | details))


def _store(task: TaskConfig, history: History, kind: str, version: Version, details: dict[str, Any]) -> Entry:
    endpoint = endpoint_digest(model_for_candidate(task, version))
    signer = history.signer(*ROLES_FOR[kind])
    history.put(version)
    return history.append(kind, {"digest": version.digest, "endpoint": endpoint, **details}, signer)


def _read_back(task: TaskConfig, progress: Progress, version: Version, entry: Entry) -> Published:
    prompt = read_once(task.project.store, task.project.trust_file, task.name)
    if (prompt.version, prompt.digest) != (entry.body["version"], entry.body["digest"]):
        raise IntegrityError(f"Version {entry.body['version']} was published, but the client reads {prompt.version}.")
    with recording(task.project, progress) as record:
        record(Served(task.name, prompt.version, prompt.digest, version.outline))
    event = "rolled back" if entry.kind == "rollback" else "published"
    text = f"{task.name} is {event}: it now serves version {prompt.version}."
    webhook.notify(task.project.policy.webhook_env, progress.note, event, task.name, text)
    return Published(task.name, entry.kind, prompt.version, prompt.digest)
