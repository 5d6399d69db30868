"""`baseline`, `promote` and `rollback`. Each reads back through the client what it has published."""

from typing import Any

from holdgate.artifact.version import Version
from holdgate.client.follower import read_once
from holdgate.errors import InputError, IntegrityError, NotPassedError
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.gate.checks import breaches_of
from holdgate.models.choice import endpoint_digest, model_for_candidate
from holdgate.project.layout import TaskConfig
from holdgate.publish.passes import decisions_on, pass_for
from holdgate.results.changes import Published
from holdgate.store.events import Baseline, Decision, Override, Promotion, Publication, Rollback, Serving, Shadow
from holdgate.store.history import History

PAUSED = "Publishing is paused in holdgate.yaml, so only `baseline`, `promote` and `rollback` change what is served."


class Publisher:
    """It decides from `history` as that was read, so whoever has written since wins the race."""

    def __init__(self, task: TaskConfig, session: Session, history: History | None = None) -> None:
        self._task, self._session, self.history = task, session, history or task.history()

    def baseline(self, *, replace: bool = False, reason: str | None = None) -> Published:
        version, served = as_written(self._task), self.history.state.served
        if served and not (replace and reason and reason.strip()):
            raise InputError(
                f"{self._task.name} already serves version {served.version}. To publish over it without "
                'a gate, add `--replace --reason "..."`; to change it through the gate, use `holdgate run`.'
            )
        if missing := [each for each in version.invariants if each not in version.all_instructions]:
            raise InputError(f"The instructions in prompt.yaml lack the invariant {missing[0]!r}.")
        return self._publish(Baseline, version, ungated=True, reason=reason)

    def promote(self, candidate: Version) -> Published:
        """With `rollout: shadow`, a pass admits the candidate to shadow, and only what it shows there publishes it."""
        task, history = self._task, self.history
        if history.version(history.served).digest == candidate.digest:
            return self._unchanged("promote")
        if shadow := history.state.shadow:
            self._require_proven(shadow, candidate)
            [decision] = (each for each in history.all(Decision) if each.position == shadow.verdict)
            return self._promote(candidate, decision, shadow.margin, shadow.position)
        decision = pass_for(task, history, candidate)
        margin = task.policy.gate.margin_for(decision.verdict.goal)
        if task.policy.rollout == "direct":
            return self._promote(candidate, decision, margin)
        admission = Shadow(
            digest=candidate.digest,
            endpoint=self._endpoint_of(candidate),
            verdict=decision.position,
            goal=decision.verdict.goal,
            margin=margin,
            control=history.version(history.served).behaviour,
        )
        history.append(admission, candidate)
        return Published(task.name, "shadow", history.served.version, candidate.digest)

    def override(self, candidate: Version, reason: str) -> Published:
        """A person's decision to publish without a pass. The free checks still apply."""
        history = self.history
        if history.served.digest == candidate.digest:  # over itself, it would have no control to be watched by
            return self._unchanged("promote")
        for breach in breaches_of(self._task, candidate, history.version(history.served)):
            raise NotPassedError(f"Not even an override may break the rule `{breach.rule}`: {breach.message}.")
        decisions = decisions_on(history, candidate)
        overruled = decisions[-1].verdict.verdict if decisions else None
        return self._publish(Override, candidate, ungated=True, reason=reason, overruled=overruled)

    def rollback(self, to: int | None, reason: str | None, undoes: int | None = None) -> Published:
        history = self.history
        number = history.numbered(history.served.version).over if to is None else to
        if number is None:
            raise InputError(f"{self._task.name} serves its first version, so there is nothing to roll back to.")
        if number == history.served.version:
            return self._unchanged("rollback")
        earlier = history.numbered(number)
        version = history.version(earlier)
        rollback = Rollback(
            version=number,
            digest=earlier.digest,
            endpoint=earlier.endpoint,
            ungated=earlier.ungated,
            instead_of=earlier.instead_of,
            reason=reason,
            undoes=undoes,
        )
        return self._read_back(history.append(rollback), version)

    def _require_proven(self, shadow: Shadow, candidate: Version) -> None:
        from holdgate.publish.evidence import is_ready  # numpy, which other publishing does without

        name = self._task.name
        if shadow.digest != candidate.digest:
            raise NotPassedError(
                f"{shadow.digest[:12]} is in shadow, and there is one shadow at a time. "
                f"Wait for it, or end it with `holdgate decline {name} --reason ...`."
            )
        if not is_ready(self._task, self.history, shadow):
            raise NotPassedError(
                f"The shadow has not proven itself on later outcomes yet. See `holdgate watch {name}`."
            )

    def _promote(
        self, candidate: Version, decision: Decision, margin: float | None, shadow: int | None = None
    ) -> Published:
        last_proved = self.history.state.last_proved
        renews = last_proved is not None and decision.verdict.proved_over == last_proved.digest
        grounds = {"verdict": decision.position, "goal": decision.verdict.goal, "margin": margin, "shadow": shadow}
        return self._publish(Promotion, candidate, renews=renews, **grounds)

    def _publish(self, kind: type[Publication], version: Version, **details: Any) -> Published:
        state = self.history.state
        event = kind(
            digest=version.digest,
            endpoint=self._endpoint_of(version),
            version=len(state.versions) + 1,
            instead_of=None if self._task.named_model.runs(version) else self._task.named_model_digest,
            over=state.served.version if state.served else None,
            **details,
        )
        return self._read_back(self.history.append(event, version), version)

    def _endpoint_of(self, version: Version) -> str:
        return endpoint_digest(model_for_candidate(self._task, version))

    def _unchanged(self, action: str) -> Published:
        served = self.history.served
        return Published(self._task.name, action, served.version, served.digest, changed=False)

    def _read_back(self, event: Serving, version: Version) -> Published:
        task = self._task
        prompt = read_once(task.project.store, task.project.trust_file, task.name)
        if (prompt.version, prompt.digest) != (event.version, event.digest):
            raise IntegrityError(f"Version {event.version} was published, but the client reads {prompt.version}.")
        result = Published(task.name, event.kind, event.version, event.digest)
        self._session.observer.published(result, version)
        return result
