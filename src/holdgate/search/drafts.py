"""Rewrites one prompt: several times over before each race while such runs win, and with a race for each edit after.

A race costs more than a rewrite, so few are held while reflection is sound. The next run starts from the last one's
end, without waiting for its race.
"""

import random
from dataclasses import replace

from holdgate.search.candidate import Candidate, differences
from holdgate.search.failures import BATCHES, MINIBATCH_SIZE, Failures
from holdgate.search.merge import merge
from holdgate.search.race import Estimate, Priors
from holdgate.search.reflection import Minibatch, Reflector
from holdgate.search.state import SearchState

MOVE = "instructions"
RUN = 4  # reflections between two races, while runs win
RIVALS = 2  # reflections that race each other, once they do not
FULL_PRIOR = 0.02  # the gain expected of a child that mends all the failures it was shown
STALLED_AFTER = 3  # proposals without a gain
UNRACED = 3  # runs before the first race, where gains are largest
TIGHT = 400  # rows. With fewer, a race is so large a share that it is always so many
COMMON = 0.25  # of rows must fail, or finding enough for a run would cost more than the races that it saves
MENDING = 0.2  # of what such a run was shown, for the next to follow


def screened(state: SearchState, children: dict[Candidate, Minibatch]) -> dict[Candidate, float]:
    """Only a child that mends some of what it was shown is worth a race, or a lone text that is just shorter."""
    state.evaluator.run((child, minibatch.rows) for child, minibatch in children.items())
    shares = {child: minibatch.mended_by(child) for child, minibatch in children.items()}
    return {
        child: FULL_PRIOR * share
        for child, share in shares.items()
        if share > 0 or (share == 0 and len(child.texts) == 1 and child.size < state.best.size)
    }


