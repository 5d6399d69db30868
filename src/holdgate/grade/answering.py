"""Gets a version's answers to rows: a plain prompt through the gateway, a program in the runner sandbox."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.version import Version
from holdgate.errors import ParseError, ScorerError
from holdgate.models.endpoint import Endpoint
from holdgate.models.gateway import Gateway
from holdgate.models.relay import Chosen, Route
from holdgate.models.reply import Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Crew, Pool

MAX_CALLS_A_ROW = 50


@dataclass(frozen=True, slots=True)
class Answered:
    output: Values | None  # None if the reply could not be used
    reply: Reply  # for a program, the sum of the row's calls


class Answerer(Protocol):
    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        """So many answers to each row in turn."""


@dataclass(frozen=True)
class _Prompt:
    version: Version
    endpoint: Endpoint
    gateway: Gateway

    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        replies = await self.gateway.complete(
            self.endpoint, [self.version.request(each) for each in inputs], range(samples)
        )
        return [Answered(self._parse(reply), reply) for reply in replies]

    def _parse(self, reply: Reply) -> Values | None:
        try:
            return reply.parsed_by(self.version)
        except ParseError:
            return None


class _Ask(Strict):
    row: int
    request: Chosen


class _Outputs(Strict):
    outputs: list[dict[str, Any] | None]


@dataclass(frozen=True)
class _Program:
    version: Version
    route: Route
    gateway: Gateway
    pool: Pool
    secret: bool

    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        return await self.pool.map([(each, sample) for each in inputs for sample in range(samples)], self._answer_on)

    async def _answer_on(self, child: Child, jobs: Sequence[tuple[Values, int]]) -> list[Answered]:
        rows, samples = zip(*jobs, strict=True)
        child.quote_output = not self.secret
        replies: dict[int, list[Reply]] = {number: [] for number in range(len(rows))}
        asked = dict.fromkeys(replies, 0)

        async def relay(message: Any) -> dict[str, Any]:
            ask = child.checked(_Ask, message)
            if asked.get(ask.row, MAX_CALLS_A_ROW) >= MAX_CALLS_A_ROW:
                return {"problem": f"more than {MAX_CALLS_A_ROW} calls for one row"}
            asked[ask.row] += 1
            [reply] = await self.gateway.complete(
                self.route.endpoint, [self.route.request(ask.request)], [samples[ask.row]]
            )
            replies[ask.row].append(reply)
            return vars(reply) if reply.ending == "complete" else {"problem": reply.ending}

        try:
            outputs = child.checked(_Outputs, await child.call({"rows": rows}, relay)).outputs
        except ScorerError as error:
            raise _without_quotes(error) if self.secret else error from None
        if len(outputs) != len(rows):
            raise ScorerError("The runner did not give one answer for each row")
        return [Answered(self._typed(output), _sum(replies[number])) for number, output in enumerate(outputs)]

    def _typed(self, output: Values | None) -> Values | None:
        try:
            return None if output is None else read_outputs(self.version.outputs, output)
        except ParseError:
            return None


def _without_quotes(error: ScorerError) -> ScorerError:
    """A candidate's code has seen held-out inputs, and could put them into any message that it sends."""
    if "tried to use the network" in str(error):
        return ScorerError("The program or one of its tools tried to use the network, and the runner has none")
    return ScorerError("The runner failed or hung. `gate --preview` shows how")


def _sum(replies: list[Reply]) -> Reply:
    """The first call that failed speaks for the row."""
    failed = (reply for reply in replies if reply.is_blank or reply.ending != "complete")
    return replace(
        next(failed, Reply("answered")),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
        seconds=sum(reply.seconds for reply in replies),
    )


@asynccontextmanager
async def answerer_for(
    version: Version, endpoint: Endpoint, gateway: Gateway, crew: Crew, *, secret: bool
) -> AsyncIterator[Answerer]:
    if version.program is None:
        yield _Prompt(version, endpoint, gateway)
        return
    code = {name: text.encode() for name, text in version.program.files.items()}
    opening = {"entry": version.program.entry, "version": version.data.decode(), "threads": endpoint.concurrency}
    async with crew.pool("runner", "holdgate.grade.runner_worker", code, opening) as pool:
        yield _Program(version, Route(endpoint, version.settings), gateway, pool, secret)
