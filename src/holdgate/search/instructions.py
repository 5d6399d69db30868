"""Proposes instructions by GEPA's reflective mutation, on known failures only, and races the children."""

import random
from collections.abc import Sequence
from itertools import cycle

from holdgate.search.candidate import Candidate, differences
from holdgate.search.failures import Failures
from holdgate.search.merge import merge
from holdgate.search.race import Priors
from holdgate.search.reflection import COPY_NOTHING, Minibatch, Reflector
from holdgate.search.state import SearchState

MOVE = "instructions"
MINIBATCH_SIZE = 5  # failures shown to one reflection
FULL_PRIOR = 0.02  # the gain expected of a child that mends all the failures it was shown
NARROW = 2  # reflections in flight while their edits do not add up
STALLED_AFTER = 3  # proposals without a gain
# Edits can be merged, and rewrites cannot.
_ADVICE = (
    "Keep the lines that already work word for word, and add or change only what these examples call for. "
    f"State general rules briefly. {COPY_NOTHING}"
)


class InstructionProposer:
    def __init__(
        self, state: SearchState, train: Sequence[int], width: int, standing_rules: Sequence[str], rng: random.Random
    ) -> None:
        self._state, self._width, self._rng = state, width, rng
        self._failures = Failures(state, train)
        self._reflector = Reflector(state, MOVE, _ADVICE, standing_rules)
        self._names = cycle(reversed(list(state.base.texts)))  # each step rewrites one predictor
        self._edits_add_up = True
        self._contenders: list[Candidate] = []  # those that won a race or came close

    def step(self) -> None:
        state, name = self._state, next(self._names)
        minibatches = self._minibatches()
        if not self._failures.known(state.best):
            state.stats[MOVE].exhausted = True
            return
        children = self._reflector.rewrite(name, minibatches)
        priors = self._screen(children)
        groups = [priors]
        if merged := self._merge(name, priors):
            # While edits add up, one race serves them all. Otherwise their sum is one entrant more.
            together = {merged: sum(priors.values())}
            groups = [together, priors] if self._edits_add_up else [together | priors]
        estimates = state.settle(MOVE, len(minibatches), groups)
        self._contenders += [each for each, estimate in estimates.items() if estimate.mean > -estimate.spread]
        if children:
            self._edits_add_up = merged is state.best and estimates[merged].mean > estimates[merged].spread / 2

    def _minibatches(self) -> list[Minibatch]:
        state = self._state
        # Reflections in flight are worth their calls while they add up; as rivals, all but one are thrown away.
        width = self._width if self._edits_add_up else min(NARROW, self._width)
        affordable = (state.evaluator.left - state.race.batch_size) // (3 * MINIBATCH_SIZE)
        parents = [state.best] * max(1, min(width, affordable))
        if state.stats[MOVE].stalled_for >= STALLED_AFTER and self._rng.random() < len(parents) / 2:
            parents[-1] = self._pareto_parent()
        for parent in dict.fromkeys(parents):
            self._failures.find(parent, MINIBATCH_SIZE * parents.count(parent))
        picked = [(parent, self._failures.pick(parent, MINIBATCH_SIZE)) for parent in parents]
        distinct = {(parent, frozenset(rows)): (parent, rows) for parent, rows in picked if rows}
        return list(distinct.values())

    def _pareto_parent(self) -> Candidate:
        """GEPA's way round a local optimum: a contender is drawn by the number of rows on which it beats the best."""
        best = self._state.best
        pool = [each for each in self._contenders if each.demos == best.demos]
        wins = [sum(difference > 0 for difference in differences(each, best)) for each in pool]
        return self._rng.choices(pool, wins)[0] if any(wins) else best

    def _screen(self, children: dict[Candidate, Minibatch]) -> dict[Candidate, float]:
        """Only a child that mends some of what it was shown, or is shorter and no worse there, is worth a race."""
        self._state.evaluator.run((child, rows) for child, (_, rows) in children.items())
        priors = {}
        for child, (parent, rows) in children.items():
            before, after = (sum(each.results[row].score for row in rows) for each in (parent, child))
            mended = (after - before) / (len(rows) - before)
            if mended > 0 or (mended == 0 and child.size < self._state.best.size):
                priors[child] = FULL_PRIOR * mended
        return priors

    def _merge(self, name: str, priors: Priors) -> Candidate | None:
        best = self._state.best
        siblings = sorted((each for each in priors if each.parent is best), key=lambda each: -priors[each])
        instructions = merge(best.texts[name].instructions, [each.texts[name].instructions for each in siblings])
        if instructions is None:
            return None
        shown = frozenset().union(*(each.shown for each in siblings))
        return self._state.add_rewrite(best, name, instructions, "merge", shown)