class Drafts:
    def __init__(
        self, state: SearchState, failures: Failures, reflector: Reflector, width: int, rng: random.Random
    ) -> None:
        self._state, self._failures, self._reflector, self._rng = state, failures, reflector, rng
        self._stats, self._is_tight = state.stats[MOVE], state.evaluator.affordable < TIGHT
        self._at_once = 1 if self._is_tight else width  # in turn, each reflection also sees what the last one wrote
        self._runs_win = True
        self._racing: list[Candidate] = []  # the ends of runs, while they are expected to win
        self._taught: dict[Candidate, Minibatch] = {}  # all that a run was shown, by its end
        self._contenders: list[Candidate] = []  # those that won a race or came close
        self._detours = 0

    def step(self, name: str) -> None:
        best, is_brief = self._state.best, self._reflector.is_brief
        # Among several texts, one that is sound must not drift, so no edit goes unchecked there.
        is_run = self._runs_win and not is_brief and len(best.texts) == 1
        ahead = [each for each in self._racing if best in each.lineage[1:]]
        parent = ahead[-1] if is_run and ahead else self._parent()
        minibatches = self._minibatches(name, parent, RUN if self._runs_win or is_brief else RIVALS)
        if parent is best and not self._failures.known(best):
            self._stats.exhausted = True
        elif minibatches and (terse := self._reflector.terser(minibatches[0])):
            self._race_rivals({terse: minibatches[0]}, 0)
        elif is_run and minibatches:
            self._run(minibatches)
        else:
            children = self._reflector.rewrite(minibatches)
            proposals = RIVALS if children and is_brief else len(minibatches)  # sentences cost little
            self._race_rivals(children, max(1, proposals), is_detour=parent is not best)

    def _run(self, minibatches: list[Minibatch]) -> None:
        asked = minibatches[: self._at_once]
        singles = self._reflector.rewrite(asked)
        end = self._merged(list(singles)) if len(singles) > 1 else next(iter(singles), None)
        if not end:
            self._race_rivals(singles, len(asked))
            if singles and self._at_once > 1:  # they are whole rewrites, which add up only in turn
                self._at_once, self._runs_win, self._stats.is_careful = 1, True, False
            return
        is_first, end = not self._taught, self._learnt(end, minibatches, done=len(asked))
        for _ in range(UNRACED - 1 if self._is_tight or is_first else 0):
            if self._state.evaluator.left <= 4 * self._state.race.batch_size:
                break
            more = self._minibatches(minibatches[0].name, end, RUN, batches=1)
            if not more or self._failures.rate <= COMMON or self._taught[end].mended_by(end) <= MENDING:
                break
            end, singles = self._learnt(end, more, done=0), {}
        self._racing.append(end)
        with self._state.racing(MOVE):
            self._race_a_run(end, singles)

    def _learnt(self, end: Candidate, minibatches: list[Minibatch], done: int) -> Candidate:
        """After it has also been rewritten for each of these minibatches but the first few."""
        first = minibatches[0]
        for index in range(done, len(minibatches), self._at_once):
            now = minibatches[index : index + self._at_once]
            children = [*self._reflector.rewrite([replace(each, parent=end, answered_by=first.parent) for each in now])]
            end = self._merged(children) or next(iter(children), end)
        self._taught.setdefault(end, replace(first, rows=[row for each in minibatches for row in each.rows]))
        return end

    def _race_a_run(self, end: Candidate, singles: dict[Candidate, Minibatch]) -> None:
        """`singles` are the children that it began with. They have their turn if it loses.

        There are none if it goes on from a run that has been screened.
        """
        state, taught = self._state, self._taught[end]
        if self._stats.builds_ahead or (self._at_once > 1 and state.best is state.start):
            state.race.send_first_look(state.best, end)
        priors = screened(state, {end: taught}) if singles else {end: FULL_PRIOR}
        can_spare = state.evaluator.left > len(taught.rows) + 4 * state.race.batch_size
        if singles and can_spare and taught.mended_by(end) == 1:  # it may have learnt one lesson several times over
            priors |= screened(state, {min(singles, key=lambda each: each.size): taught})
        estimates = self._settle(priors, RIVALS)
        first = next(iter(estimates.values()), None)
        is_lost = end not in state.best.lineage and (not first or first.mean <= 0)
        self._racing = [each for each in self._racing if each is not end and not (is_lost and end in each.lineage)]
        if end not in state.best.lineage[1:]:  # or else a later run has won already
            self._expect(runs_win=bool(first and first.is_sure_gain))
            if is_lost:
                self._race_rivals({each: its for each, its in singles.items() if each not in (end, *priors)}, 0)

    def _race_rivals(self, children: dict[Candidate, Minibatch], proposals: int, *, is_detour: bool = False) -> None:
        priors = screened(self._state, children)
        if not self._reflector.is_brief and (merged := self._merged(sorted(priors, key=lambda each: -priors[each]))):
            priors[merged] = sum(priors.values())
        for each in priors:
            each.is_detour = is_detour
        first = next(iter(self._settle(priors, proposals).values()), None)
        if proposals and not self._stats.builds_ahead:  # once runs win, only a run ends that
            self._expect(runs_win=bool(first and first.is_sure_gain))

    def _expect(self, *, runs_win: bool) -> None:
        self._runs_win = runs_win = runs_win and self._failures.rate > COMMON
        if len(self._state.base.texts) == 1:
            self._stats.builds_ahead, self._stats.is_careful = runs_win and not self._reflector.is_brief, not runs_win

    def _settle(self, priors: Priors, proposals: int) -> dict[Candidate, Estimate]:
        estimates = self._state.settle(MOVE, proposals, [priors])
        self._contenders += [each for each, estimate in estimates.items() if estimate.mean > -estimate.spread]
        return estimates

    def _minibatches(self, name: str, parent: Candidate, count: int, batches: int = BATCHES) -> list[Minibatch]:
        count = self._failures.affordable(count)
        taught = self._taught.get(parent)  # what a run has not mended is shown again
        self._failures.find(parent, MINIBATCH_SIZE * count, taught.rows if taught else (), batches)
        return [Minibatch(parent, name, rows) for rows in self._failures.deal(parent, name, count)]

    def _parent(self) -> Candidate:
        """The best or, every other time when it is stuck, GEPA's way round a local optimum.

        That is a contender, drawn by the number of rows on which it beats the best.
        """
        best = self._state.best
        pool = [each for each in self._contenders if each.demos == best.demos]
        wins = [sum(difference > 0 for difference in differences(each, best)) for each in pool]
        if self._stats.stalled_for < STALLED_AFTER or not any(wins):
            return best
        self._detours += 1
        return self._rng.choices(pool, wins)[0] if self._detours % 2 else best

    def _merged(self, siblings: list[Candidate]) -> Candidate | None:
        if len(siblings) < 2 or not (parent := siblings[0].parent):
            return None
        name = next(name for name, text in siblings[0].texts.items() if text != parent.texts[name])
        instructions = merge(parent.texts[name].instructions, [each.texts[name].instructions for each in siblings])
        if instructions is None:
            return None
        shown = frozenset().union(*(each.shown for each in siblings))
        return self._state.add_rewrite(parent, name, instructions, "merge", shown)
