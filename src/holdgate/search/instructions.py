"""Proposes instructions by GEPA's reflective mutation, on known failures only, and races the children."""

import random
from collections.abc import Sequence

from holdgate.artifact.version import is_description
from holdgate.search.blame import CLOSE, Blame, Suspect
from holdgate.search.candidate import Candidate
from holdgate.search.drafts import MOVE, Drafts, screened
from holdgate.search.failures import MINIBATCH_SIZE, Failures
from holdgate.search.names import is_tool
from holdgate.search.reflection import COPY_NOTHING, Minibatch, Reflector
from holdgate.search.state import SearchState

RIGHT_ROWS = 2  # shown beside them for a tool, so that mending it takes nothing from it or from its rival
# Edits can be merged, and rewrites cannot.
_ADVICE = (
    "Keep the lines that already work word for word, and add or change only what these examples call for. "
    f"State general rules briefly. {COPY_NOTHING}"
)


class InstructionProposer:
    def __init__(
        self,
        state: SearchState,
        train: Sequence[int],
        width: int,
        standing_rules: Sequence[str],
        rng: random.Random,
        *,
        is_brief: bool = False,
    ) -> None:
        self._state, self._width = state, width
        self._blame = Blame(state)
        self._failures = Failures(state, train, self._blame)
        self._reflector = Reflector(state, MOVE, _ADVICE, standing_rules, train, is_brief=is_brief)
        self._drafts = Drafts(state, self._failures, self._reflector, width, rng)

    def step(self) -> None:
        state, best = self._state, self._state.best
        if len(best.texts) == 1:
            self._drafts.step(*best.texts)
            return
        self._failures.find(best, MINIBATCH_SIZE * max(2, self._affordable()))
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
            self._drafts.step(first.name)
        self._blame.record(tried, before=best)
        state.stats[MOVE].has_untried = self._blame.has_untried(suspects)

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
            if len(taken) >= self._affordable() or suspect.weight < CLOSE * first.weight:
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
        return sorted(screened(self._state, children).items(), key=lambda option: -option[1])

    def _affordable(self) -> int:
        return self._failures.affordable(self._width)
