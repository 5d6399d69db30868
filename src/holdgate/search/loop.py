"""Spends one budget on instructions and demos, and says honestly how it ended."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol

from holdgate.artifact.version import Texts
from holdgate.project.rules import is_publishable
from holdgate.search import demos, drafts, instructions, picks
from holdgate.search.candidate import Candidate, gain
from holdgate.search.confirm import CLEAR, CONFIRM_ROWS, LIKELY, PLAUSIBLE, Confirmation
from holdgate.search.evaluator import Evaluator
from holdgate.search.optimizers import Optimizer
from holdgate.search.owner import OutOfBudget
from holdgate.search.race import PATIENCE, Race
from holdgate.search.state import SearchState

Outcome = Literal["converged", "improved", "plateau"]

SOLVED_AFTER = 100  # rows without a failure
CHECK_AFTER = 4  # proposals and a quarter of the budget, after which the search must show that it is climbing
CALLS_A_SLOT = 14  # sent ahead, so that there is work for as long as a slow reply takes
ROUNDS = 4  # the budget is never sent in fewer, since what is sent together cannot learn from each other's replies


@dataclass(frozen=True)
class Settings:
    train_rows: int  # the first so many rows are for training, and the rest are dev rows
    max_demos: int
    width: int  # reflections in flight; 0 if the instructions are frozen
    seed: int
    standing_rules: Sequence[str] = ()  # what people have said of earlier candidates
    waived_labels: Sequence[str] = ()  # that the gate lets a candidate lose
    pickable: Sequence[int] = ()  # the training and dev rows that a bank may hold
    embedding: str = ""  # the pinned model that it picks by
    is_judged_later: bool = False  # on other rows, by the caller, so no call goes to confirming or scoring the best
    concurrency: int = 1  # task calls that may be in flight
    is_reflection_small: bool = False  # whether that model is known not to follow a long question


@dataclass(frozen=True)
class Summary:
    outcome: Outcome
    winner: Candidate
    start: Candidate
    candidates: list[Candidate]
    unseen_rows: list[int]  # dev rows that took no part in any choice


class Proposer(Protocol):
    def step(self) -> None:
        """Make candidates from the best one, and race them with `SearchState.settle`."""


class Search:
    def __init__(
        self,
        evaluator: Evaluator,
        settings: Settings,
        is_allowed: Callable[[Texts], bool],
        report: Callable[[Summary], None],
    ) -> None:
        """`report` is told the best so far, since the time cap may stop the search without warning."""
        self._evaluator, self._report, rng = evaluator, report, random.Random(settings.seed)
        train, dev = list(range(settings.train_rows)), list(range(settings.train_rows, len(evaluator.rows)))
        rng.shuffle(train)
        rng.shuffle(dev)
        held = 0 if settings.is_judged_later else min(len(dev) // 3, evaluator.affordable // 25)
        train = evaluator.strata.heavy_first(train, rng)
        self._train, self._dev, self._unseen = train, evaluator.strata.heavy_first(dev[held:], rng), dev[:held]
        self._race = Race(evaluator, self._dev + train[::-1])
        self.state = state = SearchState(evaluator, self._race, is_allowed, settings.waived_labels)

        self._demos = demo_proposer = demos.DemoProposer(state, train, settings.max_demos, rng)
        state.start.shown = frozenset(demo_proposer.rows_of(state.start.texts))
        self._proposers: dict[str, Proposer] = {}
        if settings.pickable:
            self._proposers[picks.MOVE] = picks.PickProposer(
                state, demo_proposer, settings.pickable, settings.max_demos, settings.embedding
            )
        if settings.max_demos:
            self._proposers[demos.MOVE] = demo_proposer
        if settings.width:
            self._proposers[drafts.MOVE] = instructions.InstructionProposer(
                state, train, settings.width, settings.standing_rules, rng, is_brief=settings.is_reflection_small
            )
        self._confirmation = Confirmation(state)
        self._is_climbing = settings.is_judged_later  # or whether the best has been clearly ahead of the start
        self._is_spent = False
        self._reported = state.start
        self._next_check = CHECK_AFTER
        slots = settings.concurrency
        self._window = min(CALLS_A_SLOT * slots, evaluator.affordable // ROUNDS) if slots > 1 else 0
        # A training row is often unfair to one of two candidates, so few of those are sent on trust.
        self._race.rows_ahead = min(self._window * 7 // 20, max(len(self._dev), self._window // 4))

    def run(self, optimizer: Optimizer | None = None) -> Summary:
        """An `optimizer` takes the place of this search's own loop, and what it finds is judged in the same way."""
        start, is_solved = self.state.start, False
        self._reserve_for_confirming()
        with suppress(OutOfBudget):
            is_solved = self._solves(start)
            if optimizer and not is_solved:
                self._run_optimizer(optimizer)
            elif not is_solved:
                self._climb()
        self._evaluator.schedule.finish()
        self._reserve_for_scoring()
        winner = self.state.best if self._is_climbing else self._confirmation.winner()
        self._evaluator.reserve(0)
        with suppress(OutOfBudget):
            self._evaluator.run((candidate, self._unseen) for candidate in (start, winner))
        if is_solved:
            return self._summary("converged", winner)
        return self._summary("plateau" if winner is start else "improved", winner)

    def report_if_ahead(self, candidate: Candidate) -> None:
        if candidate is not self._reported and (self._is_climbing or gain(candidate, self.state.start).z >= LIKELY):
            self._reported = candidate
            self._report(self._summary("improved", candidate))

    def _climb(self) -> None:
        """The default search: each step goes to the move that has lately gained most for its calls."""
        schedule = self._evaluator.schedule
        while True:
            schedule.until(lambda: not self._running or bool(self._next_move()))
            if self._is_chasing_noise():
                self._is_spent = True
            if move := self._next_move():
                self.state.stats[move].running += 1
                schedule.begin(partial(self._step, move))
            elif not self._running:
                return

    @property
    def _running(self) -> int:
        return sum(stats.running for stats in self.state.stats.values())

    def _next_move(self) -> str | None:
        """None while enough calls are on their way, or the steps that are under way need what is left."""
        evaluator, stats, running = self._evaluator, self.state.stats, self._running
        if running and (evaluator.schedule.is_busy or evaluator.schedule.unread >= self._window):
            return None
        step_size = max(self._race.batch_size, self._window // 4)
        # The last few calls would buy little, and each small batch of them is a wait.
        if self._is_spent or evaluator.left < max(step_size * (1 + running), self._window * 3 // 5):
            return None
        moves = [move for move in self._proposers if stats[move].is_worth_trying]
        # Work is thrown away when the best changes under it, so no move starts beside another that should win.
        if hopeful := [move for move in self._proposers if stats[move].running and not stats[move].misses]:
            moves = [move for move in moves if move in hopeful]
        least = max((stats[move].promise for move in moves), default=0) / 2
        ready = [move for move in moves if stats[move].has_room and stats[move].promise >= least]
        return max(ready, key=lambda move: stats[move].promise, default=None)

    def _step(self, move: str) -> None:
        state = self.state
        try:
            state.look_again()
            self._proposers[move].step()
            if demos.MOVE in self._proposers:
                self._demos.win_back_a_label()
        except OutOfBudget:
            self._is_spent = True
        state.stats[move].running -= 1
        state.look_again()
        if not self._is_climbing and gain(state.best, state.start).z >= CLEAR:
            self._is_climbing = True
            self._reserve_for_scoring()
            if self._window:  # they count for nothing until the end, so they can fill any gap until then
                self._evaluator.reserve(len(self._unseen))
                with suppress(OutOfBudget):
                    self._evaluator.send([(state.start, self._unseen)], patience=10)
        if self._window and state.best is not state.start:
            self._race.first_look = self._window // 4  # gains are smaller from now on, and each look is a wait
        self.report_if_ahead(state.best)

    def _run_optimizer(self, optimizer: Optimizer) -> None:
        state = self.state
        self._reserve_for_scoring(plus=min(3 * CONFIRM_ROWS, self._evaluator.affordable // 4))
        proposed = optimizer.propose(self._train, self._dev[::-1])  # the race takes dev rows from the other end
        self._reserve_for_scoring()
        priors = {}
        for texts in proposed:
            publishable = {
                name: replace(text, demos=[*filter(is_publishable, text.demos)]) for name, text in texts.items()
            }
            if admitted := state.admit(publishable, list(texts)[-1]):
                candidate = state.add(admitted, state.start, optimizer.name) or state.find(admitted)
                if candidate is not state.start:
                    # Where the optimizer does not say which rows it learnt from, it may have been any.
                    candidate.shown = candidate.shown or frozenset(self._train)
                    priors[candidate] = 0.0
        state.settle(optimizer.name, len(priors), [priors])
        self.report_if_ahead(state.best)

    def _summary(self, outcome: Outcome, winner: Candidate) -> Summary:
        return Summary(outcome, winner, self.state.start, self.state.candidates, self._unseen)

    def _reserve_for_scoring(self, plus: int = 0) -> None:
        """At the end, the start and the winner both answer the unseen rows."""
        self._evaluator.reserve(2 * len(self._unseen) + plus)

    def _reserve_for_confirming(self) -> None:
        self._reserve_for_scoring(plus=0 if self._is_climbing else min(CONFIRM_ROWS, self._evaluator.affordable // 8))

    def _solves(self, candidate: Candidate) -> bool:
        step = self._race.batch_size
        rows = self._race.fair_rows(candidate)[: min(SOLVED_AFTER, self._evaluator.left)]
        # Every race will want these, and there is little else to send yet. How far money will reach is not known yet.
        if self._window > 4 * step and not self._evaluator.owner.has_cost_cap:
            self._evaluator.send([(candidate, rows[: step // 4])])
            self._evaluator.send([(candidate, rows[: self._window // 5])], PATIENCE)
        for length in (step // 4, step, 3 * step, SOLVED_AFTER):
            self._evaluator.run([(candidate, rows[:length])])
            if any(candidate.results[row].score < 1 for row in rows[:length]):
                return False
        return bool(rows)

    def _is_chasing_noise(self) -> bool:
        """Ever less often, a best that is not clearly ahead of the start must show on new rows that it is ahead."""
        state, owner = self.state, self._evaluator.owner
        proposals = sum(stats.proposals for stats in state.stats.values())
        is_due = proposals >= self._next_check and 4 * owner.spent >= owner.max_calls
        if not is_due or self._is_climbing or state.best is state.start:
            return False
        self._next_check = 2 * proposals
        self._reserve_for_scoring()
        lead = self._confirmation.lead_of(state.best)
        self._reserve_for_confirming()
        return lead < PLAUSIBLE
