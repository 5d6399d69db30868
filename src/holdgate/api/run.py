"""`run`: baseline if needed, compile, gate, promote."""

from holdgate.api.options import Cheaper
from holdgate.api.searches import search_for
from holdgate.data.table import Table
from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator, check_grader
from holdgate.execute.session import Session
from holdgate.execute.written import as_written, load_candidate
from holdgate.gate.attempts import Ledger
from holdgate.gate.estimate import leaving_room_for_a_gate
from holdgate.gate.experiment import opponents
from holdgate.gate.gate import Gate
from holdgate.gate.guards import guards_for
from holdgate.gate.traffic.gate import TrafficGate
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.publish.publisher import PAUSED, Publisher
from holdgate.results.changes import Gated, Ran
from holdgate.search.compile import Compilation
from holdgate.store.events import Attempt, Promotion
from holdgate.store.history import History


def run(
    task: TaskConfig, options: CompilePolicy, session: Session, cheaper: Cheaper = False, traffic: Table | None = None
) -> Ran:
    """A task with no held-out rows is gated on the part of `traffic` that the search did not learn from."""
    heldout = HeldOut.locked(task) if traffic is None else HeldOut.if_any(task)
    history, is_paused = task.history(), task.project.policy.paused
    heldout.refuse_overlap(task.visible_rows())
    compilation = search_for(task, leaving_room_for_a_gate(heldout, options, session), cheaper, traffic, session)
    _check_later_steps(task, heldout, history, session)

    baseline = None if history.state.served else Publisher(task, session).baseline()
    if baseline:
        session.progress.note(f"{task.name} serves its prompt as written, as version 1, while a better one is sought.")
    compiled = compilation.run()
    candidate = load_candidate(task, compiled.candidate)
    if traffic is None or heldout.rows:
        gated = Gate(task, candidate, session).decide()
    else:
        gated = TrafficGate(task, candidate, session).on(traffic)
    promoted = Publisher(task, session).promote(candidate) if gated.passed and not is_paused else None
    return Ran(
        task=task.name,
        candidate=compiled.candidate,
        outcome=compiled.outcome,
        verdict=gated.verdict,
        delta=gated.delta,
        interval=gated.interval,
        rows_used=gated.rows_used,
        calls=compiled.calls + gated.calls,
        version=promoted.version if promoted and promoted.action == "promote" else None,
        paused=gated.passed and is_paused,
        baseline=baseline,
        compile=compiled,
        gate=gated,
        promote=promoted,
    )


def _check_later_steps(task: TaskConfig, heldout: HeldOut, history: History, session: Session) -> None:
    """Whatever would stop one is found before the first step spends or writes anything."""
    if task.project.policy.paused and not history.state.served:
        raise InputError(f"{PAUSED} Run `holdgate baseline {task.name}` first.")
    evaluator = Evaluator(task, history, heldout.grader, session, secret=True)
    for each in opponents(task, history) if history.state.served else ():
        evaluator.published(each)
    Ledger(history, heldout).require_a_use()
    guards_for(task.policy.gate, heldout.rows, evaluator.candidate(as_written(task)).endpoint.price, strict=True)
    check_grader(task, heldout.grader)
    history.signer_for(Attempt, Promotion)


def improve(task: TaskConfig, session: Session) -> Gated:
    options = leaving_room_for_a_gate(HeldOut.locked(task), task.policy.compile, session)
    candidate = load_candidate(task, Compilation(task, options, session).run().candidate)
    preview = Gate(task, candidate, session).preview()
    return Gate(task, candidate, session).decide() if preview.passed else preview
