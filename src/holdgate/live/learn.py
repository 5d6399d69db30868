"""Turns new outcomes into training and dev rows."""

from holdgate import files
from holdgate.data.rows import Row
from holdgate.data.split import apart_from
from holdgate.data.table import json_lines
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.session import Session
from holdgate.heldout.cases import HeldOut
from holdgate.live.outcomes import Book
from holdgate.live.reading import Reading, keys_of
from holdgate.live.signals import offered
from holdgate.project.layout import TaskConfig
from holdgate.project.live_rows import LIVE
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


def _add_rows(task: TaskConfig, new: list[Row]) -> None:
    """A row that is there already keeps its side and takes the newer answer, so doing this twice changes nothing."""
    sides = {side: task.rows(side) for side in ("train", "dev")}
    newer, known = {row.text: row for row in new}, {row.text for rows in sides.values() for row in rows}
    task.shelf.store(image for row in new for image in row.images)
    for side, rows in sides.items():
        cells = [row.cells | newer[row.text].expected if row.text in newer else row.cells for row in rows]
        mine = (row for row in new if (int(row.fingerprint[:4], 16) < _DEV_SHARE * 2**16) == (side == "dev"))
        cells += [row.inputs | row.expected | LIVE for row in mine if row.text not in known]
        if cells != [row.cells for row in rows]:
            files.write(task.file(f"{side}.jsonl"), json_lines(cells))
