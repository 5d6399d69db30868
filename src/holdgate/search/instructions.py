"""Proposes instructions by GEPA's reflective mutation, on known failures only, and races the children."""

import random
from collections.abc import Sequence

from holdgate.artifact.version import is_description
from holdgate.search.blame import CLOSE, Blame, Suspect
from holdgate.search.candidate import Candidate, differences
from holdgate.search.failures import Failures
from holdgate.search.merge import merge
from holdgate.search.names import is_tool, prompts_in
from holdgate.search.race import Priors
from holdgate.search.reflection import COPY_NOTHING, Minibatch, Reflector
from holdgate.search.state import SearchState

MOVE = "instructions"
MINIBATCH_SIZE = 5  # failures shown to one reflection
RIGHT_ROWS = 2  # shown beside them for a tool, so that mending it takes nothing from it or from its rival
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
        self._blame = Blame(state)
        self._edits_add_up = True
        self._contenders: list[Candidate] = []  # those that won a race or came close

    def step(self) -> None:
        state, best = self._state, self._state.best
        if len(best.texts) == 1:
            self._rewrite_prompt(*best.texts)
            return
        self._failures.find(best, MINIBATCH_SIZE * max(NARROW, self._affordable(self._width)))
        suspects = self._blame.suspects(self._failures.known(best))
        if not suspects:
            state.stats[MOVE].exhausted = True
            return
        first, *others = suspects
        tried = [first.name]
        if not self._blame.holds_up(first):
            state.settle(MOVE, 1, [])
        elif is_description(first.name) or self._blame.accomplices(first, others, first.rows):
            tried = self._rewrite_several(suspects)
        else:
            self._rewrite_prompt(first.name)
        self._blame.record(tried, before=best)
        state.stats[MOVE].has_untried = self._blame.has_untried(suspects)

    def _rewrite_prompt(self, name: str) -> None:
        """Several reflections on one text, each on failures of its own."""
        state = self._state
        minibatches = self._minibatches(name)
        if not self._failures.known(state.best):
            state.stats[MOVE].exhausted = True
            return
        children = self._reflector.rewrite(minibatches)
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

    def _rewrite_several(self, suspects: Sequence[Suspect]) -> list[str]:
        """One reflection on each text of some groups. What mends a group's failures shows which text was at fault."""
        state, groups = self._state, self._groups(suspects)
        children = self._reflector.rewrite([minibatch for group in groups for minibatch in group])
        options = [self._options({each: its for each, its in children.items() if its in group}) for group in groups]
        firsts = {each: prior for ranked in options for each, prior in ranked[:1]}
        races = [firsts, {each: prior for ranked in options for each, prior in ranked[1:]}]
        if len(firsts) > 1 and (joined := state.join(state.best, list(firsts))):
            races.insert(0, {joined: sum(firsts.values())})
        state.settle(MOVE, len(groups), races)
        return [minibatch.name for group in groups for minibatch in group]

    def _groups(self, suspects: Sequence[Suspect]) -> list[list[Minibatch]]:
        """The first suspect with its accomplices and, after a description, others that are about as likely."""
        first, *others = suspects
        groups = [self._group(first, others)]
        for suspect in others if is_description(first.name) else ():
            taken = {minibatch.name for group in groups for minibatch in group}
            if len(taken) >= self._affordable(self._width) or suspect.weight < CLOSE * first.weight:
                break
            is_free = taken.isdisjoint([suspect.name, *self._blame.accomplices(suspect, (), suspect.rows)])
            if is_description(suspect.name) and is_free and self._blame.holds_up(suspect):
                groups.append([each for each in self._group(suspect, ()) if each.name not in taken])
        return groups

    def _group(self, suspect: Suspect, others: Sequence[Suspect]) -> list[Minibatch]:
        best = self._state.best
        among = suspect.rows if is_description(suspect.name) else self._blame.steady(suspect.name, suspect.rows)
        rows = self._failures.pick(best, MINIBATCH_SIZE, among or suspect.rows)
        names = [suspect.name, *self._blame.accomplices(suspect, others, rows)]
        tools = [name for name in names if is_tool(name, best.texts)]
        right = [
            row for tool in tools for row in self._failures.right_with(best, tool)[: RIGHT_ROWS // len(tools) or 1]
        ]
        rows = list(dict.fromkeys(rows + right))
        return [Minibatch(best, name, rows, [other for other in names if other != name]) for name in names]

    def _options(self, children: dict[Candidate, Minibatch]) -> list[tuple[Candidate, float]]:
        """A group's edits alone and together, by how much they mend. Of two that mend alike, fewer edits go first."""
        if len(children) > 1 and (joined := self._state.join(self._state.best, list(children))):
            children = {**children, joined: next(iter(children.values()))}
        return sorted(self._screen(children).items(), key=lambda option: -option[1])

    def _affordable(self, width: int) -> int:
        """Reflections in flight, each with its screening and its share of a race."""
        return max(1, min(width, (self._state.evaluator.left - self._state.race.batch_size) // (3 * MINIBATCH_SIZE)))

    def _minibatches(self, name: str) -> list[Minibatch]:
        state = self._state
        # Reflections in flight are worth their calls while they add up; as rivals, all but one are thrown away.
        width = self._width if self._edits_add_up else min(NARROW, self._width)
        parents = [state.best] * self._affordable(width)
        if state.stats[MOVE].stalled_for >= STALLED_AFTER and self._rng.random() < len(parents) / 2:
            parents[-1] = self._pareto_parent()
        for parent in dict.fromkeys(parents):
            self._failures.find(parent, MINIBATCH_SIZE * parents.count(parent))
        picked = [
            (parent, self._failures.pick(parent, MINIBATCH_SIZE, self._failures_of(name, parent))) for parent in parents
        ]
        distinct = {(parent, frozenset(rows)): Minibatch(parent, name, rows) for parent, rows in picked if rows}
        return list(distinct.values())

    def _failures_of(self, name: str, parent: Candidate) -> list[int]:
        """Those in which a prompt took part, as far as that is known, and that are not chance."""
        known = self._failures.known(parent)
        if len(prompts_in(parent.texts)) > 1:
            known = [row for row in known if name in parent.results[row].steps] or known
        return self._blame.steady(name, known) if parent is self._state.best else known

    def _pareto_parent(self) -> Candidate:
        """GEPA's way round a local optimum: a contender is drawn by the number of rows on which it beats the best."""
        best = self._state.best
        pool = [each for each in self._contenders if each.demos == best.demos]
        wins = [sum(difference > 0 for difference in differences(each, best)) for each in pool]
        return self._rng.choices(pool, wins)[0] if any(wins) else best

    def _screen(self, children: dict[Candidate, Minibatch]) -> dict[Candidate, float]:
        """Only a child that mends some of what it was shown is worth a race, or a lone text that is just shorter."""
        self._state.evaluator.run((child, minibatch.rows) for child, minibatch in children.items())
        priors = {}
        for child, minibatch in children.items():
            parent, rows = minibatch.parent, minibatch.rows
            before, after = (sum(each.results[row].score for row in rows) for each in (parent, child))
            mended = (after - before) / (len(rows) - before)
            if mended > 0 or (mended == 0 and len(child.texts) == 1 and child.size < self._state.best.size):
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
