"""Rewrites one prompt: in runs of several reflections, and edit by edit where runs do not pay.

A race costs more than a rewrite, so a whole run has one. The next run starts from its end, without waiting for that.
"""

import random
from dataclasses import replace

from holdgate.search.candidate import Candidate, differences
from holdgate.search.failures import MINIBATCH_SIZE, Failures
from holdgate.search.merge import merge
from holdgate.search.race import Priors
from holdgate.search.reflection import Minibatch, Reflector
from holdgate.search.state import SearchState

MOVE = "instructions"
RUN = 5  # reflections between two races, at most
RIVALS = 2  # rewrites that race each other, where runs do not pay
GUESSES = 4  # the same for sentences, which cost little
FULL_PRIOR = 0.02  # the gain expected of a child that mends all the failures it was shown
STALLED_AFTER = 3  # proposals without a gain
UNRACED = 6  # runs before a race on a tight budget, while each mends something
TIGHT = 400  # rows. With fewer, a race is a large share of them


def screened(state: SearchState, children: dict[Candidate, Minibatch]) -> dict[Candidate, float]:
    """Only a child that mends some of what it was shown is worth a race, or a lone text that is just shorter."""
    state.evaluator.run((child, minibatch.rows) for child, minibatch in children.items())
    for child, minibatch in children.items():
        child.probed.update(minibatch.rows)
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
        self._at_once, self._length = width, RUN  # reflections: in flight, and in the next run
        self._racing: list[Candidate] = []  # the ends of runs, while they are expected to win
        self._taught: dict[Candidate, Minibatch] = {}  # all that a run was shown, by its end
        self._spare: Priors = {}  # rewrites that no run went on from, which have their race once runs stall
        self._contenders: list[Candidate] = []  # those that won a race or came close
        self._detours = 0

    def step(self, name: str) -> None:
        best, is_brief, stats = self._state.best, self._reflector.is_brief, self._stats
        # Among several texts, one that is sound must not drift, so no edit goes unchecked there.
        is_run = len(best.texts) == 1 and not is_brief and stats.stalled_for < STALLED_AFTER
        if is_run:
            parent = next((each for each in reversed(self._racing) if best in each.lineage[1:]), best)
            minibatches = self._for_a_run(name, parent)
        else:
            stats.builds_ahead, spare, self._spare = False, self._spare, {}
            if spare:
                self._settle(spare, RIVALS)
                return
            parent = self._parent()
            count = self._failures.affordable(GUESSES if is_brief else RIVALS)
            self._failures.find(parent, MINIBATCH_SIZE * count)
            minibatches = self._dealt(name, parent, count)
        if parent is best and not self._failures.known(best):
            stats.exhausted = True
        elif minibatches and (terse := self._reflector.terser(minibatches[0])):
            self._race_rivals({terse: minibatches[0]}, 0)
        elif is_run and minibatches:
            self._run(minibatches)
        else:
            children = self._reflector.rewrite(minibatches)
            proposals = RIVALS if children and is_brief else len(minibatches)
            self._race_rivals(children, max(1, proposals), is_detour=parent is not best)

    def _run(self, minibatches: list[Minibatch]) -> None:
        asked = minibatches[: self._at_once]
        singles = self._reflector.rewrite(asked)
        end = self._merged(list(singles)) if len(singles) > 1 else next(iter(singles), None)
        to_ask = minibatches[len(asked) :]
        if singles and not end:  # they are whole rewrites, which add up only in turn
            self._at_once = 1
            self._spare = dict.fromkeys(singles, 0.0) if self._is_tight else screened(self._state, singles)
            end = max(self._spare, key=lambda each: (self._spare[each], -each.size), default=None)
            to_ask = [each for each in minibatches if not end or each is not singles[end]]
        if not end:
            self._stats.builds_ahead = False
            self._settle({}, len(asked))
            return
        end = self._learnt(end, minibatches, to_ask)
        for _ in range(UNRACED - 1 if self._is_tight else 0):
            more = self._for_a_run(minibatches[0].name, end)
            if not more or self._taught[end].mended_by(end) <= 0:
                break
            end, singles = self._learnt(end, more, more), {}
        self._race_a_run(end, singles)

    def _learnt(self, end: Candidate, minibatches: list[Minibatch], to_ask: list[Minibatch]) -> Candidate:
        """After it has been rewritten for those of a run's minibatches that are still `to_ask`."""
        first = minibatches[0]
        for index in range(0, len(to_ask), self._at_once):
            now = to_ask[index : index + self._at_once]
            children = [*self._reflector.rewrite([replace(each, parent=end, answered_by=first.parent) for each in now])]
            end = self._merged(children) or next(iter(children), end)
        self._taught.setdefault(end, replace(first, rows=[row for each in minibatches for row in each.rows]))
        return end

    def _entrants(self, end: Candidate, singles: dict[Candidate, Minibatch]) -> Priors:
        """`singles` are the children that the run began with. There are none if it goes on from a screened one."""
        state, taught = self._state, self._taught[end]
        if self._stats.builds_ahead and self._stats.last_success:
            state.race.send_ahead(state.best, end)
        if not singles:
            return {end: FULL_PRIOR}
        if state.evaluator.left < len(taught.rows) + state.race.batch_size:
            return {end: 0.0}
        priors = screened(state, {end: taught})
        can_spare = state.evaluator.left > len(taught.rows) + 4 * state.race.batch_size
        if can_spare and end.move == MOVE and taught.mended_by(end) == 1:  # rewrites in turn may repeat one lesson
            priors |= screened(state, {min(singles, key=lambda each: each.size): taught})
        return priors

    def _race_a_run(self, end: Candidate, singles: dict[Candidate, Minibatch]) -> None:
        """While runs mend what they are shown, the next one starts from `end` meanwhile. A loss shortens it."""
        self._racing.append(end)
        self._stats.builds_ahead |= not self._stats.proposals
        with self._state.racing(MOVE):
            priors = self._entrants(end, singles)
            self._stats.builds_ahead = bool(priors)
            self._settle(priors, 1)
        has_won = end in self._state.best.lineage
        self._racing = [each for each in self._racing if each is not end and (has_won or end not in each.lineage)]
        self._length = min(RUN, self._length + 1) if has_won else max(1, self._length // 2)

    def _race_rivals(self, children: dict[Candidate, Minibatch], proposals: int, *, is_detour: bool = False) -> None:
        priors = screened(self._state, children)
        if self._reflector.is_brief:  # many are nonsense that mends a row by chance, so none wins a tie on trust
            priors = dict.fromkeys(priors, 0.0)
        elif merged := self._merged(sorted(priors, key=lambda each: -priors[each])):
            priors[merged] = sum(priors.values())
        for each in priors:
            each.is_detour = is_detour
        self._settle(priors, proposals)

    def _settle(self, priors: Priors, proposals: int) -> None:
        estimates = self._state.settle(MOVE, proposals, [priors])
        self._contenders += [each for each, estimate in estimates.items() if estimate.mean > -estimate.spread]

    def _for_a_run(self, name: str, parent: Candidate) -> list[Minibatch]:
        taught = self._taught.get(parent)  # what a run has not mended is shown again
        # Slots that would be idle can as well look for a whole run's failures.
        wanted = RUN if self._state.race.rows_ahead else self._length
        self._failures.sample(parent, MINIBATCH_SIZE * wanted, taught.rows if taught else ())
        return self._dealt(name, parent, self._length)

    def _dealt(self, name: str, parent: Candidate, count: int) -> list[Minibatch]:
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
