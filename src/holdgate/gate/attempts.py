"""The log as a ledger: what has been asked of a held-out set, and what it has left to give.

Attempts are counted since the last renewal, and only two things renew the count: fresh rows, and publishing a proved
gain over the last proved version. An override, a new baseline, a pass within a margin, a rollback and another name for
the task all carry it on. Attempts on traffic share the count, and are no use of the held-out set.
"""

from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from holdgate import files
from holdgate.errors import InputError
from holdgate.heldout.cases import NO_ROWS, HeldOut
from holdgate.project.layout import retired_in
from holdgate.results.verdict import Verdict
from holdgate.store.events import Attempt, Decision, Promotion, Round, TrafficAttempt
from holdgate.store.history import History, Recent

if TYPE_CHECKING:
    from holdgate.heldout.sketch import Sketcher

_ANSWERS_KEPT, _ANSWERS_TO_TELL = 64, 5


def running_totals(recent: Recent, heldout: HeldOut, control: str) -> tuple[int, int] | None:
    """Uses and attempts from the end of the task's own log alone, or None if that does not tell."""
    last, promotion = recent.last(Attempt), recent.last(Promotion)
    if last is None:
        return 0, 0
    renews = promotion.renews if promotion and promotion.position > last.position else False
    if renews is None or last.digests["heldout"] != heldout.digests["heldout"]:
        return None
    return last.use, max(0 if renews else last.attempt, last.by_control.get(control, 0))


class Ledger:
    """A control is known by its behaviour, so that the same prompt in other bytes is the same control."""

    def __init__(self, history: History, heldout: HeldOut) -> None:
        self._history, self._heldout, self._digest = history, heldout, heldout.digests["heldout"]

    @property
    def uses(self) -> list[Attempt]:
        """Every attempt on a set that shares rows with this one, against any control and in any task."""
        return [each for each in self._own_uses + self._uses_elsewhere if not isinstance(each, TrafficAttempt)]

    @property
    def uses_left(self) -> int:
        return max(0, self._heldout.task.policy.gate.max_uses - len(self.uses))

    def attempts(self, control: str) -> int:
        """The count so far. It never falls below what it once was against this control."""
        renewal = self._history.state.last_proved
        counted = self._history.all(Attempt) if self._heldout.task.removal_mark.exists() else self._own_uses
        since = [each for each in counted if renewal and each.position > renewal.position]
        against = [each for each in self._own_uses if each.behaviour == control]
        against += [
            each for history in self._others for each in history.all(TrafficAttempt) if each.behaviour == control
        ]
        return max((each.attempt for each in (*since[-1:], *against, *self._uses_elsewhere)), default=0)

    def traffic_read(self, control: str) -> set[str]:
        """The short hashes of the rows that attempts have run, here or against this control under another name."""
        rounds = self._history.all(Round)
        for history in self._others:
            same = {each.position for each in history.all(TrafficAttempt) if each.behaviour == control}
            rounds += [each for each in history.all(Round) if each.reservation in same]
        return {key for each in rounds for key in each.read.split()}

    def stored(self, digests: dict[str, str]) -> Verdict | None:
        return next((each.verdict for each in self._decided if each.verdict.digests == digests), None)

    def unfinished(self, candidate: str, control: str) -> Attempt | None:
        """An attempt for this candidate that was killed or invalid, and so has given nothing away."""
        decided = {each.reservation for each in self._decided} | {e.position for e in self._history.all(TrafficAttempt)}
        mine = (each for each in self._own_uses if (each.digests["candidate"], each.behaviour) == (candidate, control))
        return next((each for each in mine if each.position not in decided), None)

    def require_a_use(self) -> None:
        if not self.uses_left:
            task = self._history.task
            raise InputError(
                f"The held-out set of {task} has been used {len(self.uses)} times, which is its lifetime. "
                f"Bring in fresh rows with `holdgate rotate {task} --data FILE`."
            )

    def reserve(self, digests: dict[str, str], control: str) -> Attempt:
        self.require_a_use()
        return self._history.append(self._next(digests, control, len(self.uses) + 1))

    def reserve_on_traffic(self, digests: dict[str, str], control: str, day: str, sample: str) -> TrafficAttempt:
        attempt = self._next(digests, control, len(self.uses))
        return self._history.append(TrafficAttempt(**attempt.body, day=day, sample=sample))

    def _next(self, digests: dict[str, str], control: str, use: int) -> Attempt:
        number = 1 + self.attempts(control)
        is_first = all(each.digests["heldout"] != self._digest for each in self._history.all(Attempt))
        is_first &= self._digest != NO_ROWS
        return Attempt(
            attempt=number,
            digests=digests,
            behaviour=control,
            sketch=self._sketcher.sketch() if is_first else None,
            answers=dict(islice(self._answers.items(), _ANSWERS_KEPT)) if is_first else None,
            use=use,
            by_control={each.behaviour: each.attempt for each in self._own_uses} | {control: number},
            kin=sorted(self._kin()),
        )

    @property
    def _decided(self) -> list[Decision]:
        return [each for each in self._history.all(Decision) if each.verdict.verdict != "invalid"]

    @property
    def _own_uses(self) -> list[Attempt]:
        kin = self._kin()
        return [each for each in self._history.all(Attempt) if each.digests["heldout"] in kin]

    def _kin(self) -> set[str]:
        """The digests of this set and of the task's earlier ones that share rows with it."""
        attempts = self._history.all(Attempt)
        if attempts and attempts[-1].digests["heldout"] == self._digest:
            return set(attempts[-1].kin)
        kin = {each.digests["heldout"] for each in attempts if self._digest == NO_ROWS or self._shares_rows(each)}
        # A task's first rows renew nothing: what was tried on traffic before them counts until a rotation.
        began_without = any(each.digests["heldout"] == NO_ROWS for each in attempts)
        task = self._heldout.task
        was_rotated = retired_in(task.cases_file.parent) and not task.removal_mark.exists()
        return {self._digest, *kin, *([NO_ROWS] if began_without and not was_rotated else [])}

    @cached_property
    def _others(self) -> list[History]:
        return list(self._history.others())

    @cached_property
    def _uses_elsewhere(self) -> list[Attempt]:
        """Other tasks' attempts on these rows, unless they ask another question of them."""
        uses = []
        for attempts in (history.all(Attempt) for history in self._others):
            kin = {each.digests["heldout"] for each in attempts if self._shares_rows(each) and not self._differs(each)}
            uses += [each for each in attempts if each.digests["heldout"] in kin]
        return uses

    def _shares_rows(self, attempt: Attempt) -> bool:
        return (
            attempt.sketch is not None and self._digest != NO_ROWS and self._sketcher.shares_rows_with(attempt.sketch)
        )

    def _differs(self, attempt: Attempt) -> bool:
        same = [self._answers[row] == answer for row, answer in (attempt.answers or {}).items() if row in self._answers]
        return len(same) >= _ANSWERS_TO_TELL and 2 * sum(same) < len(same)

    @cached_property
    def _answers(self) -> dict[str, str]:
        """Short hashes of each row and of its right answer, whatever the columns are called."""
        rows = sorted(self._heldout.rows, key=lambda row: row.fingerprint)
        return {row.fingerprint[:10]: files.digest_of([row.fingerprint, *row.expected.values()])[:4] for row in rows}

    @cached_property
    def _sketcher(self) -> "Sketcher":
        from holdgate.heldout.sketch import Sketcher  # numpy is too slow to import for every `status`

        return Sketcher(self._heldout.rows)
