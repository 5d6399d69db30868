"""`eval`: the score of one version or several, row by row, on training or dev rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.analysis.figures import Sample, compared, scored
from holdgate.analysis.suspects import suspects
from holdgate.api.options import Which
from holdgate.api.versions import named, published_as
from holdgate.blocking import wait_for
from holdgate.data.rows import ids_of
from holdgate.errors import InputError
from holdgate.execute.ahead import mark_in_turns
from holdgate.execute.evaluator import CANDIDATE, Evaluator
from holdgate.execute.runner import Side
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.gate.designs import observations_in
from holdgate.heldout.cases import read_grader
from holdgate.labels.of_rows import label_outputs
from holdgate.labels.weights import Weighing
from holdgate.project.layout import TaskConfig
from holdgate.project.no_model import classifier_score
from holdgate.report.evaluation_files import writer_for
from holdgate.results.evaluation import Evaluated, RowSet
from holdgate.store.history import History

_OF_THE_MODEL = ("model", "params", "constraint", "api")


def evaluate(
    task: TaskConfig,
    which: Sequence[Which],
    on: RowSet,
    session: Session,
    models: Sequence[str] = (),
    out: Path | None = None,
) -> Evaluated:
    if on not in ("dev", "train"):
        raise InputError(f"Expected the rows `dev` or `train`, found {on!r}. Held-out rows are for the gate alone.")
    writer = writer_for(out) if out else None
    history, rows = task.history(), task.rows(on)
    task.check_weights()
    evaluator = Evaluator(task, history, read_grader(task), session, secret=False)
    which = which or ["served" if history.state.served else "prompt"]
    sides = dict(each for name in which for each in _sides(task, history, evaluator, name, models))

    async def mark() -> None:
        async with evaluator.runner("Evaluating", list(sides.values()), rows) as runner:
            await mark_in_turns(runner, list(sides.values()), range(len(rows)))

    wait_for(mark())
    weights, labelled = Weighing(task.policy.weights, task.outputs, rows).by_row, label_outputs(task.outputs, rows)
    sample = Sample(rows, ids_of(rows, on), weights, observations_in(task, rows), labelled)
    first, *later = versions = [scored(name, side, sample, task.policy.gate) for name, side in sides.items()]
    result = Evaluated(
        task=task.name,
        on=on,
        weighted=bool(task.policy.weights),
        suspects=suspects(sample, versions, task.rows("train") if on == "dev" else []),
        others=[compared(each, first, sample) for each in later],
        classifier_score=classifier_score(task, on),
        file=out,
        **vars(first),
        **vars(evaluator.budget.usage),
    )
    if out and writer:
        files.write(out, writer(result))
    session.observer.evaluated(result)
    return result


def _sides(
    task: TaskConfig, history: History, evaluator: Evaluator, which: Which, models: Sequence[str]
) -> Iterator[tuple[str, Side]]:
    """A version by its name: on its own model, or on each of these entries of `models`."""
    if not models:
        event = published_as(history, which)
        yield str(which), evaluator.published(event) if event else evaluator.candidate(named(task, history, which))
    for entry in models:
        moved = _on_entry(task, entry)
        written = as_written(moved)
        version = replace(named(task, history, which), **{name: getattr(written, name) for name in _OF_THE_MODEL})
        yield f"{which} on {entry}", Side(CANDIDATE, version, evaluator.endpoints.get(moved.model))


def _on_entry(task: TaskConfig, entry: str) -> TaskConfig:
    if entry not in (listed := task.project.policy.models):
        raise InputError(f"`models` in holdgate.yaml has no entry named {entry!r}. It has {', '.join(listed)}.")
    if task.policy.function:
        raise InputError(f"{task.name} is a function, which names its own models. Change them in its code.")
    return replace(task, policy=task.policy.model_copy(update={"model": entry}))
