"""`promote`: which candidate a person means, and whether it needs a pass."""

from holdgate.api.options import Candidate
from holdgate.api.versions import resolve
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.execute.session import Session
from holdgate.progress import Progress
from holdgate.project.candidates import candidate_file, latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.publish.publisher import Publisher
from holdgate.report.files import last_result
from holdgate.results.changes import Published
from holdgate.store.history import History


def promote(task: TaskConfig, candidate: Candidate, override: bool, reason: str | None, session: Session) -> Published:
    if override and not (reason and reason.strip()):
        raise InputError('An override stays in the log for good, and needs `--reason "..."`.')
    if reason and not override:
        raise InputError("--reason goes with --override.")
    publisher = Publisher(task, session)
    history = publisher.history
    if reason:
        version = resolve(task, candidate, session.progress)
        if candidate is None:
            _refuse_an_unseen_candidate(task, history, version)
        return publisher.override(version, reason)
    if history.state.shadow and candidate is None and not latest_candidate(task):
        return publisher.promote(history.version(history.state.shadow))
    return publisher.promote(resolve(task, candidate, Progress()))  # its pass says which text it is


def _refuse_an_unseen_candidate(task: TaskConfig, history: History, latest: Version) -> None:
    """A person who overrides after a gate means the candidate that they saw judged, whatever was compiled since."""
    seen, settled = last_result(task), {latest.digest, *(each.digest for each in history.state.versions)}
    if seen and seen.digests["control"] == history.served.digest and seen.digests["candidate"] not in settled:
        raise InputError(
            f"The candidate that was last gated is {candidate_file(task, seen.digests['candidate'])}, and the latest "
            f"is {candidate_file(task, latest.digest)}. Say which to publish with `--candidate FILE`."
        )
