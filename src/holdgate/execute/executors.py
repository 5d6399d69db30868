"""The one way in which a version is run on rows, for search, preview, gate and watch alike."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Texts
from holdgate.models.cache import Request
from holdgate.models.reply import Reply

if TYPE_CHECKING:  # slow to load, and a command that only reads a version runs nothing
    from holdgate.execute.relatives import Relatives
    from holdgate.models.endpoint import Endpoint
    from holdgate.sandbox.pool import Crew

# Gives a reply for each numbered sample of each request.
Complete = Callable[[Sequence[Request], Sequence[int]], Awaitable[list[Reply]]]


@dataclass(frozen=True, slots=True)
class Job:
    texts: Texts  # in place of the version's own. Jobs that share texts should share the object, which is set up once.
    inputs: Values
    sample: int = 0


@dataclass(frozen=True, slots=True)
class Answered:
    output: Values | None  # None if the reply could not be used
    reply: Reply  # for a program, the sum of the row's calls
    calls: Sequence[Reply]
    # The rest may quote a row, so it is empty for secret ones.
    text: str = ""  # the answer as it was given
    problem: str = ""  # why there is no output
    steps: dict[str, Values] = field(default_factory=dict)  # what each text was given and gave
    crash: str = ""  # a traceback, if the version's code is at fault and not the model


class Executor(Protocol):
    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        """An answer to each job. Calls start in the jobs' order."""


@runtime_checkable
class OneCall(Protocol):
    """An executor that knows a row's only call beforehand, so that it can be sent early."""

    def request_for(self, inputs: Values) -> Request: ...


@dataclass(frozen=True)
class Means:
    """What an executor works with."""

    endpoint: "Endpoint"
    complete: Complete
    crew: "Crew"
    secret: bool  # whether the rows are ones that the optimizer must learn nothing of
    relatives: "Relatives"
    # Rows that are no secret, on which new code must show that it runs at all.
    # A served program gets none: however broken, it must be there for a candidate to beat.
    trial: Sequence[Values] = ()
