"""`eval`: the score of one version or several, row by row, on training or dev rows."""

from collections.abc import Sequence

from holdgate.analysis.figures import Sample, compared, scored
from holdgate.analysis.suspects import suspects
from holdgate.api.options import Which
from holdgate.api.versions import named, published_as
from holdgate.blocking import wait_for
from holdgate.data.rows import ids_of
from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Side
from holdgate.execute.session import Session
from holdgate.gate.designs import observations_in
from holdgate.heldout.cases import read_grader
from holdgate.labels.of_rows import label_outputs
from holdgate.labels.weights import row_weights
from holdgate.project.layout import TaskConfig
from holdgate.results.evaluation import Evaluated, RowSet
from holdgate.store.history import History


def evaluate(task: TaskConfig, which: Sequence[Which], on: RowSet, session: Session) -> Evaluated:
    if on not in ("dev", "train"):
        raise InputError(f"Expected the rows `dev` or `train`, found {on!r}. Held-out rows are for the gate alone.")
    history, rows = task.history(), task.rows(on)
    evaluator = Evaluator(task, history, read_grader(task), session, secret=False)
    sides = [(str(each), _side(task, history, evaluator, each)) for each in which or ["served"]]

    async def mark() -> None:
        async with evaluator.runner("Evaluating", [side for _, side in sides], rows) as runner:
            for _, side in sides:
                await runner.mark(side, range(len(rows)))

    wait_for(mark())
    weights = row_weights(None, task.outputs, rows)
    sample = Sample(rows, ids_of(rows, on), weights, observations_in(task, rows), label_outputs(task.outputs, rows))
    first, *later = versions = [scored(name, side, sample, task.policy.gate) for name, side in sides]
    return Evaluated(
        task=task.name,
        on=on,
        weighted=False,
        suspects=suspects(sample, versions),
        others=[compared(each, first, sample) for each in later],
        classifier_score=None,
        **vars(first),
        **vars(evaluator.budget.usage),
    )


def _side(task: TaskConfig, history: History, evaluator: Evaluator, which: Which) -> Side:
    event = published_as(history, which)
    return evaluator.published(event) if event else evaluator.candidate(named(task, history, which))
