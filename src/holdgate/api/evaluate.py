"""`eval`: one version's score, row by row."""

from statistics import fmean
from typing import Literal

from holdgate.api.options import Which
from holdgate.api.versions import named, published_as
from holdgate.blocking import wait_for
from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.session import Session
from holdgate.heldout.cases import read_grader
from holdgate.project.layout import TaskConfig
from holdgate.results.inspection import Evaluated, ScoredRow


def evaluate(task: TaskConfig, which: Which, on: Literal["dev", "train"], session: Session) -> Evaluated:
    if on not in ("dev", "train"):
        raise InputError(f"Expected the rows `dev` or `train`, found {on!r}. Held-out rows are for the gate alone.")
    history, rows = task.history(), task.rows(on)
    evaluator = Evaluator(task, history, read_grader(task), session, secret=False)
    event = published_as(history, which)
    side = evaluator.published(event) if event else evaluator.candidate(named(task, history, which))

    async def mark() -> None:
        async with evaluator.runner("Evaluating", [side], rows) as runner:
            await runner.mark(side, range(len(rows)))

    wait_for(mark())
    scored = [
        ScoredRow(row.inputs, row.answered({}).expected, each.output, each.score.value)
        for row, each in zip(rows, side.marks_on(range(len(rows))), strict=True)
    ]
    score = fmean(each.score for each in scored)
    return Evaluated(task=task.name, which=str(which), on=on, score=score, rows=scored, **vars(evaluator.budget.usage))
