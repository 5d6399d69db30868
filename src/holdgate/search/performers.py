"""Has versions answer rows: a plain prompt in one batch, a DSPy program on several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.program import is_broken
from holdgate.artifact.version import PLAIN, Version
from holdgate.errors import ParseError, ScorerError
from holdgate.models.reply import Reply
from holdgate.search.link import Link

_TRIAL_ROWS = 8  # fewer failures than this may be chance


@dataclass(frozen=True)
class Performance:
    reply: str
    output: Values | None
    problem: str
    costs: list[float | None]  # one for each call
    steps: dict[str, Values] = field(default_factory=dict)  # what each text was given and gave
    crash: str = ""  # a program's traceback


Perform = Callable[[Sequence[tuple[Version, Values]]], list[Performance]]


def usable(reply: Reply) -> tuple[str, list[dict[str, Any]]]:
    return reply.whole_text(), list(reply.tool_calls)


def plain_performer(link: Link) -> Perform:
    def one(version: Version, inputs: Values, reply: Reply, cost: float | None) -> Performance:
        try:
            output = reply.parsed_by(version)
        except ParseError as error:
            return Performance(reply.text, None, str(error), [cost])
        return Performance(reply.text, output, "", [cost], {PLAIN: inputs | output})

    def perform(jobs: Sequence[tuple[Version, Values]]) -> list[Performance]:
        answers = link.complete("task", [{"messages": version.messages(inputs)} for version, inputs in jobs])
        return [one(*job, *answer) for job, answer in zip(jobs, answers, strict=True)]

    return perform


def program_performer(link: Link, program: Any, threads: int) -> Perform:
    from holdgate.client.dspy import apply as applying
    from holdgate.execute.dspy import run as running

    running.watch_for_breaches()
    until_one_works: list[Performance] = []
    has_worked = False

    def one(tuned: Any, version: Version, inputs: Values) -> Performance:
        costs = []

        def send(request: dict[str, Any], repeat: int) -> tuple[str, list[dict[str, Any]]]:
            [(reply, cost)] = link.complete("task", [request], repeat)
            costs.append(cost)
            return usable(reply)

        ran = running.run(tuned, version, inputs, send)
        return Performance(as_text(ran.output), ran.output, ran.problem, costs, ran.steps, ran.crash)

    def require_working(performed: list[Performance]) -> None:
        nonlocal has_worked
        has_worked = has_worked or any(each.output is not None for each in performed)
        if has_worked:
            return
        until_one_works.extend(performed)
        crashes, tried = [each.crash for each in until_one_works if each.crash], len(until_one_works)
        if tried >= min(_TRIAL_ROWS, link.max_calls // 8) and is_broken(len(crashes), 0, tried):
            raise ScorerError(f"The program failed on every one of the {tried} rows tried.\n{crashes[0]}")

    def perform(jobs: Sequence[tuple[Version, Values]]) -> list[Performance]:
        tuned = {key: applying.with_texts(program, each) for key, each in {id(each): each for each, _ in jobs}.items()}
        with ThreadPoolExecutor(threads) as pool:
            performed = list(pool.map(lambda job: one(tuned[id(job[0])], *job), jobs))
        require_working(performed)
        return performed

    return perform
