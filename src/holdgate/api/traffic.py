"""`gate --traffic`: which candidate a person means, and going on with the gate that waits."""

from holdgate.api.label import queue
from holdgate.api.options import Candidate
from holdgate.api.versions import resolve
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.gate.gate import Gate
from holdgate.gate.traffic.gate import TrafficGate
from holdgate.gate.traffic.requests import Source
from holdgate.gate.traffic.sample import Sample
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.queue import waits_of
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.results.changes import Gated


def gate(task: TaskConfig, candidate: Candidate, source: Source, max_labels: int | None, session: Session) -> Gated:
    version = _meant(task, session) if candidate is None else resolve(task, candidate, session.progress)
    return TrafficGate(task, version, session).on(source, max_labels)


def resume(task: TaskConfig, session: Session) -> Gated:
    if (found := queue(task)).state in ("empty", "stale"):
        raise InputError(found.reason)
    return TrafficGate(task, Sample.of(waits_of(task, task.history())[0]).version, session).so_far()


def gate_proposal(
    task: TaskConfig, candidate: Version, written: Version | None, session: Session, *, on_traffic: bool
) -> Gated:
    """An attempt on traffic that someone has begun, on any machine, speaks for a pull request with its candidate."""
    gate = TrafficGate(task, candidate, session)
    if gate.has_begun:
        return gate.so_far()
    if on_traffic or not HeldOut.exists(task):
        return gate.on(True, written=written)
    return Gate(task, candidate, session).decide(written)


def _meant(task: TaskConfig, session: Session) -> Version:
    """The one that waits, unless a candidate has been made here since. With no row to compile on, prompt.yaml."""
    history, latest = task.history(), latest_candidate(task)
    can_compile = task.has_rows or bool(latest and task.model_labelled_rows())
    if not can_compile and (written := as_written(task)).behaviour != history.version(history.served).behaviour:
        return written
    wait = next(iter(waits_of(task, history)), None)
    if wait and not wait.decision and (wait.is_here or not latest):
        drawn = wait.drawer.path(wait.attempt.sample)
        if not (latest and latest.exists() and latest.stat().st_mtime >= drawn.stat().st_mtime):
            return Sample.of(wait).version
    return resolve(task, None if can_compile else "prompt", session.progress)
