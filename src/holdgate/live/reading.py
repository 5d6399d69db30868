"""Which outcomes a reader has had. The log names each one, so that neither a wrong clock nor a late file loses any."""

from collections.abc import Iterable, Sequence

from holdgate.live.outcomes import Outcome
from holdgate.store.events import OutcomesRead


class Reading:
    """The first release kept only an arrival time, `read_to`. Whatever is older than that stays read."""

    def __init__(self, events: Sequence[OutcomesRead]) -> None:
        self._read_to = max((event.read_to for event in events), default="")
        self._keys = {key for event in events for key in event.read.split()}

    def has_had(self, outcome: Outcome) -> bool:
        return outcome.received <= self._read_to or outcome.key in self._keys


def keys_of(outcomes: Iterable[Outcome]) -> str:
    """The `read` of an entry that takes these outcomes."""
    return " ".join(sorted(outcome.key for outcome in outcomes))
