"""Turns new outcomes, and labels that a gate on traffic has used, into training and dev rows."""

from contextlib import suppress

from holdgate import files
from holdgate.data.rows import Row
from holdgate.data.split import apart_from
from holdgate.data.table import Record, json_lines
from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.session import Session
from holdgate.gate.traffic.requests import rows_of
from holdgate.heldout.cases import HeldOut
from holdgate.heldout.queue import waits_of
from holdgate.live.outcomes import Book
from holdgate.live.reading import Reading, keys_of
from holdgate.live.signals import may_train_on, offered
from holdgate.project.layout import TaskConfig
from holdgate.project.live_rows import LIVE
from holdgate.results.labels import Labelled
from holdgate.results.live import Signals
from holdgate.store.events import Baseline, Cycle
from holdgate.store.history import History

_DEV_SHARE = 0.3


def learn(task: TaskConfig, history: History, book: Book, session: Session) -> tuple[Signals, str]:
    """What was learned, and the keys of the outcomes that were read for it."""
    served = history.served
    is_watched = history.state.shadow or not isinstance(history.numbered(served.version), Baseline)
    new = offered(book, Reading(history.all(Cycle)), task.project.policy.outcomes, served.at if is_watched else None)
    read = keys_of(new.read)
    if new.kept_back:
        session.progress.note(
            f"{task.name}: {new.kept_back} outcomes were kept back from the training rows, as they hold a card, bank "
            "or phone number, an e-mail address, a secret or a picture. "
            "To take them, set `outcomes.publish_personal: true`."
        )
    if not new.corrections and not new.sampled:
        return Signals(unusable=new.unusable, kept_back=new.kept_back), read
    heldout = HeldOut.locked(task)
    evaluator = Evaluator(task, history, heldout.grader, session, secret=True)
    side = evaluator.published(served)
    corrections, sampled = apart_from(new.corrections, heldout.rows), apart_from(new.sampled, heldout.rows)
    book.claim(sampled, "training", corrections)
    corrected = {row.fingerprint for row in corrections}
    sampled = [row for row in sampled if row.fingerprint not in corrected]
    scored = [(row, each[0]) for row, each in zip(sampled, evaluator.replay([side], sampled), strict=True) if each]
    failures = [row for row, score in scored if score < 1]
    successes = [row for row, score in scored if score == 1 and row.fingerprint in new.repeated]
    learned, known = [*corrections, *failures, *successes], {row.text for row in task.visible_rows()}
    book.note_learned([row for row in learned if row.text not in known], len(history.entries))
    with files.locked(task.folder):
        _add_rows(task, learned)
    counts = len(corrections), len(failures), len(successes), new.unusable, new.kept_back
    return Signals(*counts, evaluator.budget.calls), read


def learn_from_traffic(task: TaskConfig) -> Labelled:
    """Only from attempts that are decided. No later one reads their rows, so these are evidence no longer."""
    history, labelled = task.history(), []
    for wait in (each for each in waits_of(task, history) if each.decision and each.is_here):
        for identifier, given in wait.journal().final.items():
            with suppress(InputError):  # it was given for the task's earlier fields
                if isinstance(given, dict):
                    labelled += rows_of(task, [Record(identifier, wait.questions[identifier].inputs | given)])
    known = {row.text for row in task.visible_rows()}
    new = [row for row in labelled if row.text not in known]
    allowed = [row for row in new if may_train_on(row, task.project.policy.outcomes)]
    learned = apart_from(allowed, HeldOut.if_any(task).rows) if allowed else []
    if not task.has_rows and len(set(map(_side_of, learned))) < 2:
        raise InputError(
            f"{task.name} has {len(learned)} labels from decided gates that it may train on, which are too few to "
            "begin both its training and its dev rows."
        )
    Book(task).note_learned(learned, len(history.entries))
    _add_rows(task, learned)
    return Labelled(task.name, 0, learned=len(learned), kept_back=len(new) - len(allowed))


def _side_of(row: Row) -> str:
    return "dev" if int(row.fingerprint[:4], 16) < _DEV_SHARE * 2**16 else "train"


def _add_rows(task: TaskConfig, new: list[Row]) -> None:
    """A row that is there already keeps its side and takes the newer answer, so doing this twice changes nothing."""
    sides = {side: task.rows_if_any(side) for side in ("train", "dev")}
    newer, known = {row.text: row for row in new}, {row.text for rows in sides.values() for row in rows}
    task.shelf.store(image for row in new for image in row.images)
    for side, rows in sides.items():
        cells = [row.cells | newer[row.text].expected if row.text in newer else row.cells for row in rows]
        mine = (row for row in new if _side_of(row) == side)
        cells += [row.inputs | row.expected | LIVE for row in mine if row.text not in known]
        if cells != [row.cells for row in rows]:
            files.write(task.file(f"{side}.jsonl"), json_lines(cells))
