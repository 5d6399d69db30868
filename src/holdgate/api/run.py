"""`run`: baseline if needed, compile, gate, promote."""

from dataclasses import dataclass

from holdgate.execute.evaluator import Bench, check_grader
from holdgate.execute.session import recording
from holdgate.gate.attempts import Ledger
from holdgate.gate.experiment import opponents
from holdgate.gate.gate import Gated, gate
from holdgate.gate.guards import guards_for
from holdgate.heldout.cases import HeldOut
from holdgate.models import catalog
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.publish import promote as publishing
from holdgate.publish.promote import Published
from holdgate.search.compile import Compilation, Compiled


@dataclass(frozen=True)
class Ran:
    baseline: Published | None
    compiled: Compiled
    gated: Gated
    promoted: Published | None


def run(task: TaskConfig, options: CompilePolicy, progress: Progress) -> Ran:
    # Whatever would stop a later step is found before the first one spends or writes anything.
    heldout = HeldOut.locked(task)
    heldout.refuse_overlap(task.visible_rows())
    compilation = Compilation(task, options, progress)
    history = task.history()
    bench = Bench(task, history, heldout.grader, progress, secret=True)
    for entry in opponents(task, history) if history.served else ():
        bench.side_of(entry)
    Ledger(history, heldout).require_a_use()
    guards_for(task.policy.gate, heldout.rows, catalog.price_of(task.model), strict=True)
    check_grader(task, heldout.grader)
    history.signer("gate", "publish")

    with recording(task.project, progress):
        baseline = None if history.served else publishing.baseline(task, progress)
        if baseline:
            progress.note(f"{task.name} serves its prompt as written, as version 1, while a better one is sought.")
        compiled = compilation.run()
        gated = gate(task, compiled.candidate, progress)
        promoted = publishing.promote(task, compiled.candidate, progress) if gated.verdict.verdict == "pass" else None
    return Ran(baseline, compiled, gated, promoted)
