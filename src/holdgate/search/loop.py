"""Spends one budget on instructions and demos, and says honestly how it ended."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from holdgate.artifact.version import Texts
from holdgate.project.rules import is_publishable
from holdgate.search import demos, instructions, picks
from holdgate.search.candidate import Candidate, gain
from holdgate.search.evaluator import Evaluator
from holdgate.search.optimizers import Optimizer
from holdgate.search.owner import OutOfBudget
from holdgate.search.race import Race
from holdgate.search.state import SearchState

Outcome = Literal["converged", "improved", "plateau"]

SOLVED_AFTER = 100  # rows without a failure
CLEAR, LIKELY = 3.0, 2.0  # standard errors ahead of the start
CHECK_AFTER = 8  # proposals and a quarter of the budget, after which the search must show that it is climbing
CONFIRM_ROWS = 96


@dataclass(frozen=True)
class Settings:
    train_rows: int  # the first so many rows are for training, and the rest are dev rows
    max_demos: int
    width: int  # reflections in flight; 0 if the instructions are frozen
    seed: int
    standing_rules: Sequence[str] = ()  # what people have said of earlier candidates
    waived_labels: Sequence[str] = ()  # that the gate lets a candidate lose
    pickable: Sequence[int] = ()  # the training rows that a bank may hold
    embedding: str = ""  # the pinned model that it picks by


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
        held = min(len(dev) // 3, evaluator.affordable // 25)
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
            self._proposers[instructions.MOVE] = instructions.InstructionProposer(
                state, train, settings.width, settings.standing_rules, rng
            )
        self._is_climbing = False  # whether the best has been clearly ahead of the start
        self._reported = state.start
        self._next_check = CHECK_AFTER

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
        is_improved = self._confirm() >= LIKELY
        winner = self.state.best if is_improved else start
        self._evaluator.reserve(0)
        with suppress(OutOfBudget):
            self._evaluator.run((candidate, self._unseen) for candidate in (start, winner))
        if is_solved:
            return self._summary("converged", winner)
        return self._summary("improved" if is_improved else "plateau", winner)

    def report_if_ahead(self, candidate: Candidate) -> None:
        if candidate is not self._reported and (self._is_climbing or gain(candidate, self.state.start).z >= LIKELY):
            self._reported = candidate
            self._report(self._summary("improved", candidate))

    def _climb(self) -> None:
        """The default search: each step goes to the move that has lately gained most for its calls."""
        state = self.state
        while self._evaluator.left >= self._race.batch_size:
            moves = [move for move in self._proposers if state.stats[move].is_worth_trying]
            if not moves:
                return
            self._proposers[max(moves, key=lambda move: state.stats[move].rate)].step()
            if demos.MOVE in self._proposers:
                self._demos.win_back_a_label()
            if not self._is_climbing and gain(state.best, state.start).z >= CLEAR:
                self._is_climbing = True
                self._reserve_for_scoring()
            self.report_if_ahead(state.best)
            if self._is_chasing_noise():
                return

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
        self._reserve_for_scoring(plus=min(CONFIRM_ROWS, self._evaluator.affordable // 8))

    def _solves(self, candidate: Candidate) -> bool:
        rows, step = self._race.fair_rows(candidate)[: min(SOLVED_AFTER, self._evaluator.left)], self._race.batch_size
        for length in range(0, len(rows), step):
            self._evaluator.run([(candidate, rows[: length + step])])
            if any(result.score < 1 for result in candidate.results.values()):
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
        ahead = self._confirm()
        self._reserve_for_confirming()
        return ahead < 1

    def _confirm(self) -> float:
        """How many standard errors the best is ahead of the start, once new rows have had their say.

        The best of many candidates looks good on the rows that chose it, even when every score is noise.
        """
        best, start = self.state.best, self.state.start
        self._reserve_for_scoring()
        if best is start:
            return 0.0
        if self._is_climbing:
            return CLEAR
        fair = self._race.fair_rows(best, start)
        new = [row for row in fair if row not in best.results][:CONFIRM_ROWS]
        step = self._race.batch_size
        with suppress(OutOfBudget):
            self._evaluator.run([(start, [row for row in fair if row in best.results])])
            for length in range(step, len(new) + step, step):
                so_far = gain(best, start, new)
                if gain(best, start).z >= CLEAR or (so_far.rows >= 2 * step and so_far.z < 0.3):
                    break
                self._evaluator.run((candidate, new[:length]) for candidate in (start, best))
        if _only_mends(best, start, at_least=2 * step):
            return CLEAR
        overall, on_new = gain(best, start), gain(best, start, new)
        return overall.z if overall.z >= CLEAR or on_new.rows < step else min(overall.z, on_new.z + 1)


def _only_mends(best: Candidate, start: Candidate, at_least: int) -> bool:
    """Noise would break some rows too. So a few mended and none broken is a gain, if too rare for a z to show."""
    both = best.results.keys() & start.results.keys()
    changes = [best.results[row].score - start.results[row].score for row in both]
    passed = sum(start.results[row].score == 1 for row in both)
    return passed >= at_least and min(changes) >= 0 and sum(change > 0 for change in changes) >= 2
