"""`compile --cheaper`: from the served version to the cheapest candidate that the gate is likely to pass."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from holdgate import files
from holdgate.blocking import wait_for
from holdgate.cheaper.bench import FIRST_LOOK, LIKELY, Bench
from holdgate.cheaper.contest import Contest
from holdgate.cheaper.entries import entries_named, margin_of, require_prices
from holdgate.cheaper.odds import Odds
from holdgate.cheaper.purse import OutOfCallsError, Purse
from holdgate.cheaper.teaching import Lesson
from holdgate.cheaper.turn import Turn, Turns
from holdgate.data.rows import Row
from holdgate.data.table import Table
from holdgate.errors import InputError, UnavailableError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Side
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut
from holdgate.labels.weights import Weighing
from holdgate.models.budget import Budget
from holdgate.models.reply import BudgetSpentError
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.changes import Compiled
from holdgate.results.cheaper import Offer

_ENOUGH_DEV_ROWS = 30
_WORTH_MORE_ROWS = 0.1  # a chance of a pass
_USUAL_TRAFFIC = 1000  # rows that a later gate is taken to have, where there is no held-out set
# Where two models differ, the served one is not always right, and the gate will ask a person.
_TRUST_IN_THE_SERVED = 0.5


class CheaperSearch:
    """Making one checks everything that can be checked without a call, and writes nothing.

    With no `names` of models, it shortens the prompt on the present one.
    """

    def __init__(
        self, task: TaskConfig, options: CompilePolicy, names: Sequence[str], traffic: Table | None, session: Session
    ) -> None:
        self._task, self._options, self._session, self._started = task, options, session, time.time()
        self._margin, self._names = margin_of(task), entries_named(task, names)
        self._history, self._heldout = task.history(), HeldOut.if_any(task)
        budget = Budget(options.max_calls, options.max_cost, options.max_seconds, charge_for_cached=True)
        self._purse = Purse(session.paying_for(budget), options.max_calls)
        evaluator = self._evaluator()
        served = self._served_on(evaluator)
        self._turns = {name: Turn(task, name, [], options) for name in self._names or [task.model_entry]}
        require_prices(task, served, self._starts_on(evaluator))
        self._lesson = None
        if traffic is not None:
            self._lesson = Lesson(self._heldout, self._history, served, traffic, options.max_calls)
        elif not task.visible_rows():
            raise InputError(f"{task.name} has no rows to learn from. Give it unlabelled inputs with `--traffic FILE`.")
        least = 2 * FIRST_LOOK * (len(self._turns) + 1) * (served.version.calls_a_row + task.policy.uses_judge)
        if options.max_calls < least:
            raise InputError(f"max_calls is {options.max_calls}; this search takes at least {least}.")

    def run(self) -> Compiled:
        task = self._task
        with self._session.progress.as_one(f"Seeking a cheaper {task.name}", self._options.max_calls) as progress:
            self._session = replace(self._session, progress=progress)
            bench, reflections = wait_for(self._search())
        if not bench.tried:
            raise UnavailableError("A cap was reached before any model was measured. Raise it, and run this again.")
        # By agreement alone, a model that is just as good looks worse. Unless it is far off, people's labels decide.
        chosen = bench.choice(errors=2 if _rows_of(task)[2] < 1 else 0)
        # With nothing to offer, the served version is the candidate, on which the gate spends no attempt.
        candidate = (chosen or bench.served).version
        path, frontier = save_candidate(task, candidate), self._frontier(bench, chosen)
        record = task.workspace / "compiles" / (path.name if chosen else "unchanged.json")
        usage = self._purse.budget.usage
        kept = {"format": 1, "drafts": [], "frontier": [each.to_dict() for each in frontier], **usage.to_dict()}
        files.write(record, files.json_bytes(kept))
        rows = range(bench.tried[chosen] if chosen else max(bench.tried.values()))
        start_score, score = (
            fmean(mark.score.value for mark in side.marks_on(rows)) for side in (bench.served, chosen or bench.served)
        )
        result = Compiled(
            task=task.name,
            outcome="improved" if chosen else "plateau",
            score=score,
            start_score=start_score,
            scored_rows=len(rows),
            candidate=path,
            digest=candidate.digest,
            optimizer=self._options.optimizer,
            started_from=next(iter(self._turns.values())).origin,
            reflections=reflections,
            trajectory=[],
            record=record,
            frontier=frontier,
            model_labelled=len(task.model_labelled_rows()),
            **vars(usage),
        )
        self._session.observer.compiled(result, candidate, self._options, self._started)
        return result

    async def _search(self) -> tuple[Bench, int]:
        task, note = self._task, self._session.progress.note
        if lesson := self._lesson:
            evaluator = self._evaluator()
            await lesson.teach(evaluator, self._served_on(evaluator), self._purse)
            if lesson.kept_back:
                note(
                    f"{lesson.kept_back:,} inputs were kept back from the training rows, as they hold personal data, a "
                    "secret or a picture. To take them, set `outcomes.publish_personal: true`."
                )
        trial, training, trust = _rows_of(task)
        weighing = Weighing(task.policy.weights, task.outputs, trial)
        weights = [trust * weighing.of(row) for row in trial]
        observations = self._heldout.size or (lesson.rest if lesson else _USUAL_TRAFFIC)
        odds = Odds.of_next_gate(self._heldout, self._history, self._margin, observations)
        evaluator = self._evaluator()
        served, starts = self._served_on(evaluator), self._starts_on(evaluator)
        async with evaluator.runner("Seeking a cheaper", [served, *starts], trial + training) as runner:
            bench = Bench(runner, served, self._purse, odds, weights)
            can_search = self._names and self._options.optimizer != "none"
            turns = Turns(task, self._options, bench, self._session.progress)
            contest = Contest(bench, starts, turns if can_search else None)
            with suppress(BudgetSpentError, OutOfCallsError):
                await contest.run()
                await self._settle(bench)
                if can_search or not self._names:
                    await self._shorten(bench, turns)
                    await self._settle(bench)
        for name, cause in contest.left_out.items():
            if not bench.tried:
                raise InputError(f"No saving can be measured on {name}. {cause}.")
            note(f"{name} was left out. {cause}.")
        return bench, turns.reflections

    async def _shorten(self, bench: Bench, turns: Turns) -> None:
        """The prompt that would be chosen or, with no model named, the present one."""
        side = bench.choice() if self._names else next(iter(bench.tried), None)
        if side and (bench.is_good(side) or not self._names):
            await turns.shorten(side)

    async def _settle(self, bench: Bench) -> None:
        """More rows for those that could still turn out to be the choice, or not to be."""
        for side in sorted(filter(bench.is_cheaper, bench.tried), key=lambda each: bench.costs(each).share):
            if bench.chance(side) >= _WORTH_MORE_ROWS and not bench.is_good(side):
                await bench.assess(side, 4 * bench.usual_rows)
            if bench.chance(side) >= LIKELY:
                return

    def _evaluator(self) -> Evaluator:
        evaluator = Evaluator(self._task, self._history, self._heldout.grader, self._session, secret=False)
        evaluator.budget = self._purse.budget
        return evaluator

    def _served_on(self, evaluator: Evaluator) -> Side:
        if served := self._history.state.served:
            return evaluator.published(served)
        return replace(evaluator.candidate(as_written(self._task)), name="the prompt as written")

    def _starts_on(self, evaluator: Evaluator) -> list[Side]:
        return [replace(evaluator.candidate(turn.start), name=name) for name, turn in self._turns.items()]

    def _frontier(self, bench: Bench, chosen: Side | None) -> list[Offer]:
        """Each model's best, cheapest first. Where one prompt was shortened, each form of it."""
        shown = list(bench.tried)
        if self._names:
            ranked = sorted(bench.tried, key=lambda side: (side is chosen, bench.chance(side), -bench.shortfall(side)))
            shown = list({side.name: side for side in ranked}.values())
        return sorted((bench.offer(side, is_chosen=side is chosen) for side in shown), key=lambda offer: offer.cost)


def _rows_of(task: TaskConfig) -> tuple[list[Row], list[Row], float]:
    """Those that judge a prompt, those that a search learns from, and how far the former's labels are trusted."""
    trial, training, taught = list(task.rows_if_any("dev")), task.rows_if_any("train"), task.model_labelled_rows()
    trust = 1.0
    if len(trial) < _ENOUGH_DEV_ROWS and taught:
        # By the row alone, so that none changes sides when more are added.
        trial += [row for row in taught if int(row.fingerprint[:4], 16) % 5 < 2]
        taught = [row for row in taught if int(row.fingerprint[:4], 16) % 5 >= 2]
        trust = _TRUST_IN_THE_SERVED if task.policy.needs_references else 1.0
    if not trial or not (training or taught):
        raise InputError(
            f"{task.name} has too few rows to learn from and to judge by. Give more with `--traffic FILE`."
        )
    return sorted(trial, key=_place), sorted([*training, *taught], key=_place), trust


def _place(row: Row) -> str:
    """An order that owes nothing to the file's."""
    return row.fingerprint[8:]
