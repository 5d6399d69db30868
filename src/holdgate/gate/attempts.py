"""The log as a ledger: what has been asked of a held-out set, and what it has left to give.

Attempts are counted since the last renewal, and only two things renew the count: fresh rows, and publishing a proved
gain over the last proved version. An override, a new baseline, a pass within a margin, a rollback and another name for
the task all carry it on.
"""

from functools import cached_property
from itertools import islice
from typing import Any

from holdgate import files
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.heldout.cases import HeldOut
from holdgate.results.verdict import Verdict
from holdgate.store.history import History, Recent
from holdgate.store.log import Entry
from holdgate.store.signer import Signer

_ANSWERS_KEPT, _ANSWERS_TO_TELL = 64, 5


def last_proved(history: History) -> Entry:
    """The newest version that was a proved gain over the last such one, or else the first. It may not be served."""
    proved, *later = history.published
    for entry in later:
        was_a_gain = entry.body.get("goal") == "better" and entry.body["over"] == proved.body["version"]
        if entry.body.get("renews", was_a_gain):  # format 1 did not always say
            proved = entry
    return proved


def running_totals(recent: Recent, heldout: HeldOut, control: str) -> tuple[int, int] | None:
    """Uses and attempts from the end of the log alone, or None if that does not tell."""
    last, promotion = recent.last("attempt"), recent.last("promote")
    if last is None:
        return 0, 0
    if last.body["digests"]["heldout"] != heldout.digests["heldout"]:
        return None
    renews = promotion.body.get("renews") if promotion and promotion.position > last.position else False
    if renews is None:
        return None
    return last.body["use"], max(0 if renews else last.body["attempt"], last.body["by_control"].get(control, 0))


class Ledger:
    def __init__(self, history: History, heldout: HeldOut) -> None:
        self._history, self._heldout = history, heldout
        self._digest = heldout.digests["heldout"]

    @property
    def uses(self) -> list[Entry]:
        """Every attempt on a set that shares rows with this one, against any control and in any task."""
        return self._own_uses + self._uses_elsewhere

    def attempts(self, control: str) -> int:
        """The count so far. A control, known by its behaviour, never sees its own count fall."""
        if not self._history.published:
            return self._count_elsewhere
        renewal = last_proved(self._history)
        since = [entry.body["attempt"] for entry in self._own_uses if entry.position > renewal.position]
        against = [entry.body["attempt"] for entry in self._own_uses if entry.body["behaviour"] == control]
        return max([*since[-1:], *against, self._count_elsewhere])

    @property
    def uses_left(self) -> int:
        return max(0, self._heldout.task.policy.gate.max_uses - len(self.uses))

    def stored(self, digests: dict[str, str]) -> Verdict | None:
        return next((Verdict.load(entry.body) for entry in self._decided() if entry.body["digests"] == digests), None)

    def unfinished(self, digests: dict[str, str], control: Version) -> Entry | None:
        """An attempt for this candidate that was killed or invalid, and so has given nothing away."""
        decided = {entry.body["reservation"] for entry in self._decided()}
        wanted = digests["candidate"], control.behaviour
        mine = (
            each for each in self._own_uses if (each.body["digests"]["candidate"], each.body["behaviour"]) == wanted
        )
        return next((entry for entry in mine if entry.position not in decided), None)

    def require_a_use(self) -> None:
        if not self.uses_left:
            task = self._history.task
            raise InputError(
                f"The held-out set of {task} has been used {len(self.uses)} times, which is its lifetime. "
                f"Bring in fresh rows with `holdgate rotate {task} --data FILE`."
            )

    def reserve(self, digests: dict[str, str], control: Version, signer: Signer) -> Entry:
        attempts, number = self._history.of_kind("attempt"), 1 + self.attempts(control.behaviour)
        by_control = {entry.body["behaviour"]: entry.body["attempt"] for entry in self._own_uses}
        body: dict[str, Any] = {
            "attempt": number,
            "digests": digests,
            "behaviour": control.behaviour,
            # Running totals, so that `status` need not read the whole log. Nothing is decided by them.
            "use": len(self.uses) + 1,
            "by_control": by_control | {control.behaviour: number},
            "kin": sorted(self._kin(attempts)),
        }
        if all(entry.body["digests"]["heldout"] != self._digest for entry in attempts):
            body["sketch"] = self._sketcher.sketch()
            body["answers"] = dict(islice(self._answers.items(), _ANSWERS_KEPT))
        return self._history.append("attempt", body, signer)

    @property
    def _own_uses(self) -> list[Entry]:
        attempts = self._history.of_kind("attempt")
        kin = self._kin(attempts)
        return [entry for entry in attempts if entry.body["digests"]["heldout"] in kin]

    @cached_property
    def _uses_elsewhere(self) -> list[Entry]:
        """Other tasks' attempts on these rows, unless they ask another question of them."""
        uses = []
        for history in self._history.others():
            attempts = history.of_kind("attempt")
            kin = {
                entry.body["digests"]["heldout"]
                for entry in attempts
                if "sketch" in entry.body
                and self._sketcher.shares_rows_with(entry.body["sketch"])
                and not self._has_other_answers(entry.body.get("answers", {}))
            }
            uses += [entry for entry in attempts if entry.body["digests"]["heldout"] in kin]
        return uses

    @property
    def _count_elsewhere(self) -> int:
        return max((entry.body["attempt"] for entry in self._uses_elsewhere), default=0)

    def _has_other_answers(self, theirs: dict[str, str]) -> bool:
        same = [self._answers[row] == answer for row, answer in theirs.items() if row in self._answers]
        return len(same) >= _ANSWERS_TO_TELL and 2 * sum(same) < len(same)

    @cached_property
    def _answers(self) -> dict[str, str]:
        """Short hashes of each row and of its right answer, whatever the columns are called."""
        rows = sorted(self._heldout.rows, key=lambda row: row.fingerprint)
        return {row.fingerprint[:10]: files.digest_of([row.text, *row.expected.values()])[:4] for row in rows}

    def _decided(self) -> list[Entry]:
        return [entry for entry in self._history.of_kind("verdict") if entry.body["verdict"] != "invalid"]

    def _kin(self, attempts: list[Entry]) -> set[str]:
        """The digests of this set and of the earlier ones that share rows with it."""
        if attempts and attempts[-1].body["digests"]["heldout"] == self._digest:
            return set(attempts[-1].body["kin"])
        sketches = {
            entry.body["digests"]["heldout"]: entry.body["sketch"] for entry in attempts if "sketch" in entry.body
        }
        return {self._digest} | {name for name, sketch in sketches.items() if self._sketcher.shares_rows_with(sketch)}

    @cached_property
    def _sketcher(self) -> Any:
        from holdgate.heldout.sketch import Sketcher  # numpy is too slow to import for every `status`

        return Sketcher(self._heldout.rows)
