"""`run`: baseline if needed, compile, gate, promote."""

from dataclasses import dataclass

from holdgate.grade.guards import guards_for
from holdgate.grade.heldout import HeldOut
from holdgate.models import catalog
from holdgate.pipeline import publishing, state
from holdgate.pipeline.attempts import Ledger
from holdgate.pipeline.bench import Bench, check_grader
from holdgate.pipeline.compiling import Compilation, Compiled
from holdgate.pipeline.contest import opponents
from holdgate.pipeline.gating import Gated, gate
from holdgate.pipeline.publishing import Published
from holdgate.project.layout import Task
from holdgate.project.policy import CompilePolicy
from holdgate.report.progress import Progress


@dataclass(frozen=True)
class Ran:
    baseline: Published | None
    compiled: Compiled
    gated: Gated
    promoted: Published | None


def run(task: Task, options: CompilePolicy, progress: Progress) -> Ran:
    # Whatever would stop a later step is found before the first one spends or writes anything.
    heldout = HeldOut.locked(task)
    heldout.refuse_overlap(state.visible_rows(task))
    compilation = Compilation(task, options, progress)
    history = state.history_of(task)
    bench = Bench(task, history, heldout.grader, progress, secret=True)
    for entry in opponents(task, history) if history.served else ():
        bench.side_of(entry)
    Ledger(history, heldout).require_a_use()
    guards_for(task.policy.gate, heldout.rows, catalog.price_of(task.model), strict=True)
    check_grader(task, heldout.grader)
    history.signer("gate", "publish")

    with state.recording(task.project, progress):
        baseline = None if history.served else publishing.baseline(task, progress)
        if baseline:
            progress.note(f"{task.name} serves its prompt as written, as version 1, while a better one is sought.")
        compiled = compilation.run()
        gated = gate(task, compiled.candidate, progress)
        promoted = publishing.promote(task, compiled.candidate, progress) if gated.verdict.verdict == "pass" else None
    return Ran(baseline, compiled, gated, promoted)
