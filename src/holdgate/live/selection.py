"""Which outcomes are evidence. Neither a score, a correction nor the order of a file plays a part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from holdgate import clock, files
from holdgate.artifact.outputs import Outputs, as_text
from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.live.outcomes import Book, Outcome
from holdgate.live.reading import Reading
from holdgate.store.events import Event, Publication, Serving

_CLOCK_SKEW = timedelta(minutes=5)
_FEW_ANSWERS = 20


@dataclass(frozen=True)
class Observation:
    """New outcomes that count as one."""

    members: list[Outcome]
    outcome: Outcome  # the one that stands for them
    row: Row | None  # to replay. None if they do not fit the task, or are like what was counted or trained on.


def new_observations(
    book: Book, subject: Event, served: Serving, reading: Reading, visible: Sequence[Row]
) -> list[Observation]:
    """Corrections are no evidence, since people correct only what the served version got wrong."""
    later = [each for each in book.outcomes if each.kind == "sampled" and _is_later(each, subject, served)]
    if all(map(reading.has_had, later)):
        return []
    # What was learned after the subject was made cannot have helped it, and is mostly its failures.
    since = book.learned_since(subject.position)
    trained_on = [replace(row, cells={}) if row.group else row for row in visible if row.fingerprint not in since]
    usable = [(each, each.row) for each in later if each.row]
    found = [Observation([each], each, None) for each in later if not each.row and not reading.has_had(each)]
    for family in families([*(row for _, row in usable), *trained_on]):
        members = [usable[index] for index in family if index < len(usable)]
        free = [each for each, row in members if book.uses.get(row.fingerprint) != "training"]
        is_fresh = len(members) == len(family) and not any(map(reading.has_had, free))
        if new := [each for each, _ in members if not reading.has_had(each)]:
            chosen = min(free if free and is_fresh else new, key=lambda each: each.key)
            found.append(Observation(new, chosen, chosen.row if free and is_fresh else None))
    return sorted(found, key=lambda observation: observation.outcome.key)


def _is_later(outcome: Outcome, subject: Event, served: Serving) -> bool:
    """An app's clock may be behind, so the version that it was serving is asked first."""
    if outcome.version != served.version:
        return min(outcome.at, outcome.received) > subject.at
    if isinstance(subject, Publication):
        return True  # the version did not exist before
    return datetime.fromisoformat(outcome.at) > datetime.fromisoformat(subject.at) - _CLOCK_SKEW


def period_of(stamp: str, subject: Event, hours: float) -> int:
    """A clock that is wrong makes no period before the first, or after the present one."""
    elapsed = min(datetime.fromisoformat(stamp), clock.now()) - datetime.fromisoformat(subject.at)
    return max(0, int(elapsed.total_seconds() // (3600 * hours)))


class Labels:
    """Names the class of a row's answer for the log. Answers that the task's own rows lack are all one class."""

    def __init__(self, outputs: Outputs, visible: Sequence[Row]) -> None:
        self._outputs = [
            name
            for name, output in outputs.items()
            if output.type in ("enum", "boolean")
            or len({as_text(row.expected[name]) for row in visible}) <= _FEW_ANSWERS
        ]
        self._names = {answer: files.digest_of(answer)[:6] for answer in set(map(self._answer, visible))}

    def of(self, row: Row) -> str:
        return self._names.get(self._answer(row), "other")

    def _answer(self, row: Row) -> tuple[str, ...]:
        return tuple(as_text(row.expected[name]) for name in self._outputs)
