"""The owner's handle on the grader's processes."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from holdgate.errors import ScorerError
from holdgate.project.layout import TaskConfig
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Crew, Pool
from holdgate.scorers.judge import Judge
from holdgate.scorers.metric import Answer
from holdgate.scorers.score import Score


@dataclass(frozen=True)
class Grader:
    scorer: str
    is_builtin: bool
    _pool: Pool
    judge: Judge | None = None

    async def score(self, answers: Sequence[Answer], *, secret: bool) -> list[Score]:
        """With `secret`, nothing that the grader prints or raises is repeated, as it may quote a row."""
        if self.judge:
            judged = await self.judge.score(answers)
            answers = [replace(answer, judged=each) for answer, each in zip(answers, judged, strict=True)]
        return await self._pool.map(answers, partial(self._score_on, secret=secret))

    async def _score_on(self, child: Child, answers: Sequence[Answer], *, secret: bool) -> list[Score]:
        child.quote_output &= not secret
        result = await child.call({"answers": [vars(answer) for answer in answers], "secret": secret})
        try:
            scores = [Score(value, "" if secret else str(why), dict(parts)) for value, why, parts in result]
            values = [value for score in scores for value in (score.value, *score.parts.values())]
            if len(scores) == len(answers) and all(0 <= value <= 1 for value in values):
                return scores
        except (TypeError, ValueError):
            pass
        raise ScorerError(f"The scorer {self.scorer} did not give one score from 0 to 1 for each row")


@asynccontextmanager
async def start_grader(task: TaskConfig, code: Mapping[str, bytes], crew: Crew) -> AsyncIterator[Grader]:
    opening = {"task": task.name, "metric": task.policy.metric_specs}
    async with crew.pool("grader", "holdgate.execute.grader_worker", code, opening) as pool:
        scorer = str(await pool.greeting())
        yield Grader(scorer, not scorer.startswith("grader."), pool)
