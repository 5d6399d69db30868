"""Every kind of log entry, as a type. To add one, write its class, and if it changes a task's state, a case in `state`.

Formats can grow: a reader passes over keys and kinds that it does not know. So a new field needs a default, and a new
kind that older writers must not overlook, such as one that spends an attempt, sets `must_understand`.
"""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, Self

from holdgate.errors import NewerFormatError
from holdgate.results.verdict import Verdict
from holdgate.store.log import MERGE, SERVING, Entry, require_roles

KINDS: dict[str, type["Event"]] = {}
_FIRST_KINDS = {
    *("baseline", "promote", "override", "rollback", "attempt", "verdict", "proposal", "shadow", "shadow-ended"),
    *("question", "approval", "decline", "watch", "cycle"),
}


@dataclass(frozen=True, kw_only=True)
class Event:
    kind: ClassVar[str] = ""
    roles: ClassVar[tuple[str, ...]] = ()  # that its signer must have
    must_understand: ClassVar[bool] = False

    position: int = 0  # these three are the log's to give
    at: str = ""
    signer: str = ""

    def __init_subclass__(cls, kind: str = "", role: str = "") -> None:
        if kind:
            cls.kind, cls.roles, KINDS[kind] = kind, SERVING.get(kind, (role,)), cls

    def kind_as_stored(self) -> dict[str, str]:
        """The first release's clients stop at an unknown kind, so a later one goes by one that they skip."""
        if self.kind in _FIRST_KINDS or self.kind in SERVING:
            return {"kind": self.kind}
        return {"kind": "attempt" if isinstance(self, Attempt) else "proposal", "subkind": self.kind}

    @property
    def body(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _names(Event)}

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        return cls(**_known_to(cls, body))


@dataclass(frozen=True, kw_only=True)
class Naming(Event):
    """An event about one version or candidate."""

    digest: str


@dataclass(frozen=True, kw_only=True)
class Runnable(Naming):
    """One whose version is run, at the endpoint that it was published for."""

    endpoint: str


@dataclass(frozen=True, kw_only=True)
class Serving(Runnable):
    """One that sets the served version."""

    version: int
    ungated: bool | None = None
    instead_of: str | None = None  # a digest of the model that policy names for the task, if this runs on another
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Publication(Serving):
    """One that makes a new version."""

    over: int | None  # the version that it replaced


@dataclass(frozen=True, kw_only=True)
class Baseline(Publication, kind="baseline"):
    pass


@dataclass(frozen=True, kw_only=True)
class Promotion(Publication, kind="promote"):
    verdict: int  # the position of its pass
    goal: str
    margin: float | None
    shadow: int | None = None
    renews: bool | None = None  # whether it is a proved gain over the last proved version; the first release omits it


@dataclass(frozen=True, kw_only=True)
class Override(Publication, kind="override"):
    overruled: str | None  # the gate's verdict, if there was one


@dataclass(frozen=True, kw_only=True)
class Rollback(Serving, kind="rollback"):
    undoes: int | None = None  # the position of the entry whose version lost on live outcomes


@dataclass(frozen=True, kw_only=True)
class Attempt(Event, kind="attempt", role="gate"):
    attempt: int
    digests: dict[str, str]
    behaviour: str  # of the control
    sketch: dict[str, Any] | None = None  # of the held-out rows, in the first attempt on them
    answers: dict[str, str] | None = None
    # Running totals, so that `status` need not read the whole log.
    use: int
    by_control: dict[str, int]
    kin: list[str]  # the held-out sets that share rows with this one


@dataclass(frozen=True, kw_only=True)
class TrafficAttempt(Attempt, kind="traffic-attempt", role="gate"):
    """It counts as any attempt does, and is no use of the held-out set."""

    must_understand: ClassVar[bool] = True

    day: str  # from which `keep_days` counts for its queue
    sample: str  # the digest of the rows that were drawn, in their order


@dataclass(frozen=True, kw_only=True)
class Round(Event, kind="round", role="gate"):
    """One run of a gate on traffic. It pins the files that the run left in the queue, and the labels that it read."""

    reservation: int  # the position of its attempt
    read: str  # short hashes of the rows that it ran, which no later attempt may use
    answers: str
    questions: str
    labels: str
    labels_used: int
    labels_wanted: int


@dataclass(frozen=True, kw_only=True)
class Decision(Event, kind="verdict", role="gate"):
    verdict: Verdict
    reservation: int  # the position of its attempt

    @property
    def body(self) -> dict[str, Any]:
        return self.verdict.to_dict() | {"reservation": self.reservation}

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        interval, path = body["interval"], body["path"]
        tuples = {"interval": interval and tuple(interval), "path": path and [tuple(step) for step in path]}
        return super().of(body | {"verdict": Verdict(**_known_to(Verdict, body | tuples))})


@dataclass(frozen=True, kw_only=True)
class Proposal(Naming, kind="proposal", role="gate"):
    """What merging a commit would publish."""

    commit: str


@dataclass(frozen=True, kw_only=True)
class Shadow(Runnable, kind="shadow", role="publish"):
    verdict: int
    goal: str
    margin: float | None
    control: str  # its behaviour


@dataclass(frozen=True, kw_only=True)
class ShadowEnded(Naming, kind="shadow-ended", role="gate"):
    reason: str


@dataclass(frozen=True, kw_only=True)
class Question(Naming, kind="question", role="gate"):
    """A candidate waits for a person."""


@dataclass(frozen=True, kw_only=True)
class Approval(Naming, kind="approval", role="approve"):
    pass


@dataclass(frozen=True, kw_only=True)
class Decline(Naming, kind="decline", role="approve"):
    reason: str


@dataclass(frozen=True, kw_only=True)
class OutcomesRead(Event):
    """An event that has taken outcomes in, which `live.reading` tells from new ones."""

    read_to: str = ""
    read: str = ""


@dataclass(frozen=True, kw_only=True)
class Watch(OutcomesRead, kind="watch", role="gate"):
    """All the evidence so far about one version, as `publish.evidence` explains it."""

    subject: int
    left_out: int
    periods: dict[str, list[float]]
    ahead: dict[str, Any]
    behind: dict[str, Any]
    usual: dict[str, float] = field(default_factory=dict)
    margin: float = 0.0
    batch: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Cycle(OutcomesRead, kind="cycle", role="gate"):
    """What a task was last improved from, so that any checkout can skip one that has not changed."""

    inputs: str
    state: str
    candidate: str | None
    corrections: int = 0
    failures: int = 0
    successes: int = 0
    unusable: int = 0
    kept_back: int = 0
    calls: int = 0


@dataclass(frozen=True, kw_only=True)
class Merge(Event, kind=MERGE, role="publish"):
    """Another branch of a folder store's log has been taken in. Its attempts are repeated just before this."""

    entries: list[str]  # their digests, so that a reader who saw that branch can follow this one


def event_of(entry: Entry) -> Event:
    """An entry of a kind that this release does not know is a bare Event, unless it cannot be passed over."""
    kind = KINDS.get(entry.kind, Event)
    if kind is Event and (entry.must_understand or entry.serves):
        raise NewerFormatError(entry.where)
    require_roles(entry.key, kind.roles, entry.where)
    return kind.of(entry.body | {"position": entry.position, "at": entry.at, "signer": entry.key.name})


@cache
def _names(shape: type) -> dict[str, None]:
    return dict.fromkeys(each.name for each in fields(shape))


def _known_to(shape: type, body: dict[str, Any]) -> dict[str, Any]:
    names = _names(shape)
    return {name: value for name, value in body.items() if name in names}
