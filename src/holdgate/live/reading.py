"""Which outcomes a reader has had. The log names each one, so that neither a wrong clock nor a late file loses any."""

from collections.abc import Iterable, Sequence

from holdgate.live.outcomes import Outcome
from holdgate.store.log import Entry


class Reading:
    """Release 0.1 kept only an arrival time, `read_to`. It no longer moves, and whatever is older stays read."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.read_to: str = entries[-1].body["read_to"] if entries else ""
        self._keys = {key for entry in entries for key in entry.body.get("read", "").split()}

    def has_had(self, outcome: Outcome) -> bool:
        return outcome.received <= self.read_to or outcome.key in self._keys


def keys_of(outcomes: Iterable[Outcome]) -> str:
    """The `read` of an entry that takes these outcomes."""
    return " ".join(sorted(outcome.key for outcome in outcomes))
